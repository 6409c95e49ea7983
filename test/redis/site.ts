// Where the clusters of the tests and the benchmark run: on the local API, or under kubelet.
import { chmodSync, readdirSync, readFileSync } from 'node:fs';
import { LEASES } from '../../src/addons/redis/api/names.ts';
import { LEASE_NAME } from '../../src/addons/redis/leader-election.ts';
import { pathsFromEnv } from '../../src/base/host/paths.ts';
import { Client } from '../../src/client/client.ts';
import { findCluster } from '../../src/client/cluster/find.ts';
import { apiSocket, unixTransport } from '../../src/client/transport.ts';
import { NAMESPACES, PERSISTENT_VOLUMES } from '../../src/kube/types/core.ts';
import { eventually, run, scratchDirectory } from '../e2e/support/host.ts';
import { lxpod, startLxpod, succeed } from '../e2e/support/lxpod.ts';

export const UNDER_KUBELET = process.env.REDIS_SITE === 'kubelet';
const ROOT = new URL('../../', import.meta.url).pathname;

/** The host's processes whose Pod has this name, each as `{ pid, command }`. */
export function processesIn(pod) {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      if (!/^\d+$/.test(pid) || readFileSync(`/proc/${pid}/root/etc/hostname`, 'utf8').trim() !== pod) return [];
      return [{ pid: Number(pid), command: readFileSync(`/proc/${pid}/cmdline`, 'utf8').replaceAll('\0', ' ').trim() }];
    } catch {
      return [];
    }
  });
}

export function signal(processes, name = 'SIGKILL') {
  for (const { pid } of processes) {
    try {
      process.kill(pid, name);
    } catch {
      // It has gone with its container.
    }
  }
}

export async function openSite() {
  const serve = async () => {
    const daemon = startLxpod(['serve']);
    await daemon.printed('lxpod is serving');
    return daemon;
  };
  let daemon = await serve();
  const kubelet = UNDER_KUBELET && (await import('../kubelet/cluster.ts'));
  const stopCluster = kubelet && (await kubelet.startCluster());
  const client = new Client(kubelet ? (await findCluster()).transport : unixTransport(apiSocket(pathsFromEnv())));
  const apply = async (text, ...flags) => {
    if (kubelet) return kubelet.output('kubectl', ['apply', '-f', '-', ...flags], text);
    const { status, stderr } = await lxpod(['apply', '-f', '-', ...flags], { input: text });
    if (status !== 0) throw new Error(stderr);
  };
  if (kubelet) {
    await apply(await succeed('redis', 'crd'));
    await kubelet.apply(...kubelet.storageFor([]));
    await kubelet.kubectl('wait', 'crd', '--all', '--for=condition=Established', '--timeout=120s');
  }

  let imported;
  const importOperator = () => {
    const archive = `${scratchDirectory()}/operator.tar`;
    run(`${ROOT}node_modules/.bin/tsx`, `${ROOT}scripts/redis-operator-image.ts`, archive);
    return succeed('image', 'import', archive);
  };
  const holderIn = async (namespace) => (await client.resource(LEASES, namespace).get(LEASE_NAME)).spec.holderIdentity;
  const withOwnOperator = new Set();

  return {
    client,
    /** What kubectl, or lxpod's command of the same name, prints. */
    command: (...args) => (kubelet ? kubelet.kubectl(...args) : succeed(...args)),
    log: () => daemon.stderr,

    /** Under kubelet, and with `ownOperator`, the namespace gets the shipped operator in one Pod. */
    async addNamespace(name, { ownOperator = false } = {}) {
      await client.resource(NAMESPACES).create({ metadata: { name } });
      if (!kubelet && !ownOperator) return;
      await (imported ??= importOperator());
      const shipped = readFileSync(`${ROOT}packaging/redis-operator.yaml`, 'utf8').replace(
        'replicas: 2',
        'replicas: 1',
      );
      await apply(kubelet ? shipped.replace('args: [', 'args: [--one-machine, ') : shipped, '-n', name);
      withOwnOperator.add(name);
      await eventually(async () => Boolean(await holderIn(name)), { intervalMs: 250, timeoutMs: 180_000 });
    },

    /** Nothing provisions volumes under kubelet. */
    async addVolumes(count) {
      for (let made = 0; kubelet && made < count; made++) {
        const path = scratchDirectory();
        chmodSync(path, 0o777);
        const spec = {
          hostPath: { path },
          capacity: { storage: '100Gi' },
          accessModes: ['ReadWriteOnce'],
          storageClassName: 'standard',
        };
        await client.resource(PERSISTENT_VOLUMES).create({ metadata: { generateName: 'data-' }, spec });
      }
    },

    operatorProcesses: async (namespace) => processesIn((await holderIn(namespace)).split('_')[0]),

    /** Kills the operator of a namespace, which then starts again. The built-in one takes the daemon with it. */
    async killOperator(namespace) {
      if (withOwnOperator.has(namespace))
        return signal(
          await eventually(async () => [await this.operatorProcesses(namespace)].find(({ length }) => length) ?? false),
        );
      daemon.kill('SIGKILL');
      await daemon.ended;
      daemon = await serve();
    },

    async close() {
      client.close();
      if (stopCluster) stopCluster();
      daemon.kill('SIGKILL');
      await daemon.ended;
    },
  };
}
