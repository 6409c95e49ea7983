import { isIPv4, isIPv6 } from 'node:net';
import { LxpodError } from './errors.ts';

export interface HostPort {
  /** Empty means every interface. */
  readonly host: string;
  /** 0 means any free port. */
  readonly port: number;
}

/** Parses `HOST:PORT`. Either part may be left out, and an IPv6 address must be in brackets. */
export function parseHostPort(text: string): HostPort | undefined {
  const match = /^(?:\[(.+)\]|([\w.-]*))(?::(\d{1,5}))?$/.exec(text.trim());
  const [, ipv6, name = '', port = 0] = match ?? [];
  // A bare number is probably a port without its colon, so it is not accepted as a host.
  if (!match || (ipv6 && !isIPv6(ipv6)) || /^\d+$/.test(name) || Number(port) > 65_535) return undefined;
  return { host: ipv6 ?? name, port: Number(port) };
}

/** Formats `HOST:PORT`, with brackets around an IPv6 address. */
export function joinHostPort(host: string, port: number | string): string {
  return `${isIPv6(host) ? `[${host}]` : host}:${port}`;
}

/** Like `parseHostPort`, but the port is required and the default host is loopback. */
export function parseListenAddress(text: string): HostPort | undefined {
  const address = parseHostPort(text);
  return address?.port ? { ...address, host: address.host || '127.0.0.1' } : undefined;
}

/** An IPv4 CIDR block. `first` is its network address, as a number. */
export interface Ipv4Range {
  readonly first: number;
  readonly prefix: number;
}

/** Parses CIDR notation, such as `10.0.0.0/16`. The address may be any address in the block. */
export function parseIpv4Range(text: string): Ipv4Range {
  const [, address = '', bits = ''] = /^(.*)\/(\d{1,2})$/.exec(text.trim()) ?? [];
  const prefix = Number(bits);
  if (!isIPv4(address) || prefix > 32) {
    throw new LxpodError('invalid', `${JSON.stringify(text)} is not an IPv4 range such as 10.0.0.0/16`);
  }
  const value = address.split('.').reduce((sum, part) => sum * 256 + Number(part), 0);
  return { first: value - (value % 2 ** (32 - prefix)), prefix };
}

export function formatIpv4(value: number): string {
  return [24, 16, 8, 0].map((shift) => (value >>> shift) & 255).join('.');
}

export function formatIpv4Range({ first, prefix }: Ipv4Range): string {
  return `${formatIpv4(first)}/${prefix}`;
}

export function rangesOverlap(a: Ipv4Range, b: Ipv4Range): boolean {
  const size = 2 ** (32 - Math.min(a.prefix, b.prefix));
  return Math.floor(a.first / size) === Math.floor(b.first / size);
}

export function rangeContains(range: Ipv4Range, address: string): boolean {
  return isIPv4(address) && rangesOverlap(range, parseIpv4Range(`${address}/32`));
}
