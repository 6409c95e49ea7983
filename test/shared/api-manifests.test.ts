import { expect, onTestFinished, test } from 'vitest';
import { Field } from '../../src/kube/machinery/field.ts';
import { getPodTemplate } from '../../src/kube/machinery/pod.ts';
import { checkPaths } from '../../src/kube/manifest/check.ts';
import { findUnsupportedFields } from '../../src/kube/validation/pod-fields.ts';
import { namespace, startApi } from '../support/api.ts';

const directory = `${process.env.SHARED_DIR ?? `${import.meta.dirname}/../../../shared`}/manifests`;

/** The fields of an object that the table of PodSpec fields lists as refused, as the API spells them. */
function refusedFields(object) {
  const spec = getPodTemplate(new Field(object))?.get('spec');
  return findUnsupportedFields(spec?.value)
    .filter(({ status }) => status === 'refused')
    .map(({ path }) => path.reduce((parent, step) => new Field(undefined, parent, step), spec).name);
}

test('the API accepts each real manifest, or names the refused fields that it uses', async () => {
  const api = await startApi();
  onTestFinished(() => api.close());
  const { objects } = await checkPaths([directory]);
  const homes = new Set(objects.flatMap(({ object }) => object.metadata.namespace ?? []));
  for (const { metadata } of (await api.namespaces.list()).items) homes.delete(metadata.name);
  for (const name of homes) await api.namespaces.create(namespace(name));

  let accepted = 0;
  for (const { manifest, object, resource } of objects) {
    const collection = api.client.resource(resource, object.metadata.namespace ?? 'default').path();
    const path = `${collection}?dryRun=All&fieldValidation=Strict`;
    const { code, body } = await api.send('POST', path, { body: manifest.object });
    const where = `${manifest.file}: ${body.message}`;
    const refused = refusedFields(object);
    if (refused.length === 0) {
      const exists = object.kind === 'Namespace' && homes.has(object.metadata.name);
      expect.soft(code, where).toBe(exists ? 409 : 201);
      accepted++;
    } else {
      expect
        .soft(
          body.details?.causes?.map(({ field }) => field),
          where,
        )
        .toEqual(refused);
      for (const field of refused) expect.soft(body.message, where).toContain(field);
    }
  }
  console.log(`${accepted} of ${objects.length} objects are accepted`);
  expect(accepted).toBeGreaterThan(objects.length / 2);
  expect(api.loggedErrors).toEqual([]);
});
