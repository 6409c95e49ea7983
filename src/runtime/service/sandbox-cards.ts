// Gives a sandbox its cards, keeps their addresses and routes in step with their leases, and takes them off again.
import { isIP } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import { waitUntil } from '../../base/concurrency.ts';
import { LxpodError } from '../../base/errors.ts';
import { hasInterface } from '../../base/host/network.ts';
import { isAlive, type ProcessId, readProcessFile } from '../../base/host/process.ts';
import { cidr, familyOf, isUnicastAddress, rangeContains } from '../../base/ip.ts';
import type { InterfaceStatus } from '../../kube/machinery/interfaces.ts';
import { readLease, startDhcpClient } from '../cards/dhcp.ts';
import { releaseAddresses, releaseLostAddresses } from '../cards/engine-networks.ts';
import { deleteFilters, hasFilter, writeFilters } from '../cards/filter.ts';
import { SandboxLinks } from '../cards/links.ts';
import { podInterfaceName, withoutPrefix } from '../cards/plan.ts';
import { lacksRoutes, readAdvertised } from '../cards/proc-net.ts';
import { type CardLink, planEntries } from '../cards/routes.ts';
import type { Card, CardPlan, CardState } from '../cards/types.ts';
import { pauseCgroup } from '../cgroups/paths.ts';
import { step } from '../shim/steps.ts';
import type { SandboxRecord } from '../store/records.ts';
import type { Context } from './context.ts';
import { INFRA_OOM_SCORE_ADJ } from './pause.ts';
import { claimCards } from './sandbox-card-claims.ts';

/** On one machine, a Pod then starts without its lease, as a machine does. Its status and an Event say so. */
const LOCAL_LEASE_TIMEOUT_MS = 10_000;
/** Under kubelet, only a failed sandbox gives an Event. This outlasts the 30 s that a bridge with STP blocks a port. */
const CLUSTER_LEASE_TIMEOUT_MS = 45_000;

/** Call it once the Pod network is attached. If this fails, the caller must detach. */
export async function attachCards(
  context: Context,
  id: string,
  plans: readonly CardPlan[],
  pause: ProcessId,
): Promise<void> {
  const sandbox = context.sandboxes.get(id);
  const cards = await claimCards(context, sandbox, plans);
  const links = new SandboxLinks(context.spawner, id);
  for (const [index, card] of cards.entries()) await links.create(card, index, pause);
  await writeFilters(id, cards, context.spawner.tryProgram);
  const { serviceRanges } = context.network;
  const pod = { name: podInterfaceName(cards), addresses: sandbox.attached?.ips ?? [] };
  const podLink = await links.preparePodLink(pod, cards, serviceRanges ?? []);
  context.sandboxes.updateInMemory(id, { cardState: { podLink, clients: {}, entries: [], statuses: [] } });
  await syncCards(context, id, { force: true });

  const findWaiting = (): Card | undefined =>
    cards.find(({ dhcp, name }) => dhcp && !readLease(context.sandboxes.directoryOf(id), name));
  await waitUntil(() => !findWaiting(), serviceRanges ? LOCAL_LEASE_TIMEOUT_MS : CLUSTER_LEASE_TIMEOUT_MS);
  const waiting = findWaiting();
  if (waiting && !serviceRanges)
    throw new LxpodError('timeout', `the card ${waiting.name} has no address: ${noLease(waiting)}`);
  await syncCards(context, id);
}

export async function detachCards(context: Context, { id, cards }: SandboxRecord): Promise<void> {
  if (!cards) return;
  await new SandboxLinks(context.spawner, id).deleteAll();
  if (cards.some(hasFilter)) await deleteFilters([id]);
  await releaseAddresses(context.engine, id, cards);
}

export async function detachLostCards(context: Context, id: string): Promise<void> {
  await new SandboxLinks(context.spawner, id).deleteAll();
  await deleteFilters([id]);
  await releaseLostAddresses(context.engine, id);
}

/**
 * Configures the cards as their leases and routers say, and starts the DHCP clients that are missing. Unless `force` is
 * set, it leaves the cards alone while those are unchanged, and the Pod hasn't downed or flushed one. Returns
 * whether anything has changed.
 */
