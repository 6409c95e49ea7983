// Creates and deletes cards, and configures them, with iproute2's `ip` and `tc`.
import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { basename } from 'node:path';
import { LxpodError, wrapError } from '../../base/errors.ts';
import { listDirectory, readSmallFile } from '../../base/host/files.ts';
import { hasInterface } from '../../base/host/network.ts';
import type { ProcessId } from '../../base/host/process.ts';
import { type ProgramRunner, stdoutOrThrow } from '../../base/host/program.ts';
import { bitLength, familyOf, IP_FAMILIES, type IpFamily, isUnicastAddress } from '../../base/ip.ts';
import { findNetns, netnsPath } from '../cni/netns.ts';
import type { Spawner } from '../shim/spawner.ts';
import { step } from '../shim/steps.ts';
import { deriveMac } from './mac.ts';
import { defaultRouteMetric, nextHop, POD_NETWORK_METRIC } from './routes.ts';
import type { BridgePort, Card, CardPlan, IpEntry, Link, PodLink } from './types.ts';

/** The link group of all cards. It finds them even if the Pod has renamed them. */
const GROUP = 7100;

/** Throws unless the host's interfaces allow the card. */
export function checkHostLinks({ name, parent, link, mtu = 0 }: CardPlan): void {
  const fail = (problem: string, hint?: string): never => {
    throw new LxpodError('unavailable', `the card ${name} needs the host's interface ${parent}, ${problem}`, { hint });
  };
  if (!hasInterface(parent)) fail("which doesn't exist");
  if (link.type === 'bridged' && !existsSync(`/sys/class/net/${parent}/bridge`))
    fail('which is not a Linux bridge', 'A card with nictype=macvlan needs no bridge.');
  if (mtu > mtuOf(parent)) fail(`whose MTU of ${mtuOf(parent)} is below the card's ${mtu}`);
  if (link.type === 'bridged' && link.hostName && hasInterface(link.hostName))
    throw new LxpodError(
      'exists',
      `the card ${name} has host_name=${link.hostName}, and the host has such an interface already`,
    );
}

/** The interfaces of one sandbox. Its network namespace must have its name. */
export class SandboxLinks {
  readonly #spawner: Spawner;
  readonly #id: string;
  readonly #netns: string;

  constructor(spawner: Spawner, sandboxId: string) {
    this.#spawner = spawner;
    this.#id = sandboxId;
    this.#netns = basename(netnsPath(sandboxId));
  }

  /** Creates a card, and leaves it down. */
  async create(card: Card, index: number, pause: ProcessId): Promise<void> {
    const { name, mac, parent, link, mtu = mtuOf(parent), txQueueLength = 1000 } = card;
    const inPod = `name ${name} address ${mac} mtu ${mtu} txqueuelen ${txQueueLength} group ${GROUP} netns ${this.#netns}`;
    const settings = {
      // A card answers ARP only for its own addresses.
      [`ipv4/conf/${name}/arp_ignore`]: 1,
      [`ipv4/conf/${name}/arp_announce`]: 2,
      // It takes advertisements even after a nested engine has turned forwarding on.
      [`ipv6/conf/${name}/accept_ra`]: 2,
      [`ipv6/conf/${name}/ra_defrtr_metric`]: defaultRouteMetric(card, index) + 100,
    };
    try {
      if (link.type === 'bridged') await this.#createVeth(card, link, index, inPod);
      else await this.#batch('ip', [`link add link ${parent} ${inPod} type macvlan mode ${link.mode}`]);
      const writes = Object.entries(settings).map(([path, value]) => step.tryWrite(`/proc/sys/net/${path}`, value));
      await this.#spawner.runSteps([step.target(pause), step.enter('net'), ...writes]);
    } catch (cause) {
      throw wrapError('failed', `cannot create the card ${name} on ${parent}`, cause);
    }
  }

