import pLimit from 'p-limit';
import type { ClusterNetwork, IpStack } from '../../base/cluster-network.ts';
import { listeningPorts } from '../../base/host/listening-ports.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { hasLoadBalancer, PODS, SERVICES } from '../../kube/types/core.ts';
import { ENDPOINT_SLICES, serviceKeysOf } from '../../kube/types/discovery.ts';
import { keyOf } from '../../kube/types/meta.ts';
import { areTablesIntact, deleteTables, existingTables, replaceTables, runNft } from '../../runtime/firewall/nft.ts';
import { SERVICE_TABLES } from './nftables.ts';
import { type Route, routesOf } from './routes.ts';
import { ServiceTable } from './service-table.ts';
import { startFlowCleaner, type UdpRoute } from './stale-flows.ts';

interface ProxierOptions {
  readonly network: ClusterNetwork;
  /** The cluster IP of the `kubernetes` Service. */
  readonly apiAddress: string | undefined;
  /** Called before each time that the tables are written whole. From the first call on, a flush matters. */
  readonly onInstall: () => void;
}

interface Proxier {
  /** Brings the rules up to date at once, as a Pod needs before it starts. It runs no program if they are. */
  sync(): Promise<void>;
  /** Restores the tables if they were flushed. It takes the argument that `watchFlushes` gives. */
  verify(wasDeleted: boolean): void;
}

/** The controller's two keys. The first applies changes, and the second also checks what the kernel has. */
const [SYNC_KEY, VERIFY_KEY] = [SINGLETON_KEY, 'in the kernel'];
/** How often to look for a flush that nobody has reported. */
const RESYNC_MS = 30_000;

/**
 * Programs nftables to forward each Service's addresses to its endpoints, as kube-proxy does in its nftables mode, until
 * `manager` closes. No traffic passes through lxpod, so Services keep working while the daemon is down.
 */
export async function startProxier(manager: Manager, options: ProxierOptions): Promise<Proxier> {
  const { network, apiAddress, onInstall } = options;
  const { bridge, stacks } = network;
  const [services, slices, pods] = await manager.informers(SERVICES, ENDPOINT_SLICES, PODS);
  const tables = stacks.map((stack) => new ServiceTable({ bridge, stack, apiAddress }));
  const ids = tables.map(({ id }) => id);
  const withLock = pLimit(1);
  /** The routes that `tables` hold, by Service. */
  const routes = new Map<string, Route[]>();
  const changedServices = new Set<string>();
  const existing = await existingTables(Object.values(SERVICE_TABLES));
  const obsolete = existing.filter((id) => !ids.includes(id));
  /** A host with no Pods and no Services gets no tables, unless it has them already, or IPv6 listeners to guard. */
  let isNeeded = pods.list().length > 0 || existing.length > 0 || stacks.some(({ family }) => family === 'IPv6');
  /** Whether the kernel has `tables`, as far as is known. */
  let isInstalled = false;

  const udpRoutes = (): UdpRoute[] => [...stacks.map(dnsRoute), ...[...routes.values()].flat().filter(isUdp)];
  const cleanFlows = startFlowCleaner(manager, udpRoutes);

  /** Recomputes the routes of the Services that have changed. */
  const takeChanges = (): { removed: Route[]; added: Route[] } => {
    const keys = [...changedServices];
    changedServices.clear();
    const removed = keys.flatMap((key) => routes.get(key) ?? []);
    for (const key of keys) routes.delete(key);
    const changed = keys.flatMap((key) => services.getByKey(key) ?? []);
    const loopbackPorts = changed.some(hasLoadBalancer) ? listeningPorts('loopback') : undefined;
    for (const service of changed) {
      const ownSlices = slices.byIndex(serviceKeysOf, keyOf(service));
      const ownRoutes = stacks.flatMap(({ family }) => routesOf(service, ownSlices, family, loopbackPorts));
      routes.set(keyOf(service), ownRoutes);
    }
    return { removed, added: keys.flatMap((key) => routes.get(key) ?? []) };
  };

  const install = async (): Promise<void> => {
    onInstall();
    await replaceTables(tables.map((table) => table.render()));
    // Only once, because a daemon with other ranges would restore them, and the two would never stop.
    if (obsolete.length > 0) await deleteTables(obsolete.splice(0));
    isInstalled = true;
    cleanFlows(udpRoutes());
  };

  const syncRules = async (): Promise<void> => {
    const { removed, added } = takeChanges();
    const commands = tables.flatMap((table) => table.update(removed, added));
    isNeeded ||= added.length > 0;
    try {
      // A change fails if someone else has changed the tables.
      if (isInstalled) await runNft(commands).catch(() => (isInstalled = false));
      if (isNeeded && !isInstalled) await install();
    } finally {
      if (commands.length > 0) cleanFlows([...removed, ...added].filter(isUdp));
    }
  };

  const reconcile = (key: string): Promise<Result> =>
    withLock(async () => {
      if (key === VERIFY_KEY) {
        // A program may have begun to listen on loopback at a load balancer's port.
        for (const service of services.list().filter(hasLoadBalancer)) changedServices.add(keyOf(service));
        isInstalled &&= await areTablesIntact(ids);
      }
      await syncRules();
      return key === VERIFY_KEY ? { requeueAfterMs: RESYNC_MS } : {};
    });
  const markChanged = (keys: readonly string[]): string[] => {
    for (const key of keys) changedServices.add(key);
    return [SYNC_KEY];
  };
  const { queue } = manager
    .controller({ subject: 'the rules of Services', reconcile })
    .watches(services, (service) => markChanged([keyOf(service)]))
    .watches(slices, (slice) => markChanged(serviceKeysOf(slice)));
  queue.add(VERIFY_KEY);

  return {
    sync() {
      isNeeded = true;
      return withLock(syncRules);
    },
    verify(wasDeleted) {
      if (wasDeleted) void withLock(() => (isInstalled = false));
      queue.add(VERIFY_KEY);
    },
  };
}

function dnsRoute({ family, dns, listeners }: IpStack): UdpRoute {
  return { family, frontends: [{ address: dns, port: 53 }], targets: [listeners.dns] };
}

function isUdp({ protocol }: Route): boolean {
  return protocol === 'udp';
}