export async function syncCards(context: Context, id: string, { force = false } = {}): Promise<boolean> {
  const { cards: all = [], cardState: before, holder: pause, config } = context.sandboxes.get(id);
  if (!before || !isAlive(pause)) return false;
  const directory = context.sandboxes.directoryOf(id);
  const devices = readProcessFile(pause.pid, 'net/dev') ?? '';
  const cards = all.filter(({ name }) => devices.split('\n').some((line) => line.trim().startsWith(`${name}:`)));
  // A cluster's network may route any range, even one that contains the LAN.
  const podRanges = context.network.serviceRanges ? before.podLink.subnets : [];
  const observed = all.map((card) =>
    cards.includes(card) ? observeCard(card, { directory, pause, podRanges }) : missingCard(card),
  );
  const resolvers = config.dns?.servers.filter((server) => isIP(server) && isUnicastAddress(server)) ?? [];
  const links = new SandboxLinks(context.spawner, id);
  const bare = observed.flatMap(({ link }) => (isBare(link, pause) ? [link.name] : []));
  const ports = !force && isDeepStrictEqual(bare, before.ports) ? bare : await links.findPorts(bare);
  const routed = observed.map(({ link }) => (ports.includes(link.name) ? withoutAddresses(link) : link));
  const entries = planEntries(before.podLink, routed, resolvers);
  for (const [index, card] of all.entries()) await links.rejoin(card, index);
  if (force || bare.length > ports.length || !isDeepStrictEqual(entries, before.entries))
    await links.configure(cards, before.entries, entries);

  const clients = { ...before.clients };
  for (const { name, dhcp } of cards)
    if (dhcp && !isAlive(clients[name])) clients[name] = await startClient(context, id, name, pause);
  const after: CardState = { ...before, clients, entries, ports, statuses: observed.map(({ status }) => status) };
  if (isDeepStrictEqual(after, before)) return false;
  // A full disk must not keep a Pod from its address.
  context.sandboxes.updateInMemory(id, { cardState: after });
  await context.sandboxes.update(id, {}).catch(context.onWarning);
  return true;
}

function startClient(context: Context, id: string, card: string, pause: ProcessId): Promise<ProcessId | undefined> {
  const { cgroup, config } = context.sandboxes.get(id);
  return startDhcpClient(context.spawner, {
    directory: context.sandboxes.directoryOf(id),
    card,
    hostname: (config.hostname || config.name).replace(/\..*/, ''),
    enter: [
      step.tryWrite('/proc/self/oom_score_adj', INFRA_OOM_SCORE_ADJ),
      step.target(pause),
      step.enter('net'),
      step.cgroups(context.cgroups.joinPaths(pauseCgroup(cgroup))),
    ],
  });
}

/** Whether the card lacks the routes that its IPv4 addresses give it. */
function isBare({ name, addresses }: CardLink, pause: ProcessId): boolean {
  return addresses.some((each) => familyOf(each) === 'IPv4' && !each.endsWith('/32')) && lacksRoutes(pause, name);
}

interface CardSources {
  readonly directory: string;
  readonly pause: ProcessId;
  /** A lease in one of these is not used. It would let whoever answers DHCP draw the traffic of Services to the LAN. */
  readonly podRanges: readonly string[];
}

type ObservedCard = { readonly link: CardLink; readonly status: InterfaceStatus };

function observeCard(card: Card, { directory, pause, podRanges }: CardSources): ObservedCard {
  const { name, mac, parent, defaultRoute } = card;
  const offered = card.dhcp ? readLease(directory, name) : undefined;
  const clash = offered && podRanges.find((range) => rangeContains(cidr(range), withoutPrefix(offered.address)));
  const lease = clash ? undefined : offered;
  const addresses = [...(lease ? [lease.address] : []), ...card.addresses];
  const gateways = [...(lease?.gateway ? [lease.gateway] : []), ...card.gateways];
  const advertised = readAdvertised(pause, name);
  const problem = !hasInterface(parent)
    ? `the host's interface ${parent} is gone`
    : clash
      ? `its lease of ${withoutPrefix(offered.address)} is not used, as the Pod network has that address`
      : card.dhcp && !lease && noLease(card);
  return {
    link: { name, addresses, gateways, advertised, defaultRoute },
    status: { name, mac, addresses: [...addresses, ...advertised.addresses], ...(problem && { problem }) },
  };
}

function withoutAddresses({ name, defaultRoute }: Pick<CardLink, 'name' | 'defaultRoute'>): CardLink {
  const none = { addresses: [], gateways: [] };
  return { name, ...none, advertised: none, defaultRoute };
}

function missingCard(card: Card): ObservedCard {
  const { name, mac, parent } = card;
  return {
    link: withoutAddresses(card),
    status: { name, mac, addresses: [], problem: `it was deleted or renamed in the Pod, or went with ${parent}` },
  };
}

function noLease({ parent }: Card): string {
  return `no DHCP server on ${parent} has given it a lease`;
}
