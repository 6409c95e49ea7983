import { generateHybridIdentity, generateIdentity, identityToRecipient } from 'age-encryption';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { collectClaim, collectObjects } from '../../../../src/addons/backup/objects/collect.ts';
import { BACKUP_SCHEDULES } from '../../../../src/addons/backup/schedule/types.ts';
import { RestMapper } from '../../../../src/client/rest-mapper.ts';
import { ADDON_KINDS } from '../../../../src/cmd/cli/addon-kinds.ts';
import { checkInputs } from '../../../../src/kube/manifest/check.ts';
import { PERSISTENT_VOLUMES, PVCS } from '../../../../src/kube/types/core.ts';
import { account, binding, clusterRole, requestToken, startAccountsApi } from '../../../support/access.ts';
import { backupSchedule } from '../../../support/backups.ts';

const identity = await generateIdentity();
const recipient = await identityToRecipient(identity);
const check = (object) =>
  checkInputs([{ file: 'a.json', text: JSON.stringify(object) }], { addonKinds: ADDON_KINDS }).diagnostics;

let api, schedules;
beforeAll(async () => {
  api = await startAccountsApi();
  schedules = api.client.resource(BACKUP_SCHEDULES, 'default');
});
afterAll(() => api.close());

test.each([
  ['schedule', { schedule: undefined }],
  ['schedule', { schedule: 3 }],
  ['schedule', { schedule: '' }],
  ['schedule', { schedule: '61 * * * *' }],
  ['schedule', { schedule: '0 0 30 2 *' }],
  ['timeZone', { timeZone: 'Mars/Olympus' }],
  ['claimName', { claimName: '../other/data' }],
  ['claimName', { claimName: '' }],
  ['method', { method: 'file' }],
  ['recipients', { recipients: [recipient] }],
  ['recipients', { method: 'File', recipients: [] }],
  ['recipients[1]', { method: 'File', recipients: [recipient, recipient.slice(0, -1)] }],
  ['recipients[0]', { method: 'File', recipients: [identity] }],
  ['retention', { retention: undefined }],
  ['retention', { retention: {} }],
  ['retention.count', { retention: { count: 0 } }],
  ...['0d', '-1h', '30', '1w', ''].map((maxAge) => ['retention.maxAge', { retention: { maxAge } }]),
])('check and the API refuse spec.%s in case %#', async (name, spec) => {
  const field = `spec.${name as string}`;
  const object = backupSchedule('bad', spec);
  expect(check(object)[0]).toMatchObject({ severity: 'error', field });
  const { message } = await schedules.create(object).catch((error) => error);
  expect(message).toContain(`${field}: `);
  expect(message + JSON.stringify(check(object).map((each) => each.message))).not.toContain(identity);
});

test('a schedule has no field for a path, and its name is a DNS label', () => {
  expect(check(backupSchedule('a', { path: '/etc' }))).toMatchObject([{ severity: 'error', field: 'spec.path' }]);
  expect(check(backupSchedule('a.b'))).toMatchObject([{ severity: 'error', field: 'metadata.name' }]);
});

test('a schedule takes classic and post-quantum recipients', async () => {
  const recipients = [recipient, await identityToRecipient(await generateHybridIdentity())];
  expect(check(backupSchedule('a', { method: 'File', recipients }))).toEqual([]);
});

test('a schedule gets its defaults, and keeps its claim and method', async () => {
  const object = backupSchedule('good', { claimName: 'data', retention: { maxAge: '30d' } });
  expect(check(object)).toEqual([]);
  expect((await schedules.create(object)).spec).toMatchObject({ method: 'Snapshot', freeze: true, suspend: false });
  for (const spec of [{ claimName: 'other' }, { claimName: null }, { method: 'File' }])
    await expect(schedules.patch('good', { spec })).rejects.toThrow(/spec\.(claimName|method): .*is immutable/);
  await schedules.patch('good', { spec: { schedule: '@every 6h', retention: { count: 2 } } });
});

test('the default roles may read schedules, and only the editor role may write them', async () => {
  const allowed = async (name, roleName) => {
    await api.create(account(name), binding(clusterRole(roleName), name));
    const own = api.withToken(await requestToken(api.client, name)).resource(BACKUP_SCHEDULES, 'default');
    const attempts = [
      () => own.list(),
      () => own.create(backupSchedule(name)),
      () => own.patch(name, { status: { backupCount: 9 } }, { subresource: 'status' }),
    ];
    const results = [];
    for (const attempt of attempts) results.push(await attempt().then(Boolean, () => false));
    return results;
  };
  for (const name of ['view', 'edit', 'admin']) expect(await allowed(name, name)).toEqual([true, false, false]);
  expect(await allowed('keeper', 'lxpod:backupschedule-editor')).toEqual([true, true, false]);
});

test("a claim that names another namespace's volume doesn't bring it into a backup", async () => {
  const { client } = api;
  const [accessModes, storage] = [['ReadWriteOnce'], { storage: '1Gi' }];
  for (const [name, namespace] of [
    ['ours', 'default'],
    ['theirs', 'kube-system'],
  ]) {
    const spec = { accessModes, capacity: storage, hostPath: { path: `/srv/${name}` }, claimRef: { namespace, name } };
    await client.resource(PERSISTENT_VOLUMES).create({ metadata: { name }, spec });
    const claim = { accessModes, resources: { requests: storage }, volumeName: name };
    await client.resource(PVCS, 'default').create({ metadata: { name }, spec: claim });
  }
  const types = (await new RestMapper(client).all()).filter(({ verbs }) => verbs.includes('watch'));
  const source = { client, types, namespace: 'default' };
  const volumesIn = (objects) =>
    objects.filter(({ kind }) => kind === 'PersistentVolume').map(({ metadata }) => metadata.name);
  expect(volumesIn(await collectObjects(source))).toEqual(['ours']);
  expect(volumesIn(await collectClaim(source, 'ours'))).toEqual(['ours']);
  expect(volumesIn(await collectClaim(source, 'theirs'))).toEqual([]);
});
