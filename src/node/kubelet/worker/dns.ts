// Chooses a Pod's DNS servers from its `dnsPolicy` and the host's configuration, like kubelet's dns.Configurer.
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
  /**
   * Makes the DNS servers and the Services reachable. Takes the promise of the sandbox's start, to run alongside it.
   */
  readonly connect?: (sandboxStarted: Promise<unknown>) => Promise<void>;
}

const NO_DNS: DnsConfig = { servers: [], searches: [], options: [] };
const SYSTEMD_RESOLVED_STUB = '127.0.0.53';

const isLoopback = (server: string): boolean => server.startsWith('127.') || server === '::1' || server === '0.0.0.0';

/**
 * Returns the DNS settings for the Pod's `dnsPolicy`. Without cluster DNS, every policy but `None` uses the host's
 * settings.
 */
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

/** Returns the name servers that programs on the host use. */
export async function getHostNameservers(): Promise<readonly string[]> {
  const { servers } = await readResolvConf('/etc/resolv.conf');
  return servers.length > 0 ? servers : ['127.0.0.1'];
}

async function getHostDns({ spec }: StoredPod, paths: Paths): Promise<PodDns> {
  const own = await readResolvConf('/etc/resolv.conf');
  if (spec.hostNetwork) return { dns: own };
  // Prefer the servers behind systemd-resolved's stub, so that the Pod's queries needn't pass the host's firewall.
  const behindStub =
    own.servers.includes(SYSTEMD_RESOLVED_STUB) && (await readResolvConf('/run/systemd/resolve/resolv.conf'));
  const dns = behindStub && behindStub.servers.some((server) => !server.includes(':')) ? behindStub : own;

  // If the file names no server, the C library uses localhost.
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
