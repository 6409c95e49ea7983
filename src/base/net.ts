import { isIPv6 } from 'node:net';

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
