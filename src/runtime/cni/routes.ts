import { readFile } from 'node:fs/promises';
import { endianness } from 'node:os';
import { ignoring } from '../../base/errors.ts';
import type { Ipv4Range } from '../../base/net.ts';

export interface Route {
  readonly device: string;
  readonly range: Ipv4Range;
}

const ETHERNET_MTU = 1500;

/** Reads the host's main IPv4 routing table. */
export async function hostRoutes(): Promise<Route[]> {
  const rows = (await readFile('/proc/net/route', 'utf8')).trim().split('\n').slice(1);
  return rows.map((row) => {
    const [device = '', destination = '', , , , , , mask = ''] = row.split('\t');
    return { device, range: { first: parseHexAddress(destination), prefix: Math.clz32(~parseHexAddress(mask)) } };
  });
}

/** Returns the default route's MTU, at most 1500. Clouds and VPNs often have a smaller one, and drop larger packets. */
export async function outboundMtu(): Promise<number> {
  const route = (await hostRoutes()).find(({ range }) => range.prefix === 0);
  const text = route && (await readFile(`/sys/class/net/${route.device}/mtu`, 'utf8').catch(ignoring('ENOENT')));
  return Math.min(Number(text) || ETHERNET_MTU, ETHERNET_MTU);
}

function parseHexAddress(hex: string): number {
  const bytes = Buffer.from(hex, 'hex');
  return endianness() === 'LE' ? bytes.readUInt32LE() : bytes.readUInt32BE();
}
