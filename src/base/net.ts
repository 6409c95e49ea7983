import { isIPv4, isIPv6 } from 'node:net';
import { LxpodError } from './errors.ts';

export interface HostPort {
  /** Empty means every interface. */
  readonly host: string;
  /** 0 means any free port. */
  readonly port: number;
}

/** Reads `HOST:PORT`, where either may be left out and an IPv6 address stands in brackets. */
export function parseHostPort(text: string): HostPort | undefined {
  const match = /^(?:\[(.+)\]|([\w.-]*))(?::(\d{1,5}))?$/.exec(text.trim());
  const [, ipv6, name = '', port = 0] = match ?? [];
  // A bare number is a port whose colon was forgotten, and no host.
  if (!match || (ipv6 && !isIPv6(ipv6)) || /^\d+$/.test(name) || Number(port) > 65_535) return undefined;
  return { host: ipv6 ?? name, port: Number(port) };
}

/** The same, for a server that others must find: it needs a port, and is on loopback unless a host is named. */
export function parseListenAddress(text: string): HostPort | undefined {
  const address = parseHostPort(text);
  return address?.port ? { ...address, host: address.host || '127.0.0.1' } : undefined;
}

/** A block of IPv4 addresses, as numbers. */
export interface Ipv4Range {
  readonly first: number;
  readonly prefix: number;
}

/** Reads `10.0.0.0/16`. The address may be any within the block. */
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
