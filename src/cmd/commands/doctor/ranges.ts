// The check of the Pod and Service ranges against each other, and against the host's routes.
import type { ClusterNetwork, IpStack } from '../../../base/cluster-network.ts';
import { readSmallFile } from '../../../base/host/files.ts';
import type { Route } from '../../../base/host/network.ts';
import { cidr, formatCidr, type IpRange, rangesOverlap } from '../../../base/ip.ts';
import { type DoctorResult, fail, ok, warn } from './result.ts';

const VARIABLES = { pods: 'LXPOD_POD_RANGE', services: 'LXPOD_SERVICE_RANGE' } as const;
const ROLES = ['pods', 'services'] as const;
/** Ranges to suggest in place of one that is in use. Each size suits both variables. */
const SPARES = [
  '172.29.0.0/16',
  '192.168.208.0/20',
  '100.96.0.0/16',
  '10.211.0.0/16',
  'fd6c:7870:6f64:175::/64',
  'fdb3:5e19:c7a2::/64',
].map(cidr);

/** Reports a host that has an IPv6 range, and IPv6 turned off. The sysctl spares the bridge, which gets its own setting. */
export function checkIpv6({ stacks }: ClusterNetwork): DoctorResult | undefined {
  if (!stacks.some(({ family }) => family === 'IPv6')) return undefined;
  const disabled = readSmallFile('/proc/sys/net/ipv6/conf/all/disable_ipv6')?.trim();
  if (disabled === undefined) {
    const fix = "remove ipv6.disable=1 from the kernel's command line, and reboot";
    return fail('LXPOD_POD_RANGE has an IPv6 range, and this kernel has no IPv6', fix);
  }
  if (disabled === '0') return undefined;
  return warn(
    "IPv6 is disabled on this host, so Pods can't reach the outside over it",
    'sysctl net.ipv6.conf.all.disable_ipv6=0',
  );
}

export function checkRanges({ bridge, stacks }: ClusterNetwork, routes: readonly Route[]): DoctorResult {
  const own = stacks.flatMap(({ pods, services }) => [pods, services]);
  const podRanges = stacks.map(({ pods }) => formatCidr(pods)).join(' and ');
  const former = routes.find(
    ({ device, range }) => device === bridge && !own.map(formatCidr).includes(formatCidr(range)),
  );
  if (former) {
    const detail = `${bridge} has ${formatCidr(former.range)}, and Pods are now to get ${podRanges}`;
    return fail(detail, `ip link delete ${bridge} (once no Pod runs)`);
  }

  // A VPN captures all traffic with two /1 routes, which say nothing about the addresses that it uses.
  const others = routes.filter(({ device, range }) => device !== bridge && range.prefix > 1);
  const used = [...own, ...others.map(({ range }) => range)];
  const isFree = (range: IpRange): boolean => !used.some((each) => rangesOverlap(each, range));
  const replace = (role: keyof typeof VARIABLES, stack: IpStack): string => {
    const spare = SPARES.find((range) => range.family === stack.family && isFree(range));
    const ranges = stacks.map((each) => (each === stack ? spare : each[role]));
    const value = ranges.map((range) => (range ? formatCidr(range) : 'RANGE')).join(',');
    return `export ${VARIABLES[role]}=${value} (for the daemon too)`;
  };
  for (const stack of stacks) {
    for (const role of ROLES) {
      const route = others.find(({ range }) => rangesOverlap(range, stack[role]));
      if (!route) continue;
      const overlap = `${formatCidr(stack[role])} overlaps ${formatCidr(route.range)}, which ${route.device} leads to`;
      return warn(`${overlap}: some addresses would be out of reach`, replace(role, stack));
    }
    if (rangesOverlap(stack.pods, stack.services)) {
      const overlap = `the Pods' ${formatCidr(stack.pods)} overlaps the Services' ${formatCidr(stack.services)}`;
      return warn(`${overlap}: some Pods would be out of reach`, replace('services', stack));
    }
  }
  return ok(`${podRanges} on ${bridge}`);
}
