// The node under test: a daemon that can be killed, and the Kubernetes API in front of it.
import { readFileSync, rmSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { connect } from 'node:tls';
import { expect } from 'vitest';
import { Client } from '../../src/client/client.ts';
import { unixTransport } from '../../src/client/transport.ts';
import { CONFIG_MAPS, EVENTS, NODES, PODS } from '../../src/kube/types/core.ts';
import { eventually } from '../e2e/support/host.ts';
import { startLxpod } from '../e2e/support/lxpod.ts';
import { startCluster } from '../kubelet/cluster.ts';
import { FULL, KUBELET } from './settings.ts';

const { LAB } = process.env;
const GAUGE = new URL('gauge.cjs', import.meta.url).pathname;

/** Like `eventually`, with a timeout that covers kubelet's longest back-off of five minutes. */
export const eventuallySlow = (check, intervalMs = 200) =>
  eventually(check, { intervalMs, timeoutMs: FULL || KUBELET ? 330_000 : 120_000 });

/** The operations that the tests need from an API, whether the local one or a cluster's. */
export function apiOf(transport) {
  const client = new Client(transport);
  const [pods, configMaps, events] = [PODS, CONFIG_MAPS, EVENTS].map((type) => client.resource(type, 'default'));
  return {
    client,
    pods,
    configMaps,
    events,
    ready: async () => (await client.resource(NODES).get('lab')).status.conditions.find(({ type }) => type === 'Ready'),
    logOf: async (name, query) =>
      text(await client.stream({ path: pods.path(name, 'log'), query: { container: 'main', ...query } })),
    async eventsOf(name) {
      const { items } = await events.list({ fieldSelector: `involvedObject.name=${name}` });
      return items.map(({ reason, message }) => `${reason}: ${message}`).join('\n');
    },
  };
}

export function clusterApi() {
  const [token] = readFileSync(`${LAB}/tokens.csv`, 'utf8').split(',');
  const ca = readFileSync(`${LAB}/pki/apiserver.crt`);
  return apiOf({
    address: 'the cluster',
    connect: () => connect({ host: '192.0.2.2', port: 6443, ca }),
    headers: () => ({ authorization: `Bearer ${token}` }),
  });
}

/** Starts the daemon, and with `kubelet` a cluster on it. */
export async function startNode({ kubelet, env }) {
  const earlierLogs = [];
  const gauge = `${LAB}/gauge.json`;
  let daemon;
  const node = {
    kubelet,
    scope: kubelet ? 'cri' : 'local',
    pid: () => daemon.child.pid,
    log: () => [...earlierLogs, daemon.stderr].join(''),
    /** Returns immediately, so that the daemon can be killed before it has recovered. */
    launch() {
      if (daemon) earlierLogs.push(daemon.stderr);
      const probe = { NODE_OPTIONS: `--expose-gc --require=${GAUGE}`, SOAK_GAUGE: gauge };
      daemon = startLxpod(['serve'], { env: { ...probe, ...env } });
      return daemon;
    },
    serving: () => eventuallySlow(() => expect(daemon.stderr).toContain('lxpod is serving'), 20),
    async kill() {
      daemon.kill('SIGKILL');
      const { signal, stderr } = await daemon.ended;
      if (signal !== 'SIGKILL') throw new Error(`the daemon had ended by itself:\n${stderr.slice(-4000)}`);
    },
    async restart(whileDown) {
      await node.kill();
      try {
        await whileDown?.();
      } finally {
        node.launch();
      }
      await node.serving();
    },
    /** The daemon's memory in MB after a garbage collection, and its open files. */
    measure() {
      rmSync(gauge, { force: true });
      daemon.kill('SIGUSR2');
      return eventually(() => JSON.parse(readFileSync(gauge, 'utf8')));
    },
  };
  node.launch();
  await node.serving();
  const stopCluster = kubelet ? await startCluster() : undefined;
  const end = () => {
    stopCluster?.();
    return node.kill();
  };
  return Object.assign(node, kubelet ? clusterApi() : apiOf(unixTransport('/run/lxpod/api.sock')), { end });
}
