import { existsSync, readFileSync } from 'node:fs';

/** The socket states in /proc/net that mean "accepts traffic": TCP_LISTEN, and for UDP an unconnected socket. */
const LISTENING_STATES = { tcp: '0A', tcp6: '0A', udp: '07', udp6: '07' };
/** 127.0.0.0/8, ::1 and ::ffff:127.0.0.0/104, in the hexadecimal form of /proc/net. */
const LOOPBACK = /^(.{6}7F|0{24}01000000|0{16}FFFF0000.{6}7F)$/;

/** Returns the host's listening ports, such as `22/TCP`: those reachable from outside, or those on loopback. */
export function listeningPorts(where: 'outside' | 'loopback'): Set<string> {
  const ports = new Set<string>();
  for (const [table, listening] of Object.entries(LISTENING_STATES)) {
    const path = `/proc/net/${table}`;
    const text = existsSync(path) ? readFileSync(path, 'utf8') : '';
    for (const [, address = '', port = '', state] of text.matchAll(/^ *\d+: (\w+):(\w+) \S+ (\w+)/gm)) {
      if (state !== listening || LOOPBACK.test(address) !== (where === 'loopback')) continue;
      ports.add(`${Number.parseInt(port, 16)}/${table.slice(0, 3).toUpperCase()}`);
    }
  }
  return ports;
}
