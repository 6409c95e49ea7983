import pLimit from 'p-limit';
import { ignoring } from '../../base/errors.ts';
import { listeningPorts } from '../../base/host/listening-ports.ts';
import { runProgram, tryProgram } from '../../base/host/program.ts';
import { clusterNetwork, type IpStack } from '../../base/cluster-network.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { API_SERVICE, hasLoadBalancer, PODS, type Service, SERVICES } from '../../kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../kube/types/discovery.ts';
import { oldestFirst } from '../../kube/types/meta.ts';
import { renderRules, TABLE } from './nftables.ts';
import { type Route, routesOf, type Target } from './routes.ts';

interface ProxierOptions {
  readonly range: IpStack;
  /** Where the cluster's DNS server listens. */
  readonly dnsListener: Target;
  /** The `kubernetes` Service, whose address leads to the daemon. */
  readonly apiService: Service | undefined;
}

interface Proxier {
  /** Brings the rules up to date at once, as a Pod needs before it starts. */
  sync(): Promise<void>;
}

/** Reloading a firewall can delete the table, so the rules are checked this often even when nothing changes. */
const RESYNC_MS = 30_000;

/**
 * Programs nftables to forward each Service's addresses to its endpoints, as kube-proxy does in its nftables mode, until
 * `manager` closes. No traffic passes through lxpod, so Services keep working while the daemon is down.
 */
export async function startProxier(
  manager: Manager,
  { range, dnsListener, apiService }: ProxierOptions,
): Promise<Proxier> {
  const [services, slices, pods] = await manager.informers(SERVICES, ENDPOINT_SLICES, PODS);
  const api = apiService && {
    service: { address: apiService.spec?.clusterIP ?? '', port: API_SERVICE.port },
    listener: range.listeners.api,
  };
  const config = { bridge: { name: clusterNetwork().bridge }, services: range, dns: dnsListener, api };
  const withLock = pLimit(1);
  let applied: { script: string; routes: readonly Route[] } | undefined;
  /** Cached until the next reconcile, because reading the kernel's sockets is too slow for every Pod's start. */
  let loopbackPorts: Set<string> | undefined;

  const syncRules = async (hasPods: boolean): Promise<void> => {
    const all = services.list().sort(oldestFirst);
    if (all.some(hasLoadBalancer)) loopbackPorts ??= listeningPorts('loopback');
    const routes = routesOf(all, slices.list(), loopbackPorts);
    const script = renderRules(routes, config);
    const hasChanged = script !== applied?.script;
    // On a host with no Pods and no Services, the table is updated but never created.
    const isNeeded = hasPods || routes.length > 0;
    if (isNeeded ? hasChanged || !(await hasTable()) : hasChanged && (await hasTable())) {
      await runProgram('nft', ['-f', '-'], { input: script });
      const oldRoutes = applied?.routes ?? [];
      applied = { script, routes };
      await deleteStaleFlows(oldRoutes, routes);
    }
  };

  const reconcile = async (): Promise<Result> => {
    loopbackPorts = undefined;
    await withLock(syncRules, pods.list().length > 0);
    return { requeueAfterMs: RESYNC_MS };
  };
  manager
    .controller({ subject: 'the rules of Services', reconcile })
    .watches(services, () => [SINGLETON_KEY])
    .watches(slices, () => [SINGLETON_KEY])
    .queue.add(SINGLETON_KEY);
  return { sync: () => withLock(syncRules, true) };
}

/** A busy UDP flow never expires from conntrack, and would keep going to a Pod that is gone. */
async function deleteStaleFlows(oldRoutes: readonly Route[], routes: readonly Route[]): Promise<void> {
  const kept = udpTargets(routes);
  for (const target of [...udpTargets(oldRoutes)].filter((each) => !kept.has(each))) {
    const [address = '', port = ''] = target.split(':');
    const flows = ['--proto', 'udp', '--reply-src', address, '--reply-port-src', port, '--dst-nat'];
    await tryProgram('conntrack', ['--delete', ...flows]).catch(ignoring('unavailable'));
  }
}

async function hasTable(): Promise<boolean> {
  const args = ['list', 'chain', ...TABLE.split(' '), 'guard'];
  return (await tryProgram('nft', args).catch(ignoring('unavailable')))?.status === 0;
}

function udpTargets(routes: readonly Route[]): Set<string> {
  const targets = routes.flatMap((route) => (route.protocol === 'udp' ? route.targets : []));
  return new Set(targets.map(({ address, port }) => `${address}:${port}`));
}
