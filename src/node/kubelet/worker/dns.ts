import { readFile } from 'node:fs/promises';
import { ignoring } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { CLUSTER_DOMAIN } from '../../../kube/types/core.ts';
import { addDnsForwarding, enableRouteLocalnet, localBridge } from '../../../runtime/cni/bridge.ts';
import type { DnsConfig } from '../../../runtime/config.ts';
import type { StoredPod } from '../../pod/spec.ts';
import { parseResolvConf } from '../runtime-config/hostname-dns.ts';
import type { PodHost } from './context.ts';

export interface PodDns {
  readonly dns: DnsConfig;
  /** Makes the servers and the Services reachable, given a Pod that is joining the bridge. */
  readonly connect?: (sandboxStarted: Promise<unknown>) => Promise<void>;
}

const NO_DNS: DnsConfig = { servers: [], searches: [], options: [] };
const SYSTEMD_RESOLVED_STUB = '127.0.0.53';

const isLoopback = (server: string): boolean => server.startsWith('127.') || server === '::1' || server === '0.0.0.0';

/** The resolvers that a Pod's `dnsPolicy` gives it. With no cluster DNS, each policy but `None` means the host's. */
export async function getPodDns(pod: StoredPod, { paths, services, onWarning }: PodHost): Promise<PodDns> {
  const { dnsPolicy, hostNetwork } = pod.spec;
  const wantsCluster = dnsPolicy === 'ClusterFirstWithHostNet' || (dnsPolicy === 'ClusterFirst' && !hostNetwork);
  const cluster = wantsCluster ? await services?.resolver().catch(onWarning) : undefined;
  if (!cluster) {
    const { dns, connect }: PodDns = dnsPolicy === 'None' ? { dns: NO_DNS } : await getHostDns(pod, paths);
    return {
      dns,
      async connect(sandboxStarted) {
        await connect?.(sandboxStarted);
        await sandboxStarted.then(
          () => services?.connect(),
          () => {},
        );
      },
    };
  }
  const own = [`${pod.metadata.namespace}.svc.${CLUSTER_DOMAIN}`, `svc.${CLUSTER_DOMAIN}`, CLUSTER_DOMAIN];
  const { searches } = await readResolvConf('/etc/resolv.conf');
  return {
    dns: { servers: [cluster.address], searches: [...own, ...searches], options: ['ndots:5'] },
    connect: (sandboxStarted) => sandboxStarted.then(cluster.connect, () => {}),
  };
}

/** The servers that the host's own programs ask. */
export async function getHostNameservers(): Promise<readonly string[]> {
  const { servers } = await readResolvConf('/etc/resolv.conf');
  return servers.length > 0 ? servers : ['127.0.0.1'];
}

async function getHostDns({ spec }: StoredPod, paths: Paths): Promise<PodDns> {
  const own = await readResolvConf('/etc/resolv.conf');
  if (spec.hostNetwork) return { dns: own };
  // Its own servers spare the Pod a way through the host's firewall.
  const behindStub =
    own.servers.includes(SYSTEMD_RESOLVED_STUB) && (await readResolvConf('/run/systemd/resolve/resolv.conf'));
  const dns = behindStub && behindStub.servers.some((server) => !server.includes(':')) ? behindStub : own;

  // With no server named, the C library asks this machine.
  const servers = dns.servers.length > 0 ? dns.servers : ['127.0.0.1'];
  if (!servers.some(isLoopback)) return { dns };
  const bridge = localBridge();
  const resolver = servers.find((server) => server.startsWith('127.')) ?? '127.0.0.1';
  return {
    dns: { ...dns, servers: servers.map((server) => (isLoopback(server) ? bridge.gateway : server)) },
    async connect(sandboxStarted) {
      await addDnsForwarding(bridge, resolver, paths);
      await sandboxStarted.then(
        () => enableRouteLocalnet(bridge),
        () => {},
      );
    },
  };
}

async function readResolvConf(path: string): Promise<DnsConfig> {
  return parseResolvConf((await readFile(path, 'utf8').catch(ignoring('ENOENT'))) ?? '');
}
