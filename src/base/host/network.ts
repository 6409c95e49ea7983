// The host's network interfaces and routes.
import { existsSync } from 'node:fs';
import { endianness } from 'node:os';
import { type IpRange, isUnicastRange } from '../ip.ts';
import { readSmallFile } from './files.ts';

export interface Route {
  readonly device: string;
  readonly range: IpRange;
}

/** RTF_LOCAL, RTF_ANYCAST and RTF_REJECT, which mark the host's own addresses and routes that lead nowhere. */
const NOT_FORWARDING = 0x8000_0000 | 0x10_0000 | 0x200;

export function hasInterface(name: string): boolean {
  return existsSync(`/sys/class/net/${name}`);
}

/** Returns the IPv4 routes of the main table, then the IPv6 routes to unicast addresses beyond one link. */
export function hostRoutes(): Route[] {
  return [...ipv4Routes(), ...ipv6Routes()];
}

function ipv4Routes(): Route[] {
  const [, ...rows] = readTable('/proc/net/route');
  return rows.map(([device = '', destination = '', , , , , , mask = '']) => ({
    device,
    range: { family: 'IPv4', bits: BigInt(parseHostOrder(destination)), prefix: Math.clz32(~parseHostOrder(mask)) },
  }));
}

function ipv6Routes(): Route[] {
  return readTable('/proc/net/ipv6_route').flatMap(
    ([destination, prefix = '', , , , , , , flags = '', device = '']) => {
      const range = { family: 'IPv6', bits: BigInt(`0x${destination}`), prefix: Number.parseInt(prefix, 16) } as const;
      const forwards = (Number.parseInt(flags, 16) & NOT_FORWARDING) === 0;
      return forwards && (range.prefix <= 1 || isUnicastRange(range)) ? [{ device, range }] : [];
    },
  );
}

/** A kernel without IPv6 has no table for it. */
function readTable(path: string): string[][] {
  const lines = (readSmallFile(path) ?? '').split('\n').filter(Boolean);
  return lines.map((line) => line.split(/\s+/));
}

function parseHostOrder(hex: string): number {
  const bytes = Buffer.from(hex, 'hex');
  return endianness() === 'LE' ? bytes.readUInt32LE() : bytes.readUInt32BE();
}
