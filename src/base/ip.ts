// IPv4 and IPv6 addresses and ranges, as numbers.
import { isIPv4, isIPv6 } from 'node:net';

export const IP_FAMILIES = ['IPv4', 'IPv6'] as const;
export type IpFamily = (typeof IP_FAMILIES)[number];

export interface IpAddress {
  readonly family: IpFamily;
  readonly bits: bigint;
}

/** A CIDR block. `bits` is its first address. */
export interface IpRange extends IpAddress {
  readonly prefix: number;
}

const IPV4_MAPPED = 0xffffn << 32n;

export const bitLength = (family: IpFamily): number => (family === 'IPv4' ? 32 : 128);

/** Returns the family of a valid address or range in its usual spelling. */
export const familyOf = (text: string): IpFamily => (text.includes(':') ? 'IPv6' : 'IPv4');

/** Parses an address as the API server does: leading zeros are decimal, and an IPv4-mapped address is IPv4. */
export function parseIpAddress(text: string): IpAddress | undefined {
  if (/^\d+\.\d+\.\d+\.\d+$/.test(text)) {
    const bytes = text.split('.').map(Number);
    if (bytes.some((byte) => byte > 255)) return undefined;
    return { family: 'IPv4', bits: bytes.reduce((bits, byte) => (bits << 8n) | BigInt(byte), 0n) };
  }
  if (!isIPv6(text) || text.includes('%')) return undefined;
  const [head = [], tail = []] = shortenIpv6(text)
    .split('::')
    .map((half) => half.split(':').filter(Boolean));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill('0'), ...tail];
  return unmap(BigInt(`0x${groups.map((group) => group.padStart(4, '0')).join('')}`));
}

/** Parses CIDR notation, such as `10.0.0.0/16`. The address may be any address in the block. */
export function parseCidr(text: string): IpRange | undefined {
  const [, start = '', length] = /^([^/]+)\/(\d+)$/.exec(text) ?? [];
  const address = parseIpAddress(start);
  const hostBits = bitLength(familyOf(start)) - Number(length);
  if (!address || hostBits < 0) return undefined;
  const mask = -1n << BigInt(hostBits);
  const { family, bits } =
    address.family === familyOf(start)
      ? { ...address, bits: address.bits & mask }
      : unmap((IPV4_MAPPED | address.bits) & mask);
  return { family, bits, prefix: bitLength(family) - hostBits };
}

/** Parses a range that is known to be valid, such as a literal. */
export function cidr(text: string): IpRange {
  const range = parseCidr(text);
  if (!range) throw new TypeError(`${text} is not a range`);
  return range;
}

/** Returns the canonical spelling, which for IPv6 is that of RFC 5952. */
export function formatIp({ family, bits }: IpAddress): string {
  if (family === 'IPv4') return [24n, 16n, 8n, 0n].map((shift) => (bits >> shift) & 255n).join('.');
  const digits = bits.toString(16).padStart(32, '0');
  return shortenIpv6(digits.replace(/(.{4})(?=.)/g, '$1:'));
}

/** Returns an address in its canonical spelling, in which equal addresses are equal strings. Other text is unchanged. */
export function canonicalIp(text: string): string {
  // The usual case needs no arithmetic. `isIPv4` accepts only the canonical spelling.
  if (isIPv4(text)) return text;
  const address = parseIpAddress(text);
  return address ? formatIp(address) : text;
}

export function formatCidr(range: IpRange): string {
  return `${formatIp(range)}/${range.prefix}`;
}

/** The number of addresses in the range. */
export function rangeSize({ family, prefix }: IpRange): bigint {
  return 1n << BigInt(bitLength(family) - prefix);
}

/** Returns the address that lies `offset` after the range's first. */
export function addressAt({ family, bits }: IpRange, offset: number | bigint): string {
  return formatIp({ family, bits: bits + BigInt(offset) });
}

export function rangesOverlap(a: IpRange, b: IpRange): boolean {
  return a.family === b.family && a.bits < b.bits + rangeSize(b) && b.bits < a.bits + rangeSize(a);
}

/** False if the text is not an address. */
export function rangeContains(range: IpRange, text: string): boolean {
  const address = parseIpAddress(text);
  return address?.family === range.family && address.bits >= range.bits && address.bits < range.bits + rangeSize(range);
}

/** Unspecified, loopback, link-local, multicast and broadcast addresses, which no router forwards. */
const UNROUTED_RANGES = [
  '0.0.0.0/8',
  '127.0.0.0/8',
  '169.254.0.0/16',
  '224.0.0.0/4',
  '255.255.255.255/32',
  '::/64',
  'fe80::/10',
  'ff00::/8',
].map(cidr);

export function isUnicastRange(range: IpRange): boolean {
  return !UNROUTED_RANGES.some((each) => rangesOverlap(range, each));
}

/** Whether the text is an address that Go calls global unicast, which includes the private ranges. */
export function isUnicastAddress(text: string): boolean {
  const address = parseIpAddress(text);
  return address !== undefined && isUnicastRange({ ...address, prefix: bitLength(address.family) });
}

function shortenIpv6(text: string): string {
  return new URL(`http://[${text}]`).hostname.slice(1, -1);
}

function unmap(bits: bigint): IpAddress {
  return bits >> 32n === 0xffffn ? { family: 'IPv4', bits: bits - IPV4_MAPPED } : { family: 'IPv6', bits };
}
