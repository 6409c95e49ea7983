// Real Helm, in failures and edge cases. test/kubelet covers the example chart's normal life cycle, beside a cluster.
import { execFile } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { configMap, pod } from '../support/api.ts';
import { has } from '../support/prerequisites.ts';
import { scratchDirectory } from './support/host.ts';
import { configMaps, startAgent, stopAgent } from './support/local-pods.ts';
import { succeed } from './support/lxpod.ts';

const home = scratchDirectory();
const env = { ...process.env, HOME: home, KUBECONFIG: `${home}/kubeconfig` };
const helm = (...args) => promisify(execFile)('helm', args, { env });
const statuses = async (release) =>
  JSON.parse((await helm('history', release, '-o=json')).stdout).map(({ status }) => status);

function chartOf(...objects) {
  const directory = scratchDirectory();
  mkdirSync(`${directory}/templates`);
  writeFileSync(`${directory}/Chart.yaml`, 'apiVersion: v2\nname: made\nversion: 1.0.0\n');
  writeFileSync(
    `${directory}/templates/all.yaml`,
    objects.map((object) => JSON.stringify(object, null, 1)).join('\n---\n'),
  );
  return directory;
}

const object = (apiVersion, kind, content) => ({ apiVersion, kind, metadata: { name: 'idle' }, ...content });
const IDLE = [
  object('storage.k8s.io/v1', 'CSIDriver', { spec: {} }),
  object('resource.k8s.io/v1', 'DeviceClass', { spec: {} }),
  object('flowcontrol.apiserver.k8s.io/v1', 'FlowSchema', { spec: { priorityLevelConfiguration: { name: 'exempt' } } }),
];

describe.runIf(has('Helm')).concurrent('Helm', () => {
  let daemon;
  beforeAll(async () => {
    daemon = await startAgent();
    writeFileSync(env.KUBECONFIG, await succeed('kubeconfig'), { mode: 0o600 });
  });
  afterAll(() => stopAgent(daemon));

  test('installs the kinds that have no effect here, says so, and does not wait for them', async () => {
    // A PodDisruptionBudget takes effect, and Helm waits for its status.
    const budget = object('policy/v1', 'PodDisruptionBudget', { spec: { minAvailable: 0, selector: {} } });
    const { stderr } = await helm('install', 'idle', chartOf(...IDLE, budget), '--wait');
    const warned = stderr.match(/\w+(?= objects are stored, but have no effect here)/g);
    expect(new Set(warned)).toEqual(new Set(IDLE.map(({ kind }) => kind)));
    await helm('uninstall', 'idle', '--wait');
  });

  test('rolls back an upgrade whose hook fails', async () => {
    const container = { name: 'main', image: 'busybox', command: ['false'] };
    const hook = pod(
      'failing',
      { restartPolicy: 'Never', containers: [container] },
      { annotations: { 'helm.sh/hook': 'post-upgrade' } },
    );
    await helm('install', 'back', chartOf(configMap('back', { a: '1' })));
    const upgrade = helm('upgrade', 'back', chartOf(configMap('back', { b: '2' }), hook), '--rollback-on-failure');
    await expect(upgrade).rejects.toThrow('has been rolled back');
    expect((await configMaps.get('back')).data).toEqual({ a: '1' });
    expect(await statuses('back')).toEqual(['superseded', 'failed', 'deployed']);
    await helm('uninstall', 'back');
  });

  test('moves a release from client-side to server-side apply', async () => {
    await helm('install', 'moved', chartOf(configMap('moved', { a: '1', b: '1', c: '1' })), '--server-side=false');
    await helm('upgrade', 'moved', chartOf(configMap('moved', { a: '2', b: '1' })));
    await configMaps.patch('moved', { data: { d: '1' } });
    await helm('upgrade', 'moved', chartOf(configMap('moved', { a: '3' })), '--server-side=true');
    expect((await configMaps.get('moved')).data).toEqual({ a: '3', d: '1' });
    await helm('uninstall', 'moved');
  });

  test('names a misspelt field', async () => {
    const chart = chartOf(pod('typo', { hostNetwrk: true }));
    await expect(helm('install', 'typo', chart)).rejects.toThrow('.spec.hostNetwrk: field not declared in schema');
    await helm('uninstall', 'typo');
  });
});
