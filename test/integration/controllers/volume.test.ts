// The volume controller's passes for different namespaces, with PVs that need no engine.
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { Manager } from '../../../src/client/controller/manager.ts';
import { startPersistentVolumeController } from '../../../src/controllers/volume/controller.ts';
import { createAll } from '../../support/access.ts';
import { namespace, startApi } from '../../support/api.ts';
import { configuration, pathOf, rulesFor, startWebhook } from '../../support/webhook.ts';

const NAMESPACES = ['a', 'b', 'c', 'd'];
const common = { accessModes: ['ReadWriteOnce'], storageClassName: '' };
const volume = (name) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolume',
  metadata: { name },
  spec: { ...common, capacity: { storage: '1Gi' }, hostPath: { path: `/srv/${name}` } },
});
const claim = (namespace) => ({
  apiVersion: 'v1',
  kind: 'PersistentVolumeClaim',
  metadata: { namespace, name: 'data' },
  spec: { ...common, resources: { requests: { storage: '1Gi' } } },
});

let [api, manager] = [];
beforeEach(async () => {
  api = await startApi();
  manager = new Manager(api.client, () => {});
  await createAll(api.client, ...NAMESPACES.map(namespace));
});
afterEach(async () => {
  await manager.close();
  await api.close();
});

const bound = () => api.stored('persistentvolumeclaims').filter(({ status }) => status.phase === 'Bound');
const until = (check) => vi.waitFor(check, 20_000);

test('claims of several namespaces that want the same volumes each get their own', async () => {
  await createAll(api.client, ...NAMESPACES.map(volume), ...NAMESPACES.map(claim));
  await startPersistentVolumeController(manager, { pools: {} });
  await until(() => expect(bound()).toHaveLength(4));
  const claimed = api.stored('persistentvolumes').map(({ metadata, spec }) => [spec.claimRef.namespace, metadata.name]);
  expect(
    bound()
      .map(({ metadata, spec }) => [metadata.namespace, spec.volumeName])
      .sort(),
  ).toEqual(claimed.sort());
});

test("a webhook that hangs on one namespace's claim holds up no other", async () => {
  const [server, hung] = [await startWebhook(), vi.fn(() => {})];
  const rules = rulesFor('persistentvolumeclaims', { operations: ['UPDATE'] });
  const namespaceSelector = { matchLabels: { 'kubernetes.io/metadata.name': 'a' } };
  const body = configuration('Validating', 'a', {
    clientConfig: server.serve(hung),
    rules,
    namespaceSelector,
    timeoutSeconds: 30,
  });
  await api.client.json({ method: 'POST', path: pathOf(body), body });
  await createAll(api.client, volume('a'), volume('b'), claim('a'));
  await startPersistentVolumeController(manager, { pools: {} });
  await until(() => expect(hung).toHaveBeenCalled());
  await createAll(api.client, claim('b'));
  await until(() => expect(bound()).toMatchObject([{ metadata: { namespace: 'b' } }]));
  server.close();
});
