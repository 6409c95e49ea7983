// What cards need from the engine: its networks, the addresses that its instances have, and reservations.
//
// The engine's dnsmasq leases any address that it doesn't know to be taken, without even a ping. The only way to tell
// it without changing the bridge is an instance with a fixed address. So a reservation is an empty instance that never
// starts.
import { ignoring, LxpodError } from '../../base/errors.ts';
import { canonicalIp, familyOf } from '../../base/ip.ts';
import { listLocalInstances, onThisMember, STAY_ON_MEMBER } from '../engine/cluster.ts';
import { DEFAULT_PROJECT } from '../engine/discover.ts';
import type { Engine } from '../engine/engine.ts';
import { instanceUrl, type Settings } from '../engine/instance-api.ts';
import { Instances } from '../engine/instances.ts';
import { listProjects } from '../engine/project.ts';
import { deriveMac } from './mac.ts';
import type { EngineNetwork, Nic } from './plan.ts';
import type { Card } from './types.ts';

export const RESERVATION_NAME = /^(lxe-ip-[0-9a-f]{16}|lxpod-ip-[0-9a-f]{16}-\d+)$/;

export interface Lease {
  readonly address: string;
  readonly hwaddr: string;
  readonly hostname: string;
  readonly type: string;
}

/** Returns the managed networks that these devices name. */
export async function findNetworks(engine: Engine, nics: readonly Nic[]): Promise<EngineNetwork[]> {
  const names = new Set(nics.flatMap(({ settings }) => settings.network ?? settings.parent ?? []));
  const find = async (name: string): Promise<EngineNetwork[]> => {
    const network = await engine.find<EngineNetwork & { managed: boolean }>(
      await onThisMember(engine, networkUrl(name)),
    );
    return network?.managed ? [network] : [];
  };
  return (await Promise.all([...names].map(find))).flat();
}

/** The engine lists only one project's leases at a time. A project with networks of its own doesn't see the bridge. */
export async function listLeases(engine: Engine, bridge: string): Promise<Lease[]> {
  const ofProject = (project: string): Promise<Lease[] | null | undefined> =>
    engine.inProject(project).find(`${networkUrl(bridge)}/leases`);
  return (await Promise.all((await listProjects(engine)).map(ofProject))).flatMap((leases) => leases ?? []);
}

/** Returns the name of the instance that is running with each MAC address. */
export async function listRunningMacs(engine: Engine): Promise<Map<string, string>> {
  const ofProjects = (await listProjects(engine)).map((project) => listLocalInstances(engine.inProject(project)));
  const running = (await Promise.all(ofProjects)).flat().filter(({ status }) => status !== 'Stopped');
  const macs = running.flatMap(({ name, config, expanded_devices: devices }) =>
    Object.entries(devices).flatMap(([device, { type, hwaddr = config[`volatile.${device}.hwaddr`] }]) =>
      type === 'nic' && hwaddr ? [[hwaddr.toLowerCase(), name] as const] : [],
    ),
  );
  return new Map(macs);
}

/** Creates the instance that keeps the address of the device `nic`. */
export async function createReservation(
  engine: Engine,
  name: string,
  description: string,
  nic: Settings,
): Promise<void> {
  const root = { type: 'disk', path: '/', pool: await new Instances(engine).poolForUnusedRoot() };
  const body = {
    name,
    description,
    source: { type: 'none' },
    profiles: [],
    config: { 'boot.autostart': 'false', ...STAY_ON_MEMBER },
    devices: { root, eth0: { type: 'nic', ...nic } },
  };
  await engine.callAndWait('POST', await onThisMember(engine, '/1.0/instances'), { body });
}

export async function deleteReservation(engine: Engine, name: string): Promise<void> {
  await engine.callAndWait('DELETE', instanceUrl(name)).catch(ignoring('not-found'));
}

interface Holder {
  readonly sandboxId: string;
  /** The Pod's namespace and name. */
  readonly pod: string;
}

/**
 * Reserves the cards' fixed addresses, and throws if an instance has one. It is safe to repeat. A stopped instance with
 * the card's MAC address is the Pod's original, whose reservation serves for as long as it exists.
 */
export async function reserveAddresses(
  engine: Engine,
  { sandboxId, pod }: Holder,
  cards: readonly Card[],
): Promise<void> {
  const shared = engine.inProject(DEFAULT_PROJECT);
  for (const [index, { card, ip }] of listReserved(cards).entries()) {
    // The engine refuses a second device with the original's MAC address.
    const hwaddr = deriveMac(sandboxId, index);
    const leases = (await listLeases(shared, card.parent)).filter(({ address }) => canonicalIp(address) === ip);
    const other = leases.find((lease) => ![hwaddr, card.mac].includes(lease.hwaddr.toLowerCase()));
    if (other)
      throw new LxpodError(
        'exists',
        `the card ${card.name} can't have ${ip}, as the instance ${other.hostname} has it`,
      );
    if (leases.some(({ type }) => type === 'static')) continue;
    const nic = { network: card.parent, hwaddr, [`${familyOf(ip).toLowerCase()}.address`]: ip };
    await createReservation(shared, reservationName(sandboxId, index), `Keeps ${ip} for the Pod ${pod}`, nic);
  }
}

export async function releaseAddresses(engine: Engine, sandboxId: string, cards: readonly Card[]): Promise<void> {
  for (const index of listReserved(cards).keys())
    await deleteReservation(engine.inProject(DEFAULT_PROJECT), reservationName(sandboxId, index));
}

/** Like `releaseAddresses`, for a sandbox whose record is lost. */
export async function releaseLostAddresses(engine: Engine, sandboxId: string): Promise<void> {
  const shared = engine.inProject(DEFAULT_PROJECT);
  for (const { name } of await listLocalInstances(shared))
    if (name.startsWith(reservationName(sandboxId, ''))) await deleteReservation(shared, name);
}

function listReserved(cards: readonly Card[]): { card: Card; ip: string }[] {
  return cards.flatMap((card) => card.reserved.map((ip) => ({ card, ip })));
}

function reservationName(sandboxId: string, index: number | ''): string {
  return `lxpod-ip-${sandboxId.slice(0, 16)}-${index}`;
}

function networkUrl(name: string): string {
  return `/1.0/networks/${encodeURIComponent(name)}`;
}
