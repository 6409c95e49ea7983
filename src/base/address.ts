import { isIPv6 } from 'node:net';
import type { StreamAddress } from '../node/cri/stream-server.ts';

/** Reads `HOST:PORT`, where either may be left out and an IPv6 address stands in brackets. */
export function parseHostPort(text: string): StreamAddress | undefined {
  const match = /^(?:\[(.+)\]|([\w.-]*))(?::(\d{1,5}))?$/.exec(text.trim());
  const [, ipv6, name = '', port = 0] = match ?? [];
  // A bare number is a port whose colon was forgotten, and no host.
  if (!match || (ipv6 && !isIPv6(ipv6)) || /^\d+$/.test(name) || Number(port) > 65_535) return undefined;
  return { host: ipv6 ?? name, port: Number(port) };
}

/** The same, for a server that others must find: it needs a port, and is on loopback unless a host is named. */
export function parseListenAddress(text: string): StreamAddress | undefined {
  const address = parseHostPort(text);
  return address?.port ? { ...address, host: address.host || '127.0.0.1' } : undefined;
}
