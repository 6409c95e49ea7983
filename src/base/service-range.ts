import { errorMessage, LxpodError } from './errors.ts';
import { formatIpv4, type Ipv4Range, parseIpv4Range } from './net.ts';

export interface ServiceRange extends Ipv4Range {
  /** The address of the cluster DNS. */
  readonly dns: string;
}

/** The first addresses of the range are reserved for the API and DNS. */
export const RESERVED_SERVICE_ADDRESSES = 11;

/**
 * Returns the address on which the daemon serves the `kubernetes` Service. It is on loopback, which no other host can
 * reach, and at a port that only root can bind.
 */
export function apiListener({ first }: Ipv4Range): { address: string; port: number } {
  return { address: formatIpv4(first + 1).replace(/^\d+/, '127'), port: 643 };
}

/** Returns the range of cluster IPs, which `LXPOD_SERVICE_RANGE` sets. */
export function serviceRange(env: NodeJS.ProcessEnv = process.env): ServiceRange {
  try {
    const range = parseIpv4Range(env.LXPOD_SERVICE_RANGE || '10.174.0.0/16');
    if (range.prefix < 12 || range.prefix > 27) throw new Error('the prefix must be from /12 to /27');
    return { ...range, dns: formatIpv4(range.first + 10) };
  } catch (cause) {
    throw new LxpodError('invalid', `LXPOD_SERVICE_RANGE: ${errorMessage(cause)}`, { cause });
  }
}
