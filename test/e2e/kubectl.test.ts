import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { promisify } from 'node:util';
import { afterEach, describe, expect, test } from 'vitest';
import { DEFAULT_ADDRESS } from '../../src/apiserver/server/address.ts';
import { has } from '../support/prerequisites.ts';
import { stopDaemon } from './support/auto-start.ts';
import { ENGINE, run, scratchDirectory } from './support/host.ts';
import { lxpod, startLxpod, succeed } from './support/lxpod.ts';

function saved(kubeconfig) {
  const path = `${scratchDirectory()}/kubeconfig`;
  writeFileSync(path, kubeconfig, { mode: 0o600 });
  return path;
}
const listNodes = (kubeconfig) => run('kubectl', '--kubeconfig', saved(kubeconfig), 'get', '--raw', '/api/v1/nodes');

// Nothing here depends on the engine.
describe.runIf(has('Kubernetes') && ENGINE === 'incus')('kubectl', () => {
  afterEach(() => stopDaemon());

  test('its commands work as they do on a cluster', { timeout: 400_000 }, async () => {
    const env = { ...process.env, KUBECONFIG: saved(await succeed('kubeconfig')) };
    const { stdout } = await promisify(execFile)(`${import.meta.dirname}/support/kubectl-steps`, { env });
    expect(stdout).toContain('ok: k top pods');
    expect(stdout).toContain('all steps passed');
  });

  test('reaches a daemon whose usual port is taken', async () => {
    const other = createServer().listen(DEFAULT_ADDRESS);
    await once(other, 'listening');
    const { stdout, stderr } = await lxpod(['kubeconfig']).finally(() => other.close());
    expect(stderr).toContain('lasts only until the daemon stops');
    expect(listNodes(stdout)).toContain('NodeList');
  });

  test('reaches another address only once it is opened', async () => {
    const { stdout } = await lxpod(['kubeconfig', '--server', '192.0.2.2']);
    expect(() => listNodes(stdout)).toThrow('refused');
    stopDaemon();
    const daemon = startLxpod(['serve', '--api-address', '0.0.0.0']);
    await daemon.printed('lxpod is serving');
    expect(listNodes(stdout)).toContain('NodeList');
  });
});
