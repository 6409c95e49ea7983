// Chooses a Service's IP families, and allocates a cluster IP in each.
import { isDeepStrictEqual } from 'node:util';
import { clusterNetwork, findStack, type IpStack, RESERVED_SERVICE_ADDRESSES } from '../../base/cluster-network.ts';
import {
  addressAt,
  canonicalIp,
  formatCidr,
  IP_FAMILIES,
  type IpFamily,
  parseIpAddress,
  rangeContains,
  rangeSize,
} from '../../base/ip.ts';
import type { Field } from '../machinery/field.ts';
import { CLUSTER_DNS, getClusterIps, type Service, type ServiceSpec } from '../types/core.ts';
import {
  ipFamilyPolicyOf,
  isHeadlessWithoutSelector,
  validateClusterAddresses,
} from '../validation/built-in/service.ts';
import { type Entropy, pickFree } from './prepare.ts';

export interface AllocationOptions {
  readonly others: readonly Service[];
  /** For an update, the stored Service. */
  readonly old?: Service;
  readonly entropy: Entropy;
}

/** Only the start of a huge IPv6 range is drawn from. A Service may still ask for any address in it. */
const MAX_OFFSET = 2 ** 32 - 1;
const ADD_A_RANGE = 'LXPOD_POD_RANGE chooses the IP families of this host.';

/** Keeps the addresses and the policy that an update omits. A change to `SingleStack` releases the second family. */
export function keepClusterIps(spec: ServiceSpec, old: ServiceSpec): void {
  spec.clusterIP ||= old.clusterIP;
  spec.clusterIPs ??= old.clusterIPs;
  spec.ipFamilyPolicy ??= old.ipFamilyPolicy;
  const isUnchanged = (key: 'clusterIPs' | 'ipFamilies'): boolean => isDeepStrictEqual(spec[key], old[key]);
  // A client that knows only `clusterIP` leaves the list as it was.
  if (spec.clusterIP !== old.clusterIP && isUnchanged('clusterIPs')) delete spec.clusterIPs;
  for (const key of ['clusterIPs', 'ipFamilies'] as const)
    if (spec.ipFamilyPolicy === 'SingleStack' && isUnchanged(key)) spec[key] = spec[key]?.slice(0, 1);
}

/** Fills in `ipFamilyPolicy`, `ipFamilies`, `clusterIP` and `clusterIPs`, or reports why it can't. */
export function allocateClusterIps(service: Field<Service>, { others, old, entropy }: AllocationOptions): void {
  const field = service.at('spec').or({});
  const spec = field.value;
  const before = old?.spec ?? {};
  if (keepsFamilies(spec, before)) return;
  const { stacks } = clusterNetwork();
  if (spec.clusterIP) spec.clusterIPs ??= [spec.clusterIP];
  spec.ipFamilyPolicy = ipFamilyPolicyOf(spec);
  validateClusterAddresses(field);
  // A Service that is only a name needs no address, neither for itself nor for a Pod.
  const available = new Set([
    ...stacks.map(({ family }) => family),
    ...(isHeadlessWithoutSelector(spec) ? IP_FAMILIES : []),
  ]);
  if (available.size === 2) validateRelease(field, before);
  chooseFamilies(field, available);
  if (field.errors.length > 0 || spec.clusterIP === 'None' || before.clusterIP === 'None') return;

  const { namespace, name } = service.value.metadata ?? {};
  const isDns = namespace === CLUSTER_DNS.namespace && name === CLUSTER_DNS.name;
  const taken = new Set([...others.flatMap(getClusterIps), ...(isDns ? [] : stacks.map(({ dns }) => dns))]);
  const addresses = [...(spec.clusterIPs ?? [])];
  for (const [index, family] of (spec.ipFamilies ?? []).entries()) {
    const stack = stacks.find((each) => each.family === family);
    // The Service keeps an address that it has, and validation refuses a change to one.
    if (!stack || before.clusterIPs?.[index]) continue;
    const requested = addresses[index];
    const address = requested ?? pickAddress(stack, taken, entropy);
    const problem = address ? findProblem(canonicalIp(address), stack, taken) : 'range is full';
    if (!address || problem)
      return field.at('clusterIPs').invalid(`failed to allocate IP${requested ? ` ${requested}` : ''}: ${problem}`);
    addresses[index] = address;
  }
  spec.clusterIP = addresses[0];
  spec.clusterIPs = addresses;
}

