// What a Pod says about its network cards, in the annotation `lxpod.io/interfaces`, and what its status says of them.
import { isIP } from 'node:net';
import { load } from 'js-yaml';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { canonicalIp, familyOf, isUnicastAddress, parseCidr, rangeContains } from '../../base/ip.ts';
import { didYouMean } from './suggest.ts';
import type { Pod } from '../types/core.ts';

export interface InterfaceSettings {
  readonly mac?: string;
  /** Fixed addresses in CIDR notation. An IPv4 address turns DHCP off, and so does an empty list. */
  readonly addresses?: readonly string[];
  /** The routers of the fixed addresses, at most one for each IP family. Users write it as `gateway`. */
  readonly gateways?: readonly string[];
  /** If false, the Pod's own connections to other networks don't leave through this card. */
  readonly defaultRoute?: boolean;
}

const KEYS = ['mac', 'addresses', 'gateway', 'defaultRoute'];
const MAX_LENGTH = 8192;
/** On a managed bridge, each address costs an instance. */
const MAX_ADDRESSES = 32;

/** Parses the annotation into each card's settings. An error's message reads on from the annotation's name. */
export function parseInterfaces(text = '{}'): Map<string, InterfaceSettings> {
  if (text.length > MAX_LENGTH) throw invalid(`may have at most ${MAX_LENGTH} characters`);
  const cards = toEntries(parseYaml(text), 'must be a map such as {eth0: {addresses: [192.168.1.5/24]}}');
  return new Map(cards.map(([name, settings]) => [name, parseSettings(name, settings)]));
}

/** Returns the address in lower case, or undefined if a network card can't have it. */
export function parseMac(text: string): string | undefined {
  const isUnicast = /^[\da-f][02468ace](:[\da-f]{2}){5}$/i.test(text) && /[^0:]/.test(text);
  return isUnicast ? text.toLowerCase() : undefined;
}

/** Returns a host's address with its prefix length in the canonical spelling, or undefined if the text is not one. */
export function parseHostCidr(text: string): string | undefined {
  const [address = '', prefix] = text.split('/');
  const range = isIP(address) && isUnicastAddress(address) ? parseCidr(text) : undefined;
  return range?.prefix === Number(prefix) && range.prefix > 0 ? `${canonicalIp(address)}/${range.prefix}` : undefined;
}

function parseYaml(text: string): unknown {
  try {
    return load(text);
  } catch (error) {
    throw invalid(`is not YAML or JSON: ${errorMessage(error).split('\n')[0]}`);
  }
}

function parseSettings(name: string, value: unknown): InterfaceSettings {
  const entries = toEntries(value, `${name} must be a map with any of ${KEYS.join(', ')}`);
  const [unknown] = entries.find(([key]) => !KEYS.includes(key)) ?? [];
  if (unknown !== undefined)
    throw invalid(`${name} has no setting "${unknown}". ${didYouMean(unknown, KEYS) ?? `It has ${KEYS.join(', ')}.`}`);
  const given = Object.fromEntries(entries);
  const parseEach = (key: string, parse: (text: string) => string | undefined, expected: string): string[] =>
    (Array.isArray(given[key]) ? given[key] : [given[key]]).map((each: unknown) => {
      const parsed = typeof each === 'string' ? parse(each) : undefined;
      if (parsed) return parsed;
      throw invalid(`${name}.${key} must be ${expected}${typeof each === 'string' ? `, not "${each}"` : ''}`);
    });
  const optional: (...args: Parameters<typeof parseEach>) => string[] | undefined = (key, ...rest) =>
    key in given ? [...new Set(parseEach(key, ...rest))] : undefined;

  const macs = optional('mac', parseMac, 'a unicast MAC address such as 02:00:00:12:34:56');
  if (macs && macs.length !== 1) throw invalid(`${name}.mac must be one address`);
  const addresses = optional('addresses', parseHostCidr, 'addresses with a prefix length, such as 192.168.1.5/24');
  if (addresses && addresses.length > MAX_ADDRESSES)
    throw invalid(`${name}.addresses may have at most ${MAX_ADDRESSES} addresses`);
  const gateways = optional('gateway', (text) => (isIP(text) ? canonicalIp(text) : undefined), 'an IP address');
  if (gateways) validateGateways(name, gateways, addresses ?? []);
  const { defaultRoute } = given;
  if (defaultRoute !== undefined && typeof defaultRoute !== 'boolean')
    throw invalid(`${name}.defaultRoute must be true or false`);
  return { mac: macs?.[0], addresses, gateways, defaultRoute };
}

function validateGateways(name: string, gateways: readonly string[], addresses: readonly string[]): void {
  if (new Set(gateways.map(familyOf)).size < gateways.length)
    throw invalid(`${name}.gateway may have one IPv4 and one IPv6 address`);
  for (const gateway of gateways) {
    const subnets = addresses
      .filter((each) => familyOf(each) === familyOf(gateway))
      .flatMap((each) => parseCidr(each) ?? []);
    // An IPv6 router is usually named by its link-local address, and a host's only address has no neighbors.
    const isReachable = subnets.some(
      (subnet) => subnet.family === 'IPv6' || subnet.prefix === 32 || rangeContains(subnet, gateway),
    );
    if (!isReachable) throw invalid(`${name}.gateway ${gateway} is not in the subnet of any of ${name}.addresses`);
  }
}

function toEntries(value: unknown, problem: string): [string, unknown][] {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) throw invalid(problem);
  return Object.entries(value);
}

function invalid(message: string): LxpodError {
  return new LxpodError('invalid', message);
}

/** The condition of a Pod that has cards. It is true while each has the addresses that it should have. */
export const INTERFACES_CONDITION = 'lxpod.io/InterfacesReady';

export interface InterfaceStatus {
  readonly name: string;
  readonly mac: string;
  /** In CIDR notation, with IPv4 first. */
  readonly addresses: readonly string[];
  /** Why it doesn't work, or lacks an address that it should have. */
  readonly problem?: string;
}

/** Returns the condition's message, such as `eth0 (02:5e:10:aa:01:07): 192.168.1.5/24`. */
export function formatInterfaces(cards: readonly InterfaceStatus[]): string {
  const format = ({ name, mac, addresses, problem }: InterfaceStatus): string =>
    `${name} (${mac}): ${[...addresses, ...(problem ? [problem] : [])].join(', ') || 'no address'}`;
  return cards.map(format).join('; ');
}

/** Returns the part of the condition's message for each card. */
export function describeInterfaces({ status }: Pod): string[] {
  return status?.conditions?.find(({ type }) => type === INTERFACES_CONDITION)?.message?.split('; ') ?? [];
}

/** Returns the addresses of a Pod's cards, without their prefix lengths. */
export function getInterfaceIps(pod: Pod): string[] {
  return describeInterfaces(pod).flatMap((card) => card.match(/(?<= )[\da-f.:]+(?=\/\d)/g) ?? []);
}
