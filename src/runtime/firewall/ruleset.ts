// nftables tables as data, and the scripts that bring the kernel from one state to another. `nft -f` runs a script as
// one transaction, so no packet meets half of a change.
import type { IpFamily } from '../../base/ip.ts';

interface Chain {
  /** Only a base chain has one. It can't change, so a chain with another hook needs another name. */
  readonly hook?: string;
  /** An anonymous verdict map must not name a chain that can go, as older kernels release it only after the transaction. */
  readonly rules: readonly string[];
}

interface SetDeclaration {
  readonly kind: 'set' | 'map';
  /** Such as `type ipv4_addr`. It can't change, so a set with another type needs another name. */
  readonly spec: string;
}

/** The chains and sets that the kernel has in a table. */
export interface TableListing {
  readonly chains: readonly string[];
  readonly sets: readonly { readonly name: string; readonly kind: string }[];
}

/** nftables' words for an IP family: the keyword of its tables and its header, its addresses' type, and its loopback. */
export const NFT_FAMILIES = {
  IPv4: { ip: 'ip', addressType: 'ipv4_addr', loopback: '127.0.0.0/8' },
  IPv6: { ip: 'ip6', addressType: 'ipv6_addr', loopback: '::1' },
} as const satisfies Record<IpFamily, object>;

/** A chain that every table has, and that no change touches. If its rule is gone, the table was flushed. */
export const CANARY = 'canary';

/**
 * A table, or a part of one. A part, such as the chains and elements of one Pod, can be compared with its earlier
 * self, so that a change costs the same however large the table is.
 */
export class Table {
  /** The family and the name, such as `ip lxpod`. */
  readonly id: string;
  readonly chains = new Map<string, Chain>();
  readonly sets = new Map<string, SetDeclaration>();
  /** By set and by key. The value is empty unless the set is a map. */
  readonly elements = new Map<string, Map<string, string>>();

  constructor(id: string) {
    this.id = id;
  }

  chain(name: string, rules: readonly string[]): void {
    this.chains.set(name, { rules });
  }

  baseChain(name: string, type: 'filter' | 'nat', hook: string, priority: number, rules: readonly string[]): void {
    this.chains.set(name, { hook: `type ${type} hook ${hook} priority ${priority};`, rules });
  }

  /** A set whose spec has the flag `dynamic` is filled by packets, and keeps its elements when its table is replaced. */
  set(name: string, spec: string): void {
    this.sets.set(name, { kind: 'set', spec });
  }

  map(name: string, spec: string): void {
    this.sets.set(name, { kind: 'map', spec });
  }

  /** Adds an element to a set or, with a value, to a map. Another part of the table may declare the set. */
  add(set: string, key: string, value = ''): void {
    this.elements.set(set, (this.elements.get(set) ?? new Map<string, string>()).set(key, value));
  }
}

/**
 * Returns the commands that turn `before` into `after`. They fail if the kernel lacks something that goes, as when
 * someone else has changed the table.
 */
export function renderChanges(before: Table, after: Table): string[] {
  const { id } = after;
  const isSame = (name: string): boolean =>
    before.chains.get(name)?.rules.join('\n') === after.chains.get(name)?.rules.join('\n');
  const staleChains = [...before.chains.keys()].filter((name) => !isSame(name));
  const freshChains = [...after.chains].filter(([name]) => !isSame(name));
  const elementsOnlyIn = (table: Table, other: Table): [string, [string, string][]][] =>
    [...table.elements]
      .map(([set, elements]): [string, [string, string][]] => [
        set,
        [...elements].filter(([key, value]) => other.elements.get(set)?.get(key) !== value),
      ])
      .filter(([, elements]) => elements.length > 0);

  // The kernel refuses to delete a chain or a set that is still in use, and to use one that doesn't exist yet.
  return [
    ...elementsOnlyIn(before, after).map(
      ([set, elements]) => `delete element ${id} ${set} { ${elements.map(([key]) => key).join(', ')} }`,
    ),
    ...staleChains.map((name) => `flush chain ${id} ${name}`),
    ...[...after.sets]
      .filter(([name]) => !before.sets.has(name))
      .map(([name, { kind, spec }]) => `add ${kind} ${id} ${name} { ${spec}; }`),
    ...freshChains
      .filter(([name]) => !before.chains.has(name))
      .map(([name, { hook }]) => `add chain ${id} ${name}${hook ? ` { ${hook} }` : ''}`),
    ...freshChains.flatMap(([name, { rules }]) => rules.map((rule) => `add rule ${id} ${name} ${rule}`)),
    ...elementsOnlyIn(after, before).map(([set, elements]) => {
      const items = elements.map(([key, value]) => (value ? `${key} : ${value}` : key));
      return `add element ${id} ${set} { ${items.join(', ')} }`;
    }),
    ...[...before.sets]
      .filter(([name]) => !after.sets.has(name))
      .map(([name, { kind }]) => `delete ${kind} ${id} ${name}`),
    ...staleChains.filter((name) => !after.chains.has(name)).map((name) => `delete chain ${id} ${name}`),
  ];
}

/**
 * Returns the commands that make the kernel's table equal `table`, whatever it holds. They empty the table rather than
 * delete it, because a packet can slip between an old hook and a new one.
 */
export function renderReplacement(table: Table, existing: TableListing): string[] {
  const { id, chains, sets } = table;
  const outdated = existing.sets.filter(({ name }) => !sets.get(name)?.spec.includes('dynamic'));
  return [
    `add table ${id}`,
    `flush table ${id}`,
    // On older kernels, deleting a verdict map doesn't release its chains within the transaction. Flushing it does.
    ...outdated.map(({ name, kind }) => `flush ${kind} ${id} ${name}`),
    ...outdated.filter(({ name }) => !sets.has(name)).map(({ name, kind }) => `delete ${kind} ${id} ${name}`),
    ...existing.chains
      .filter((name) => name !== CANARY && !chains.has(name))
      .map((name) => `delete chain ${id} ${name}`),
    `add chain ${id} ${CANARY}`,
    `add rule ${id} ${CANARY} return`,
    ...renderChanges(new Table(id), table),
  ];
}
