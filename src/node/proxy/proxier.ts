import { readFile } from 'node:fs/promises';
import pLimit from 'p-limit';
import { ignoring } from '../../base/errors.ts';
import { listeningPorts } from '../../base/host/listening-ports.ts';
import { runProgram, tryProgram } from '../../base/host/program.ts';
import { apiListener, type ServiceRange } from '../../base/service-range.ts';
import type { Informer } from '../../client/cache/informer.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { API_SERVICE, hasLoadBalancer, PODS, type Service, SERVICES } from '../../kube/types/core.ts';
import { ENDPOINT_SLICES, type EndpointSlice } from '../../kube/types/discovery.ts';
import { oldestFirst } from '../../kube/types/meta.ts';
import { enableRouteLocalnet, localBridge } from '../../runtime/cni/bridge.ts';
import { renderRules, type RulesConfig, TABLE } from './nftables.ts';
import { type Route, routesOf, type Target } from './routes.ts';

export interface ProxierOptions {
  readonly range: ServiceRange;
  /** Where the cluster's DNS server listens. */
  readonly dnsListener: Target;
  /** The `kubernetes` Service, whose address leads to the daemon. */
  readonly apiService: Service | undefined;
}

/** Reloading a firewall can delete the table, so the rules are checked this often even when nothing changes. */
const RESYNC_MS = 30_000;

/** Starts a proxier, which syncs the rules whenever a Service or an EndpointSlice changes, until `manager` closes. */
export async function startProxier(
  manager: Manager,
  { range, dnsListener, apiService }: ProxierOptions,
): Promise<Proxier> {
  const [services, slices, pods] = await manager.informers(SERVICES, ENDPOINT_SLICES, PODS);
  const api = apiService && {
    service: { address: apiService.spec?.clusterIP ?? '', port: API_SERVICE.port },
    listener: apiListener(range),
  };
  const proxier = new Proxier({ bridge: localBridge(), services: range, dns: dnsListener, api }, services, slices);
  const reconcile = async (): Promise<Result> => {
    proxier.forgetLoopbackPorts();
    await proxier.sync({ hasPods: pods.list().length > 0 });
    return { requeueAfterMs: RESYNC_MS };
  };
  manager
    .controller({ subject: 'the rules of Services', reconcile })
    .watches(services, () => [SINGLETON_KEY])
    .watches(slices, () => [SINGLETON_KEY])
    .queue.add(SINGLETON_KEY);
  return proxier;
}

/**
 * Programs nftables to forward each Service's addresses to its endpoints, as kube-proxy does in its nftables mode.
 * No traffic passes through lxpod, so Services keep working while the daemon is down.
 */
export class Proxier {
  readonly #config: Omit<RulesConfig, 'bridgeIsFiltered'>;
  readonly #services: Informer<Service>;
  readonly #slices: Informer<EndpointSlice>;
  readonly #withLock = pLimit(1);
  #applied: { script: string; routes: readonly Route[] } | undefined;
  /** Cached because reading the kernel's sockets is slow, and every Pod's start waits for a sync. */
  #loopbackPorts: Set<string> | undefined;

  constructor(
    config: Omit<RulesConfig, 'bridgeIsFiltered'>,
    services: Informer<Service>,
    slices: Informer<EndpointSlice>,
  ) {
    this.#config = config;
    this.#services = services;
    this.#slices = slices;
  }

  /** Brings the rules up to date. On a host with no Pods and no Services, the table is updated but never created. */
  sync({ hasPods }: { hasPods: boolean }): Promise<void> {
    return this.#withLock(async () => {
      const routes = this.#routes();
      const script = renderRules(routes, { ...this.#config, bridgeIsFiltered: await isBridgeFiltered() });
      const isNeeded = hasPods || routes.length > 0;
      const hasChanged = script !== this.#applied?.script;
      const mustApply = isNeeded ? hasChanged || !(await hasTable()) : hasChanged && (await hasTable());
      if (mustApply) await this.#apply(script, routes);
      if (this.#applied) await this.openBridge();
    });
  }

  /**
   * Lets the bridge carry loopback addresses. Call it only after `sync`, whose rules keep Pods away from the rest of the
   * host's loopback. It does nothing until the first Pod has created the bridge.
   */
  async openBridge(): Promise<void> {
    await enableRouteLocalnet(this.#config.bridge).catch(ignoring('ENOENT'));
  }

  forgetLoopbackPorts(): void {
    this.#loopbackPorts = undefined;
  }

  #routes(): Route[] {
    const services = this.#services.list().sort(oldestFirst);
    if (services.some(hasLoadBalancer)) this.#loopbackPorts ??= listeningPorts('loopback');
    return routesOf(services, this.#slices.list(), this.#loopbackPorts);
  }

  async #apply(script: string, routes: readonly Route[]): Promise<void> {
    await runProgram('nft', ['-f', '-'], { input: script });
    const kept = udpTargets(routes);
    const removed = [...udpTargets(this.#applied?.routes ?? [])].filter((target) => !kept.has(target));
    this.#applied = { script, routes };
    // A busy UDP flow never expires from conntrack, and would keep going to a Pod that is gone.
    for (const [address = '', port = ''] of removed.map((target) => target.split(':'))) {
      const flows = ['--proto', 'udp', '--reply-src', address, '--reply-port-src', port, '--dst-nat'];
      await tryProgram('conntrack', ['--delete', ...flows]).catch(ignoring('unavailable'));
    }
  }
}

async function hasTable(): Promise<boolean> {
  const args = ['list', 'chain', ...TABLE.split(' '), 'guard'];
  return (await tryProgram('nft', args).catch(ignoring('unavailable')))?.status === 0;
}

async function isBridgeFiltered(): Promise<boolean> {
  return (await readFile('/proc/sys/net/bridge/bridge-nf-call-iptables', 'utf8').catch(ignoring('ENOENT'))) === '1\n';
}

function udpTargets(routes: readonly Route[]): Set<string> {
  const targets = routes.flatMap((route) => (route.protocol === 'udp' ? route.targets : []));
  return new Set(targets.map(({ address, port }) => `${address}:${port}`));
}
