// Reads what the kernel has configured from IPv6 routers' advertisements. /proc has it without starting a program.
import { readProcessFile } from '../../base/host/process.ts';
import { formatIp } from '../../base/ip.ts';
import type { Link } from './types.ts';

/** IFA_F_TEMPORARY, IFA_F_DADFAILED, IFA_F_TENTATIVE and IFA_F_PERMANENT. */
const NOT_STABLE_SLAAC = 0x01 | 0x08 | 0x40 | 0x80;
const RTF_ADDRCONF = 0x4_0000;
const GLOBAL_SCOPE = '00';

/** Returns the addresses and routers of an interface in the network namespace of the process `pid`. */
export function readAdvertised(pid: number, name: string): Omit<Link, 'name'> {
  const rowsOf = (file: string): string[][] =>
    (readProcessFile(pid, `net/${file}`) ?? '')
      .split('\n')
      .map((line) => line.split(/ +/))
      .filter((row) => row.at(-1) === name);
  const addresses = rowsOf('if_inet6').flatMap(([address = '', , prefix = '', scope, flags = '']) =>
    scope === GLOBAL_SCOPE && !(parseHex(flags) & NOT_STABLE_SLAAC) ? [`${toIp(address)}/${parseHex(prefix)}`] : [],
  );
  const gateways = rowsOf('ipv6_route').flatMap(([, prefix, , , gateway = '', , , , flags = '']) =>
    prefix === '00' && parseHex(flags) & RTF_ADDRCONF ? [toIp(gateway)] : [],
  );
  return { addresses: addresses.sort(), gateways: gateways.sort() };
}

const parseHex = (digits: string): number => Number.parseInt(digits, 16);
const toIp = (digits: string): string => formatIp({ family: 'IPv6', bits: BigInt(`0x${digits}`) });
