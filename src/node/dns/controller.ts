import type { IpStack } from '../../base/cluster-network.ts';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { isApiService, isDnsService, PODS, SERVICES } from '../../kube/types/core.ts';
import { ENDPOINT_SLICES, serviceKeysOf } from '../../kube/types/discovery.ts';
import { keyOf } from '../../kube/types/meta.ts';
import { DnsProcess } from './process.ts';
import { apexRecords, serviceRecords } from './records.ts';
import type { ZoneUpdate } from './server/zone.ts';

export interface ClusterDns {
  /** Resolves once the server has the current records. Throws if it can't run. */
  sync(): Promise<void>;
}

/** How long the server stays after the last Pod and Service have gone, so that a series of Pods starts it once. */
const LINGER_MS = 10_000;

/** Keeps the DNS server running and its records current, as long as there are Pods, or Services that a user made. */
export async function startClusterDns(manager: Manager, paths: Paths, stacks: readonly IpStack[]): Promise<ClusterDns> {
  const [services, slices, pods] = await manager.informers(SERVICES, ENDPOINT_SLICES, PODS);
  const clusterIps = stacks.map(({ dns }) => dns);
  const warn = (message: string): void => manager.onWarning(new LxpodError('failed', `cluster DNS: ${message}`));
  const server = new DnsProcess({
    paths,
    clusterIps,
    listeners: stacks.map(({ listeners }) => listeners.dns),
    onWarning: warn,
    onDisconnect() {
      warn('its server has exited');
      controller.queue.add(SINGLETON_KEY);
    },
  });
  /** The Services whose records the server doesn't have yet. */
  const changed = new Set<string>();
  let neededUntil = -Infinity;
  let failure: unknown;

  const isNeeded = (): boolean =>
    pods.list().length > 0 || services.list().some((each) => !isApiService(each) && !isDnsService(each));
  const recordsOf = (keys: string[]): ZoneUpdate['owners'] =>
    keys.map((key) => {
      const service = services.getByKey(key);
      return [key, service ? serviceRecords(service, slices.byIndex(serviceKeysOf, key)) : []];
    });

  async function update(): Promise<void> {
    const keys = server.isConnected ? [...changed] : services.list().map(keyOf);
    changed.clear();
    if (!server.isConnected)
      await server.connect({ isComplete: true, owners: [['', apexRecords(clusterIps)], ...recordsOf(keys)] });
    else if (keys.length > 0) await server.update({ isComplete: false, owners: recordsOf(keys) });
  }

  const controller = manager.controller({
    subject: 'cluster DNS',
    backoff: { initialMs: 50, maxMs: 5000 },
    async reconcile() {
      const now = performance.now();
      neededUntil = isNeeded() ? Infinity : Math.min(neededUntil, now + LINGER_MS);
      failure = undefined;
      if (now >= neededUntil) return server.stop();
      await update().catch((error: unknown) => {
        failure = error;
        throw error;
      });
      return { requeueAfterMs: neededUntil - now };
    },
  });
  const markChanged = (keys: string[]): string[] => {
    for (const key of keys) changed.add(key);
    return [SINGLETON_KEY];
  };
  controller
    .watches(services, (service) => markChanged([keyOf(service)]))
    .watches(slices, (slice) => markChanged(serviceKeysOf(slice)))
    .watches(
      pods,
      () => [SINGLETON_KEY],
      ({ before, after }) => !before || !after,
    );
  manager.onClose(() => (isNeeded() ? server.disconnect() : server.stop()));
  await controller.queue.addAndWait(SINGLETON_KEY);

  return {
    async sync() {
      await controller.queue.addAndWait(SINGLETON_KEY);
      // The server may have died at that very moment.
      if (failure) await controller.queue.addAndWait(SINGLETON_KEY);
      if (failure) throw new LxpodError('unavailable', `cluster DNS: ${errorMessage(failure)}`, { cause: failure });
    },
  };
}
