// Drives the daemon's Pods through its API, with no process for each call.
import { text } from 'node:stream/consumers';
import { expect } from 'vitest';
import { pathsFromEnv } from '../../../src/base/host/paths.ts';
import { Client } from '../../../src/client/client.ts';
import { apiSocket, unixTransport } from '../../../src/client/transport.ts';
import { CONFIG_MAPS, EVENTS, NODES, PODS, SECRETS } from '../../../src/kube/types/core.ts';
import { eventually } from './host.ts';
import { startLxpod } from './lxpod.ts';

export const client = new Client(unixTransport(apiSocket(pathsFromEnv())));
export const pods = client.resource(PODS, 'default');
export const configMaps = client.resource(CONFIG_MAPS, 'default');
export const secrets = client.resource(SECRETS, 'default');
export const nodes = client.resource(NODES);

/** Returns the running `lxpod serve` once its kubelet is up. */
export async function startAgent(env, flags = []) {
  const daemon = startLxpod(['serve', ...flags], { env });
  await daemon.printed('lxpod is serving');
  await eventually(async () => (await nodes.list()).items.length);
  return daemon;
}

/** Deletes every Pod, and stops the daemon. Fails if the daemon logged a warning that doesn't match `expected`. */
export async function stopAgent(daemon, expected) {
  for (const { metadata } of (await pods.list()).items) await pods.delete(metadata.name, { gracePeriodSeconds: 1 });
  await eventually(async () => (await pods.list()).items.length === 0, { intervalMs: 250 });
  daemon.kill('SIGTERM');
  const { status, stderr } = await daemon.ended;
  const lines = stderr.split('\n').filter((line) => !expected?.test(line));
  expect({ status, stderr: lines.join('\n') }).toMatchObject({
    status: 0,
    stderr: expect.not.stringMatching(/"level":("warn"|"error"|40|50)/),
  });
}

export async function create(...objects) {
  const resources = { Pod: pods, ConfigMap: configMaps, Secret: secrets };
  for (const object of objects) await resources[object.kind].create(object);
}

/** Waits until the Pod's status matches, and returns it. Its conditions are also given by type, as `is`. */
export function statusOf(name, expected = {}, options = {}) {
  const check = async () => {
    const { status } = await pods.get(name);
    const is = Object.fromEntries((status.conditions ?? []).map((each) => [each.type, each]));
    const whole = { ...status, is, main: status.containerStatuses?.find((each) => each.name === 'main') };
    expect(whole).toMatchObject(expected);
    return whole;
  };
  return eventually(check, { intervalMs: 200, ...options });
}

export const READY = { is: { Ready: { status: 'True' } } };

export async function logOf(name, query = {}) {
  return text(await client.stream({ path: pods.path(name, 'log'), query: { container: 'main', ...query } }));
}

export function untilLogged(name, expected, query) {
  return eventually(async () => expect(await logOf(name, query)).toMatch(expected), { intervalMs: 200 });
}

/** Each as `REASON: MESSAGE`. */
export async function eventsOf(name) {
  const { items } = await client.resource(EVENTS, 'default').list({ fieldSelector: `involvedObject.name=${name}` });
  return items.map(({ reason, message }) => `${reason}: ${message}`);
}
