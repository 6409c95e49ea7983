import { readFile } from 'node:fs/promises';
import pLimit from 'p-limit';
import { ignoring } from '../../base/errors.ts';
import { runProgram, tryProgram } from '../../base/host/program.ts';
import { enableRouteLocalnet } from '../../runtime/cni/bridge.ts';
import { renderRules, type RulesConfig, TABLE } from './nftables.ts';
import type { Route } from './routes.ts';

/** Keeps the kernel's rules in step with the routes. They stay, and go on forwarding, when lxpod ends. */
export class Proxier {
  readonly #setting: Omit<RulesConfig, 'bridgeIsFiltered'>;
  readonly #routes: () => Route[];
  readonly #inTurn = pLimit(1);
  #applied: { script: string; routes: readonly Route[] } | undefined;

  constructor(config: Omit<RulesConfig, 'bridgeIsFiltered'>, routes: () => Route[]) {
    this.#setting = config;
    this.#routes = routes;
  }

  /** Unless `needed`, a machine that has no table is left without one. */
  sync({ needed }: { needed: boolean }): Promise<void> {
    return this.#inTurn(async () => {
      const routes = this.#routes();
      const script = renderRules(routes, { ...this.#setting, bridgeIsFiltered: await isBridgeFiltered() });
      const wanted = needed || routes.length > 0;
      const changed = script !== this.#applied?.script;
      // Reloading a firewall can take the table away.
      if (wanted ? changed || !(await hasTable()) : changed && (await hasTable())) await this.#apply(script, routes);
      if (this.#applied) await this.openBridge();
    });
  }

  /** Only after a `sync`, whose rules keep Pods from the rest of the host's loopback. The first Pod makes the bridge. */
  async openBridge(): Promise<void> {
    await enableRouteLocalnet(this.#setting.bridge).catch(ignoring('ENOENT'));
  }

  async #apply(script: string, routes: readonly Route[]): Promise<void> {
    await runProgram('nft', ['-f', '-'], { input: script });
    const kept = udpTargets(routes);
    const gone = [...udpTargets(this.#applied?.routes ?? [])].filter((target) => !kept.has(target));
    this.#applied = { script, routes };
    // A flow of datagrams never ends by itself, and would go on to a Pod that is gone.
    for (const [address = '', port = ''] of gone.map((target) => target.split(':'))) {
      const flows = ['--proto', 'udp', '--reply-src', address, '--reply-port-src', port, '--dst-nat'];
      await tryProgram('conntrack', ['--delete', ...flows]).catch(ignoring('unavailable'));
    }
  }
}

async function hasTable(): Promise<boolean> {
  const listing = await tryProgram('nft', ['list', 'chain', ...TABLE.split(' '), 'guard']).catch(
    ignoring('unavailable'),
  );
  return listing?.status === 0;
}

async function isBridgeFiltered(): Promise<boolean> {
  return (await readFile('/proc/sys/net/bridge/bridge-nf-call-iptables', 'utf8').catch(ignoring('ENOENT'))) === '1\n';
}

function udpTargets(routes: readonly Route[]): Set<string> {
  const targets = routes.flatMap((route) => (route.protocol === 'udp' ? route.targets : []));
  return new Set(targets.map(({ address, port }) => `${address}:${port}`));
}
