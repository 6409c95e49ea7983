// A webhook in a Pod that matches everything and fails closed. The Pod passes its connections on to the test's server.
import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test, vi } from 'vitest';
import { SERVICES } from '../../src/kube/types/core.ts';
import { answering, configuration, pathOf, rulesFor, startWebhook } from '../support/webhook.ts';
import { CLIENT, eventually, run } from './support/host.ts';
import { client, create, pods, READY, startAgent, statusOf, stopAgent } from './support/local-pods.ts';
import { lxpod, manifestFile } from './support/lxpod.ts';
import { configMap, pod, shell } from './support/pods.ts';

const HOST = '192.0.2.2';
const SANDBOXES = '/var/lib/lxpod/runtime/local/sandboxes';
const services = client.resource(SERVICES, 'default');

let [daemon, server, guard] = [];
beforeAll(async () => {
  [daemon, server] = await Promise.all([startAgent(), startWebhook(HOST)]);
  const relay = shell(`exec nc -ll -p 8443 -e nc ${HOST} ${server.port}`, {
    readinessProbe: { tcpSocket: { port: 8443 }, periodSeconds: 1 },
  });
  await create({
    ...pod('hook', relay, { restartPolicy: 'Always' }),
    metadata: { name: 'hook', labels: { app: 'hook' } },
  });
  await services.create({
    metadata: { name: 'hook' },
    spec: { selector: { app: 'hook' }, ports: [{ port: 443, targetPort: 8443 }] },
  });
  await statusOf('hook', READY);
  const { url, caBundle } = server.serve(answering(({ name }) => ({ allowed: name !== 'unwanted' })));
  const service = { namespace: 'default', name: 'hook', path: new URL(url).pathname };
  guard = configuration('Validating', 'guard', {
    clientConfig: { service, caBundle },
    rules: rulesFor('*/*'),
    timeoutSeconds: 2,
  });
  await client.json({ method: 'POST', path: pathOf(guard), body: guard });
});
afterAll(async () => {
  await client.json({ method: 'DELETE', path: `${pathOf(guard)}/guard` });
  await services.delete('hook');
  await stopAgent(daemon, /failed calling webhook/);
  server.close();
});

const untilDenying = () =>
  eventually(() => expect(create(configMap('unwanted'))).rejects.toThrow('denied the request'));

test('is called through its Service, also for a Pod that `lxpod run` could start without the daemon', async () => {
  await untilDenying();
  const { status, stderr } = await lxpod(['run', manifestFile(pod('unwanted', shell('true')))]);
  expect([status, stderr]).toEqual([1, expect.stringContaining('denied the request')]);
});

test("doesn't keep the daemon from stopping while a controller waits for it", async () => {
  const hung = vi.fn(() => {});
  const clientConfig = server.serve(hung);
  const slow = configuration('Mutating', 'slow', {
    clientConfig,
    rules: rulesFor('endpointslices'),
    timeoutSeconds: 30,
  });
  await client.json({ method: 'POST', path: pathOf(slow), body: slow });
  await services.patch('hook', { metadata: { labels: { changed: 'yes' } } });
  await eventually(() => hung.mock.calls.length);
  daemon.kill('SIGTERM');
  expect(await daemon.ended).toMatchObject({ status: 0, stderr: expect.not.stringContaining('deadline exceeded') });
  daemon = await startAgent();
  await client.json({ method: 'DELETE', path: `${pathOf(slow)}/slow` });
});

test('comes back after a reboot, with a new token and a new address', async () => {
  const { metadata, spec, status } = await pods.get('hook');
  daemon.kill('SIGKILL');
  await daemon.ended;
  process.kill(Number(run(CLIENT, 'list', 'hook-main', '--format=csv', '--columns=p')), 'SIGKILL');
  const [sandbox] = readdirSync(SANDBOXES);
  process.kill(JSON.parse(readFileSync(`${SANDBOXES}/${sandbox}/record.json`)).value.holder.pid, 'SIGKILL');
  run('umount', '--lazy', `/var/lib/lxpod/pods/local/${metadata.uid}/volumes/${spec.volumes[0].name}`);
  daemon = await startAgent();
  await statusOf('hook', { ...READY, main: { restartCount: 1 } });
  await untilDenying();
  expect((await pods.get('hook')).status.podIP).not.toBe(status.podIP);
});