  /** Puts a bridged card back on its bridge, if that has been deleted and made again, as a network manager may do. */
  async rejoin(card: Card, index: number): Promise<void> {
    const { link, parent } = card;
    const veth = portName(this.#id, card, index);
    const isLoose = hasInterface(veth) && !existsSync(`/sys/class/net/${veth}/master`);
    if (link.type === 'bridged' && isLoose && hasInterface(parent))
      await this.#batch('ip', joinCommands(veth, parent, link));
  }

  /** Returns those of the named cards that the Pod has put in a bridge or a bond of its own. */
  async findPorts(names: readonly string[]): Promise<string[]> {
    if (names.length === 0) return [];
    const command = ['-netns', this.#netns, '-json', 'link', 'show', 'group', String(GROUP)];
    const listing = stdoutOrThrow('ip', await this.#spawner.tryProgram('ip', command));
    const links = JSON.parse(listing) as { ifname?: string; master?: string }[];
    return names.filter((name) => links.some(({ ifname, master }) => ifname === name && master));
  }

  /** The kernel would delete the cards with their namespace, but too late for a new Pod with the same MAC address. */
  async deleteAll(): Promise<void> {
    const run = this.#spawner.tryProgram;
    if (findNetns(this.#id)) await run('ip', ['-netns', this.#netns, 'link', 'delete', 'group', String(GROUP)]);
    await deleteShapers([this.#id], run);
  }

  /**
   * Reads how the CNI plugins have set up the Pod network, and makes room for the cards' routes. The addresses in
   * `ranges` keep going through the Pod network, and so do the host's own on a macvlan's parent, which it can't reach.
   */
  async preparePodLink(
    pod: Omit<Link, 'gateways'>,
    cards: readonly Card[],
    ranges: readonly string[],
  ): Promise<PodLink> {
    const ofHost = cards.flatMap(({ link, parent }) => (link.type === 'macvlan' && networkInterfaces()[parent]) || []);
    const detours = [...ranges, ...ofHost.map(({ address }) => address).filter(isUnicastAddress)];
    const [gateways, subnets]: [string[], string[]] = [[], []];
    for (const family of new Set(pod.addresses.map(familyOf))) {
      const options = this.#options(family);
      const listing = await this.#spawner.tryProgram('ip', [...options, '-json', 'route', 'show', 'dev', pod.name]);
      const routes = JSON.parse(stdoutOrThrow('ip', listing)) as { dst: string; gateway?: string }[];
      const gateway = routes.find(({ dst }) => dst === 'default')?.gateway;
      if (gateway) gateways.push(gateway);
      const hop = nextHop({ ...pod, gateways }, family);
      const added = hop ? detours.filter((each) => familyOf(each) === family) : [];
      const commands = added.map((destination) => `route replace ${destination} ${hop}`);
      if (hop && cards.some(({ defaultRoute }) => defaultRoute))
        commands.push(`route delete default dev ${pod.name}`, `route add default ${hop} metric ${POD_NETWORK_METRIC}`);
      await this.#batch('ip', commands, options);
      const existing = routes.map(({ dst }) => dst).filter((dst) => dst !== 'default' && !dst.startsWith('fe80:'));
      subnets.push(
        ...[...existing, ...added].map((each) => (each.includes('/') ? each : `${each}/${bitLength(family)}`)),
      );
    }
    return { ...pod, gateways, subnets };
  }

  /** Brings the cards up, removes the entries that are no longer wanted, and adds all that are. It is safe to repeat. */
  async configure(cards: readonly Card[], before: readonly IpEntry[], after: readonly IpEntry[]): Promise<void> {
    const raise = cards.map(({ name }) => `link set dev ${name} up`);
    await this.#batch('ip', raise, this.#options('IPv4'));
    for (const family of IP_FAMILIES) {
      const options = ['-force', ...this.#options(family)];
      const [old = [], wanted = []] = [before, after].map((all) => all.filter((each) => each.family === family));
      const stale = old.filter(({ words }) => !wanted.some((each) => each.words === words));
      const removals = stale.map(({ object, words }) => `${object} delete ${words}`);
      // The kernel has removed a route already if its address is gone.
      await this.#batch('ip', removals, options, /./);
      const additions = wanted.map(
        ({ object, words }) => `${object} ${object === 'rule' ? 'add' : 'replace'} ${words}`,
      );
      await this.#batch('ip', additions, options, /File exists|^Command failed/);
    }
  }

  async #createVeth(card: Card, port: BridgePort, index: number, inPod: string): Promise<void> {
    const { parent } = card;
    const [veth, shaper] = [portName(this.#id, card, index), hostLinkName('ifb', this.#id, index)];
    // A bridge takes the lowest MAC address and MTU of its ports, and the host's own must not change.
    const mac = deriveMac(this.#id, veth).replace(/^../, 'fe');
    await this.#batch('ip', [
      `link add name ${veth} address ${mac} mtu ${mtuOf(parent)} type veth peer ${inPod}`,
      ...joinCommands(veth, parent, port),
      ...(port.egressRate ? [`link add name ${shaper} mtu ${mtuOf(parent)} up type ifb`] : []),
    ]);
    await this.#spawner.runSteps([step.tryWrite(`/proc/sys/net/ipv6/conf/${veth}/disable_ipv6`, 1)]);
    // Both limits are on the host, where the Pod can't lift them. Only outgoing packets can be queued, hence the ifb.
    const limit = (device: string, rate: number): string =>
      `qdisc add dev ${device} root tbf rate ${rate}bit burst ${Math.max(Math.ceil(rate / 800), 16_384)} latency 50ms`;
    const redirect = `filter add dev ${veth} ingress protocol all u32 match u32 0 0 action mirred egress redirect dev ${shaper}`;
    await this.#batch('tc', [
      ...(port.ingressRate ? [limit(veth, port.ingressRate)] : []),
      ...(port.egressRate ? [limit(shaper, port.egressRate), `qdisc add dev ${veth} ingress`, redirect] : []),
    ]);
    await this.#batch('ip', [`link set dev ${veth} up`]);
  }

  #options(family: IpFamily): string[] {
    return ['-netns', this.#netns, family === 'IPv4' ? '-4' : '-6'];
  }

  /** Runs the commands in one process. Throws unless it succeeds, or every line of its errors is `harmless`. */
  async #batch(program: string, commands: readonly string[], options: string[] = [], harmless?: RegExp): Promise<void> {
    if (commands.length === 0) return;
    const input = `${commands.join('\n')}\n`;
    const result = await this.#spawner.tryProgram(program, [...options, '-batch', '-'], { input });
    const errors = result.stderr.split('\n').filter((line) => line && !harmless?.test(line));
    if (errors.length > 0 || !result.stderr) stdoutOrThrow(program, { ...result, stderr: errors[0] ?? '' });
  }
}

/** Deletes the ifb interfaces of these sandboxes, or of all. Unlike a veth, one doesn't go with its Pod's namespace. */
export async function deleteShapers(sandboxIds: readonly string[] | 'all', run: ProgramRunner): Promise<void> {
  for (const name of await listDirectory('/sys/class/net')) {
    const [, id] = /^ifbl([0-9a-f]{9})[0-9a-f]$/.exec(name) ?? [];
    if (id && (sandboxIds === 'all' || sandboxIds.some((each) => each.startsWith(id))))
      stdoutOrThrow('ip', await run('ip', ['link', 'delete', 'dev', name, 'type', 'ifb']));
  }
}

function joinCommands(veth: string, bridge: string, { isolated }: BridgePort): string[] {
  return [
    `link set dev ${veth} master ${bridge}`,
    ...(isolated ? [`link set dev ${veth} type bridge_slave isolated on`] : []),
  ];
}

/** Returns the name of a bridged card's end on the host. */
export function portName(sandboxId: string, { link }: Card, index: number): string {
  return (link.type === 'bridged' && link.hostName) || hostLinkName('veth', sandboxId, index);
}

/** Hosts' network managers leave alone an interface whose name starts with `veth`. */
function hostLinkName(kind: 'veth' | 'ifb', sandboxId: string, index: number): string {
  return `${kind}l${sandboxId.slice(0, 9)}${index.toString(16)}`;
}

function mtuOf(name: string): number {
  return Number(readSmallFile(`/sys/class/net/${name}/mtu`));
}
