// Decides which cards a sandbox gets, and keeps two Pods, or a Pod and an instance, from having the same address.
import { join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { bootId } from '../../base/host/process.ts';
import { withLock } from '../../base/state/lock.ts';
import { INTERFACES_ANNOTATION } from '../../kube/types/lxpod.ts';
import { findDhcpClient } from '../cards/dhcp.ts';
import { findNetworks, listRunningMacs, reserveAddresses } from '../cards/engine-networks.ts';
import { checkHostLinks } from '../cards/links.ts';
import { chooseMac, hostMacSeed } from '../cards/mac.ts';
import { listNics, planCards, withoutPrefix } from '../cards/plan.ts';
import type { Card, CardPlan } from '../cards/types.ts';
import type { SandboxConfig } from '../config.ts';
import type { SandboxRecord } from '../store/records.ts';
import { listScopes, scopeStores } from '../store/scopes.ts';
import type { Context } from './context.ts';

/** The addresses that a card has, and whose it is. */
interface Claim extends Pick<Card, 'parent' | 'mac' | 'addresses'> {
  readonly owner: string;
}

/** Returns the cards of the Pod's profiles, or throws if it can't have them. The profiles of every Pod give none. */
export async function planSandboxCards(
  context: Context,
  config: SandboxConfig,
  profileNames: readonly string[],
): Promise<CardPlan[]> {
  const requested = profileNames.filter((name) => !context.profiles?.includes(name));
  const read = requested.map(async (name) => ({ ...(await context.instances.profile(name)), name }));
  const nics = listNics(await Promise.all(read));
  const annotation = config.annotations?.[INTERFACES_ANNOTATION];
  const [first] = nics;
  if (!first && annotation === undefined) return [];
  if (first && config.hostNetwork)
    throw new LxpodError(
      'invalid',
      `with hostNetwork, a Pod can't have the card ${first.device} of the profile ${first.profile}`,
    );

  const networks = await findNetworks(context.engine, nics);
  const cards = planCards(nics, { annotation, networks, knowsCluster: context.network.serviceRanges !== undefined });
  cards.forEach(checkHostLinks);
  if (cards.some(({ dhcp }) => dhcp)) await findDhcpClient(context.spawner);
  return cards;
}

/** Gives each card its MAC address, and stores the cards in the record. Throws `exists` if an address is in use. */
export async function claimCards(
  context: Context,
  sandbox: SandboxRecord,
  plans: readonly CardPlan[],
): Promise<Card[]> {
  const { id, config } = sandbox;
  const instances = plans.some(({ mac }) => mac) ? await listRunningMacs(context.engine) : undefined;
  return withLock(join(context.paths.run, 'cards.lock'), {}, async () => {
    const seed = config.macSeed ?? (await hostMacSeed(context.paths));
    const claims = await listClaims(context);
    const isTaken = (mac: string): boolean => claims.some((claim) => claim.mac === mac);
    const cards = plans.map((plan) => {
      const card = { ...plan, mac: plan.mac ?? chooseMac(seed, config, plan.device, isTaken) };
      const instance = instances?.get(card.mac);
      if (instance) throw inUse(card, `the MAC address ${card.mac}`, `the running instance ${instance}`);
      for (const claim of claims) checkNoConflict(card, claim);
      claims.push({ ...card, owner: `its card ${card.name}` });
      return card;
    });
    await context.sandboxes.update(id, { cards });
    await reserveAddresses(context.engine, { sandboxId: id, pod: podName(sandbox) }, cards);
    return cards;
  });
}

export function podName({ config }: SandboxRecord): string {
  return `${config.namespace}/${config.name}`;
}

/** Returns what the sandboxes of every scope have. */
async function listClaims(context: Context): Promise<Claim[]> {
  const sandboxes = context.sandboxes.list();
  for (const scope of await listScopes(context.paths)) {
    if (scope === context.scope) continue;
    const store = scopeStores(context.paths, scope).sandboxes;
    await store.load();
    sandboxes.push(...store.list());
  }
  return sandboxes
    .filter((sandbox) => sandbox.state !== 'stopped' && sandbox.bootId === bootId())
    .flatMap((sandbox) =>
      (sandbox.cards ?? []).map(({ parent, mac, addresses }, index) => ({
        parent,
        mac,
        addresses: [...addresses, ...(sandbox.cardState?.statuses[index]?.addresses ?? [])],
        owner: `the Pod ${podName(sandbox)}`,
      })),
    );
}

/** Two parents may lead to separate networks, which can use the same IP addresses. A MAC address is unique on all. */
function checkNoConflict(card: Card, claim: Claim): void {
  if (card.mac === claim.mac) throw inUse(card, `the MAC address ${card.mac}`, claim.owner);
  const taken = claim.parent === card.parent ? claim.addresses.map(withoutPrefix) : [];
  const shared = card.addresses.map(withoutPrefix).find((ip) => taken.includes(ip));
  if (shared) throw inUse(card, shared, claim.owner);
}

function inUse({ name }: Card, address: string, owner: string): LxpodError {
  return new LxpodError('exists', `the card ${name} can't have ${address}, as ${owner} has it`);
}
