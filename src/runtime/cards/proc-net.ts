// Reads a Pod's addresses and routes from /proc, which has them without starting a program.
import { closeSync, readSync } from 'node:fs';
import { openProcessFile, type ProcessId } from '../../base/host/process.ts';
import { formatIp } from '../../base/ip.ts';
import type { Link } from './types.ts';

/** IFA_F_TEMPORARY, IFA_F_DADFAILED, IFA_F_TENTATIVE and IFA_F_PERMANENT. */
const NOT_STABLE_SLAAC = 0x01 | 0x08 | 0x40 | 0x80;
const RTF_ADDRCONF = 0x4_0000;
const GLOBAL_SCOPE = '00';
/** A Pod can have millions of routes, and must not hold up the daemon with them. This is about a thousand. */
const MAX_TABLE_BYTES = 128 * 1024;
/** The kernel's own default for SLAAC. */
const MAX_ADDRESSES = 16;

/** Returns the addresses and routers that the kernel has taken from IPv6 routers' advertisements. */
export function readAdvertised(pause: ProcessId, name: string): Omit<Link, 'name'> {
  const rowsOf = (file: string): string[][] =>
    readTable(pause, file)
      .split('\n')
      .slice(0, -1)
      .map((line) => line.split(/ +/))
      .filter((row) => row.at(-1) === name);
  const addresses = rowsOf('if_inet6').flatMap(([address = '', , prefix = '', scope, flags = '']) =>
    scope === GLOBAL_SCOPE && !(parseHex(flags) & NOT_STABLE_SLAAC) ? [`${toIp(address)}/${parseHex(prefix)}`] : [],
  );
  const gateways = rowsOf('ipv6_route').flatMap(([, prefix, , , gateway = '', , , , flags = '']) =>
    prefix === '00' && parseHex(flags) & RTF_ADDRCONF ? [toIp(gateway)] : [],
  );
  return { addresses: addresses.sort().slice(0, MAX_ADDRESSES), gateways: gateways.sort() };
}

/** Whether no IPv4 route of the main table leads through the interface, as when it is down or has no address. */
export function lacksRoutes(pause: ProcessId, name: string): boolean {
  const table = readTable(pause, 'route');
  return table.length < MAX_TABLE_BYTES && !table.includes(`\n${name}\t`);
}

function readTable(pause: ProcessId, file: string): string {
  const fd = openProcessFile(pause, `net/${file}`);
  if (fd === undefined) return '';
  try {
    const buffer = Buffer.allocUnsafe(MAX_TABLE_BYTES);
    let length = 0;
    for (let count = 1; count > 0; length += count) count = readSync(fd, buffer, length, buffer.length - length, null);
    return buffer.toString('latin1', 0, length);
  } finally {
    closeSync(fd);
  }
}

const parseHex = (digits: string): number => Number.parseInt(digits, 16);
const toIp = (digits: string): string => formatIp({ family: 'IPv6', bits: BigInt(`0x${digits}`) });
