import { dirname } from 'node:path';
import { hasCode, messageOf } from '../../base/errors.ts';
import { formatRange, overlaps, parseRange } from '../../base/range.ts';
import type { Bridge } from '../../runtime/cni/bridge.ts';
import { findPlugin, PLUGIN_DIRS } from '../../runtime/cni/plugin.ts';
import { hostRoutes, type Route } from '../../runtime/cni/routes.ts';
import { fail, ok, type Verdict, warn } from './finding.ts';

export function checkPlugins(): Verdict {
  try {
    const files = ['bridge', 'host-local', 'portmap', 'bandwidth'].map((type) => findPlugin(type, PLUGIN_DIRS));
    return ok(`in ${[...new Set(files.map((file) => dirname(file)))].join(' and ')}`);
  } catch (error) {
    if (!hasCode(error, 'unavailable')) throw error;
    return fail(messageOf(error), 'apt install containernetworking-plugins');
  }
}

export async function checkRange({ name, range }: Bridge): Promise<Verdict> {
  const routes = await hostRoutes();
  const former = routes.find((route) => route.device === name && formatRange(route.range) !== range);
  if (former) {
    const detail = `${name} has ${formatRange(former.range)}, and Pods are now to get ${range}`;
    return fail(detail, `ip link delete ${name} (once no Pod runs)`);
  }
  // A VPN sends everything its way with two /1 routes, which say nothing of what addresses it uses.
  const others = routes.filter((route) => route.device !== name && route.range.prefix > 1);
  const clash = (text: string): Route | undefined => others.find((route) => overlaps(route.range, parseRange(text)));
  const route = clash(range);
  if (!route) return ok(`${range} on ${name}`);
  const spare = ['10.174.0.0/16', '172.29.0.0/16', '192.168.208.0/20', '100.96.0.0/16'].find((each) => !clash(each));
  return warn(
    `${range} overlaps ${formatRange(route.range)}, which ${route.device} leads to: some addresses would be out of reach`,
    `export LXPOD_POD_RANGE=${spare ?? 'RANGE'} (for the daemon too)`,
  );
}
