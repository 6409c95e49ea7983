import { readdirSync, readFileSync } from 'node:fs';
import { describe, expect, onTestFinished, test } from 'vitest';
import { REDIS_CLUSTER_KIND } from '../../src/addons/redis/api/kind.ts';
import { CLUSTERS } from '../../src/addons/redis/api/names.ts';
import { ADDON_KINDS } from '../../src/cmd/cli/addon-kinds.ts';
import { addonResources, findBuiltInResource } from '../../src/kube/machinery/schema/catalog.ts';
import { checkPaths } from '../../src/kube/manifest/check.ts';
import { eachManifest } from '../../src/kube/manifest/read.ts';
import { eventually } from '../e2e/support/host.ts';
import { startKubeApiserver } from '../e2e/support/kube-apiserver.ts';
import { succeed } from '../e2e/support/lxpod.ts';
import { has } from '../support/prerequisites.ts';

const directory = `${process.env.SHARED_DIR ?? `${import.meta.dirname}/../../../shared`}/redis`;
const filesIn = (name) => readdirSync(`${directory}/${name}`).map((file) => `${directory}/${name}/${file}`);
/** The first line of an invalid manifest names the invalid field. */
const faultIn = (file) => /^# ([\w.]+):/.exec(readFileSync(file, 'utf8'))[1];
const objectIn = (file) => [...eachManifest({ file, text: readFileSync(file, 'utf8') }, [])][0].object;

function typeOf(schema, { isEnum }) {
  if (schema['x-kubernetes-int-or-string']) return 'int or string';
  if (schema.items) return `[]${typeOf(schema.items, {})}`;
  if (schema.additionalProperties) return `map[string]${typeOf(schema.additionalProperties, {})}`;
  return isEnum && schema.enum ? 'enum' : schema.type;
}

test('the schema has every field of the reference, with its type', () => {
  const fields = JSON.parse(readFileSync(`${directory}/fields.json`, 'utf8'));
  const ours = fields.map(({ path, type }) => {
    const keys = path.split('.').map((key) => key.replace('[]', ''));
    const parent = keys
      .slice(0, -1)
      .reduce(
        (schema, key) => schema.properties[key].items ?? schema.properties[key],
        addonResources(REDIS_CLUSTER_KIND)[0].schema,
      );
    const schema = parent.properties[keys.at(-1)];
    const required =
      keys.length === 1 ? !['spec', 'status'].includes(path) : (parent.required?.includes(keys.at(-1)) ?? false);
    return {
      path,
      type: typeOf(schema, { isEnum: type === 'enum' }),
      required,
      ...(type === 'enum' && { enum: schema.enum }),
    };
  });
  expect(ours).toEqual(fields.map(({ format: _format, default: _default, ...field }) => field));
  expect(ours).toHaveLength(2213);
});

describe('check', () => {
  const errorsIn = async (file) =>
    (await checkPaths([file], { addonKinds: ADDON_KINDS })).diagnostics
      .filter(({ severity }) => severity === 'error')
      .map(({ field }) => field);
  test.each(filesIn('valid'))('accepts %s', async (file) => expect(await errorsIn(file)).toEqual([]));
  test.each(filesIn('invalid'))('refuses %s', async (file) => expect(await errorsIn(file)).toEqual([faultIn(file)]));
});

test.runIf(has('Kubernetes'))(
  'kube-apiserver takes the CRD, gives the same results, and takes what is rendered',
  async () => {
    const server = await startKubeApiserver();
    onTestFinished(() => server.close());
    const { client } = server;
    await expect(client.resource(CLUSTERS).list()).rejects.toMatchObject({ code: 'not-found' });
    const options = { dryRun: true, fieldValidation: 'Strict' };
    const create = (object, more) =>
      client
        .resource(findBuiltInResource(object.apiVersion, object.kind) ?? CLUSTERS, 'default')
        .create(object, { ...options, ...more });
    await create(JSON.parse(await succeed('redis', 'crd', '-o', 'json')), { dryRun: false });
    await eventually(() => client.resource(CLUSTERS).list());

    for (const file of filesIn('invalid')) await expect(create(objectIn(file))).rejects.toThrow(faultIn(file));
    for (const file of filesIn('valid')) await create(objectIn(file));
    for (const flags of [[], ['--one-machine']]) {
      const { items } = JSON.parse(await succeed('redis', 'render', '-o', 'json', ...flags, `${directory}/valid`));
      expect(items.filter(({ kind }) => kind === 'StatefulSet')).toHaveLength(filesIn('valid').length);
      for (const object of items) await create(object);
    }
  },
);
