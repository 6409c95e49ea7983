// Puts the rules for one bridge together into its tables: one in the bridge family, and one for each IP family.
import { hash } from 'node:crypto';
import { DEFAULT_BRIDGE } from '../../base/cluster-network.ts';
import { familyOf, type IpFamily } from '../../base/ip.ts';
import { VERSION } from '../../base/version.ts';
import { DIRECTIONS } from '../../kube/machinery/network-policy.ts';
import { addBridgeRules, addPortRules } from './bridge-rules.ts';
import { addEndpointNat, addNatRules } from './nat-rules.ts';
import { addPodPolicies, addPolicyHooks, type PolicyRules } from './policy-rules.ts';
import { NFT_FAMILIES, renderChanges, Table } from './ruleset.ts';
import type { Endpoint } from './types.ts';

export interface TableOptions {
  readonly bridge: string;
  readonly bridgeMac: string;
  readonly families: readonly IpFamily[];
}

/** The policies, and some or all of the endpoints. */
export interface FirewallState {
  readonly rules: PolicyRules;
  readonly endpoints: readonly Endpoint[];
}

export function podTableId(bridge: string, family: IpFamily | 'bridge'): string {
  const name = bridge === DEFAULT_BRIDGE ? 'lxpod-pods' : `lxpod-pods-${bridge}`;
  return `${family === 'bridge' ? family : NFT_FAMILIES[family].ip} ${name}`;
}

/** Returns the whole tables for a state that has all endpoints. The bridge family's comes first. */
export function renderTables(state: FirewallState, options: TableOptions): [Table, ...Table[]] {
  const { bridgeTable, ipTables } = renderParts(state, options, { withPolicies: true });
  addBridgeRules(bridgeTable, options.bridgeMac);
  for (const [family, table] of ipTables) {
    addNatRules(table, family, options.bridge);
    addPolicyHooks(table, family, options.bridge);
  }
  for (const table of [bridgeTable, ...ipTables.values()]) table.map('revision', 'type mark : mark');
  return [bridgeTable, ...ipTables.values()];
}

/**
 * Returns the commands that take the tables from one state to the next. The states need only the endpoints that change,
 * unless their policies differ. The commands fail if the tables were written for other policies than `before` has, or
 * still have the rules of another Pod for a new Pod's address.
 */
export function renderUpdate(before: FirewallState, after: FirewallState, options: TableOptions): string[] {
  const withPolicies = before.rules !== after.rules;
  const [old, next] = [renderParts(before, options, { withPolicies }), renderParts(after, options, { withPolicies })];
  const pairs = [...next.ipTables].map(([family, table]) => [old.ipTables.get(family) ?? table, table] as const);
  return [[old.bridgeTable, next.bridgeTable] as const, ...pairs].flatMap(([from, to]) => {
    const newIps = [...(to.elements.get('pods')?.keys() ?? [])].filter((ip) => !from.elements.get('pods')?.has(ip));
    return [
      // Adding an element that a map already has changes nothing, but fails if its value is another.
      `add element ${to.id} revision { 0 : ${revisionOf(before, options)} }`,
      ...newIps.map((ip) => `create element ${to.id} pods { ${ip} }`),
      ...renderChanges(from, to),
    ];
  });
}

function renderParts(
  state: FirewallState,
  options: TableOptions,
  { withPolicies }: { withPolicies: boolean },
): { bridgeTable: Table; ipTables: Map<IpFamily, Table> } {
  const bridgeTable = new Table(podTableId(options.bridge, 'bridge'));
  const ipTables = new Map(options.families.map((family) => [family, new Table(podTableId(options.bridge, family))]));
  for (const table of [bridgeTable, ...ipTables.values()]) table.add('revision', '0', revisionOf(state, options));
  if (withPolicies) for (const [family, table] of ipTables) state.rules.addTo(table, family);
  for (const endpoint of state.endpoints) {
    const selection = state.rules.select(endpoint);
    const isolated = DIRECTIONS.filter((direction) => selection.isolatedBy[direction].length > 0);
    addPortRules(bridgeTable, endpoint, isolated);
    for (const [family, table] of ipTables) {
      for (const ip of endpoint.ips.filter((each) => familyOf(each) === family)) {
        addEndpointNat(table, family, ip, endpoint);
        addPodPolicies(table, family, ip, selection);
      }
    }
  }
  return { bridgeTable, ipTables };
}

/** A number for everything that the tables depend on, except their endpoints. */
function revisionOf({ rules }: FirewallState, { bridgeMac }: TableOptions): string {
  return `0x${hash('sha256', `${VERSION} ${bridgeMac} ${rules.policySet.revision}`).slice(0, 8)}`;
}