/** Says what is wrong with a stored Service that has a family which has since been taken from the ranges. */
export function describeLostFamily({ spec = {} }: Service): string | undefined {
  const [primary, secondary] = isHeadlessWithoutSelector(spec) ? [] : (spec.ipFamilies ?? []);
  const lost = [primary, secondary].find((family) => family && !findStack(family));
  const remedy = lost === primary ? 'delete the Service and create it again' : 'set its ipFamilyPolicy to SingleStack';
  return lost && `nothing answers over ${lost}, as LXPOD_POD_RANGE has no such range: ${remedy}`;
}

/**
 * An update that leaves the families alone is not judged by today's ranges. So `PreferDualStack` doesn't gain a family by
 * chance, and a Service whose family the host has lost can still be edited and finalized.
 */
function keepsFamilies(spec: ServiceSpec, old: ServiceSpec): boolean {
  const keys = ['type', 'clusterIP', 'clusterIPs', 'ipFamilies', 'ipFamilyPolicy'] as const;
  const isSameKind = isHeadlessWithoutSelector(spec) === isHeadlessWithoutSelector(old);
  return (
    (isSameKind || spec.ipFamilyPolicy === 'PreferDualStack') &&
    keys.every((key) => isDeepStrictEqual(spec[key], old[key]))
  );
}

function validateRelease(field: Field<ServiceSpec>, old: ServiceSpec): void {
  const spec = field.value;
  const isShorter = (key: 'clusterIPs' | 'ipFamilies'): boolean => spec[key]?.length === 1 && old[key]?.length === 2;
  if (spec.ipFamilyPolicy !== 'SingleStack' && (isShorter('clusterIPs') || isShorter('ipFamilies')))
    field.at('ipFamilyPolicy').invalid("must be 'SingleStack' to release the secondary IP family");
}

/** The families are those that the Service names, then those of its addresses, then as many more as its policy allows. */
function chooseFamilies(field: Field<ServiceSpec>, available: ReadonlySet<IpFamily>): void {
  const spec = field.value;
  const isMissing = (family?: string): boolean => IP_FAMILIES.some((each) => each === family && !available.has(each));

  if (spec.ipFamilyPolicy === 'RequireDualStack' && available.size < 2)
    field.at('ipFamilyPolicy').invalid('this cluster is not configured for dual-stack services', ADD_A_RANGE);
  const families = new Set(spec.ipFamilies);
  for (const family of field.list('ipFamilies'))
    if (isMissing(family.value)) family.invalid('not configured on this cluster', ADD_A_RANGE);
  for (const address of field.list('clusterIPs').slice(families.size)) {
    const family = parseIpAddress(address.value)?.family;
    if (isMissing(family)) address.invalid(`${family} is not configured on this cluster`, ADD_A_RANGE);
    if (family) families.add(family);
  }
  spec.ipFamilies = [...new Set([...families, ...available])].slice(0, spec.ipFamilyPolicy === 'SingleStack' ? 1 : 2);
}

function pickAddress({ services }: IpStack, taken: ReadonlySet<string>, entropy: Entropy): string | undefined {
  const offsets = { first: RESERVED_SERVICE_ADDRESSES, last: Math.min(Number(rangeSize(services)) - 2, MAX_OFFSET) };
  const offset = pickFree(offsets, (each) => !taken.has(addressAt(services, each)), entropy);
  return offset === undefined ? undefined : addressAt(services, offset);
}

function findProblem(address: string, { family, services }: IpStack, taken: ReadonlySet<string>): string | undefined {
  const isNetwork = address === addressAt(services, 0);
  const isBroadcast = family === 'IPv4' && address === addressAt(services, rangeSize(services) - 1n);
  if (!rangeContains(services, address) || isNetwork || isBroadcast)
    return `the provided IP (${address}) is not in the valid range. The range of valid IPs is ${formatCidr(services)}`;
  return taken.has(address) ? 'provided IP is already allocated' : undefined;
}
