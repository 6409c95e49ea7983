// Every kind that kube-apiserver lists must have the same table here: the same columns, and the same cells.
import { generateKeyPairSync } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { builtInColumns } from '../../src/apiserver/printers/printers.ts';
import { PATCH_TYPES, TABLE_MEDIA_TYPE } from '../../src/kube/types/meta.ts';
import { startApi } from '../support/api.ts';
import { has } from '../support/prerequisites.ts';
import { ENGINE, run, scratchDirectory } from './support/host.ts';
import { startKubeApiserver } from './support/kube-apiserver.ts';
import { samples } from './support/table-samples.ts';

/** Replaces ages and times, which depend on the clock. */
const timeless = (cell) => (/^(\d+s|\d{4}-.*Z)$/.test(cell) ? 'TIME' : cell);
const definitions = ({ columnDefinitions }) => columnDefinitions.map((column) => ({ ...column, description: '' }));

function certificateRequest() {
  const key = `${scratchDirectory()}/key`;
  const { privateKey } = generateKeyPairSync('ec', { namedCurve: 'P-256' });
  writeFileSync(key, privateKey.export({ type: 'pkcs8', format: 'pem' }));
  const pem = (...flags) => btoa(`${run('openssl', 'req', '-new', '-key', key, '-subj', '/CN=a', ...flags).trim()}\n`);
  return { request: pem(), certificate: pem('-x509') };
}

// Nothing here touches an engine, so one of the two hosts is enough.
describe.runIf(has('Kubernetes') && ENGINE === 'incus')('beside Kubernetes', () => {
  let local, real;
  /** Each version of each kind in kube-apiserver's discovery that can be listed and stored. */
  const kinds = [];
  const table = ({ client }, path) =>
    client.json({ path, query: { includeObject: 'Object' }, accept: TABLE_MEDIA_TYPE });
  const collection = ({ root, name, namespaced }) => `${root}${namespaced ? '/namespaces/default' : ''}/${name}`;

  beforeAll(async () => {
    [local, real] = await Promise.all([startApi(), startKubeApiserver()]);
    const { groups } = await real.client.json({ path: '/apis' });
    for (const { name: group, versions } of [{ name: '', versions: [{}] }, ...groups]) {
      for (const { groupVersion } of versions) {
        const root = groupVersion ? `/apis/${groupVersion}` : '/api/v1';
        const { resources } = await real.client.json({ path: root });
        for (const each of resources.filter(({ verbs }) => verbs.includes('watch'))) {
          const resource = group === 'events.k8s.io' ? 'events' : [each.name, group].filter(Boolean).join('.');
          kinds.push({ ...each, root, resource });
        }
      }
    }
  });
  afterAll(() => Promise.all([local?.close(), real?.close()]));

  test('every kind has the same columns', async () => {
    expect(kinds.length).toBeGreaterThan(50);
    for (const kind of kinds) {
      const [ours, theirs] = await Promise.all([local, real].map((api) => table(api, collection(kind))));
      expect.soft(definitions(ours), collection(kind)).toEqual(definitions(theirs));
    }
  });

  // The cells are computed from kube-apiserver's own objects, which include its defaults and the statuses set here.
  test('every kind has the same cells', async () => {
    const objects = samples(certificateRequest());
    for (const kind of kinds.filter(({ resource }, at) => kinds.findIndex((k) => k.resource === resource) === at)) {
      const path = collection(kind);
      for (const [at, { approval, status, metadata, ...fields }] of (objects[kind.name] ?? []).entries()) {
        const body = { ...fields, metadata: { name: `sample-${at}`, ...metadata } };
        const patch = (subresource, change) =>
          real.client.json({
            method: 'PATCH',
            path: `${path}/${body.metadata.name}/${subresource}`,
            contentType: PATCH_TYPES.merge,
            body: { status: change },
          });
        await real.client.json({ method: 'POST', path, body });
        if (approval) await patch('approval', approval);
        if (status) await patch('status', status);
      }
      const { rows, columnDefinitions } = await table(real, path);
      expect.soft(rows.length, `${path} needs a sample`).toBeGreaterThan(0);
      for (const { cells, object } of rows) {
        const stored = JSON.parse(JSON.stringify(object, (_, value) => value ?? undefined));
        const ours = builtInColumns(kind.resource).map((column) => timeless(column.cell(stored)));
        // An IPAddress's row has one more cell than its table has columns.
        const theirs = cells.slice(0, columnDefinitions.length).map(timeless);
        expect.soft(ours, `${path}/${object.metadata.name}`).toEqual(theirs);
      }
    }
  });

  test('another version of a kind, and its scale, have the same rows', async () => {
    const { deployments, events, horizontalpodautoscalers } = samples({});
    const cases = [
      { object: deployments[0], name: 'deployments', writtenAt: '/apis/apps/v1', subresource: '/scale' },
      { object: events[0], name: 'events', writtenAt: '/api/v1', readAt: '/apis/events.k8s.io/v1' },
      {
        object: horizontalpodautoscalers[1],
        name: 'horizontalpodautoscalers',
        writtenAt: '/apis/autoscaling/v2',
        readAt: '/apis/autoscaling/v1',
      },
    ];
    for (const { object, name, writtenAt, readAt = writtenAt, subresource = '' } of cases) {
      const [ours, theirs] = await Promise.all(
        [local, real].map(async (api) => {
          const body = { ...object, metadata: { name: 'other' }, status: undefined };
          await api.client.json({ method: 'POST', path: `${writtenAt}/namespaces/default/${name}`, body });
          const read = await table(api, `${readAt}/namespaces/default/${name}/other${subresource}`);
          return [definitions(read), read.rows[0].cells.map(timeless)];
        }),
      );
      expect.soft(ours, name).toEqual(theirs);
    }
  });
});
