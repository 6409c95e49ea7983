// Carries out the actions on a Pod's sandbox.
import { readFile } from 'node:fs/promises';
import { errorMessage, ignoring } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { CLUSTER_DOMAIN } from '../../../kube/types/core.ts';
import { keepsRoots } from '../../../kube/types/kept-roots.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import { addDnsForwarding, enableRouteLocalnet, localBridge } from '../../../runtime/cni/bridge.ts';
import type { DnsConfig } from '../../../runtime/config.ts';
import { hasUserNamespace } from '../../../runtime/security/user-namespace.ts';
import { podContainers, type StoredPod } from '../../pod/spec.ts';
import { releaseHostResources, reserveHostResources } from '../host/reservations.ts';
import { generateSandboxConfig } from '../runtime-config/generate.ts';
import { parseResolvConf } from '../runtime-config/hostname-dns.ts';
import { findRootMount } from '../runtime-config/mounts.ts';
import type { PodContext, PodHost } from './context.ts';

export async function runSandbox(context: PodContext, attempt: number): Promise<void> {
  const { pod, host, files } = context;
  if (attempt > 0)
    context.recordEvent('Normal', 'SandboxChanged', 'Pod sandbox changed, it will be killed and re-created.');
  // The API tolerates invalid annotations in a Pod that an earlier release stored, and in copies by a controller or a
  // restore.
  const annotationErrors = validateLxpodAnnotations({ ...pod, apiVersion: 'v1', kind: 'Pod' });
  if (annotationErrors.length > 0)
    context.recordEvent('Warning', 'InvalidAnnotation', formatFieldErrors(annotationErrors));
  try {
    const [{ dns, prepare, connect }, idMap, hasSystem] = await Promise.all([
      getPodDns(pod, host),
      reserveHostResources(host.paths, pod),
      mayHaveSystemContainer(context),
    ]);
    const inputs = { attempt, logDirectory: files.logs, dns, idMap, noSystemContainers: !hasSystem };
    const running = host.runtime.runSandbox(generateSandboxConfig(pod, inputs));
    // If DNS and Services can't be connected, the Pod starts anyway. `lxpod doctor` reports an unusable firewall.
    const connected = Promise.resolve(prepare?.()).then(() => running.then(connect, () => {}));
    await Promise.all([running, connected.catch(host.onWarning)]);
  } catch (error) {
    context.recordEvent('Warning', 'FailedCreatePodSandBox', `Failed to create pod sandbox: ${errorMessage(error)}`);
    await releaseHostResources(host.paths, pod.metadata.uid);
    throw error;
  }
}

export async function stopSandbox(context: PodContext, id: string): Promise<void> {
  const { runtime, paths } = context.host;
  const { uid } = context.pod.metadata;
  await runtime.stopSandbox(id).catch((error: unknown) => {
    context.recordEvent('Warning', 'FailedKillPod', `error killing pod: ${errorMessage(error)}`);
    throw error;
  });
  if (!runtime.listSandboxes().some(({ config, ready }) => ready && config.uid === uid))
    await releaseHostResources(paths, uid);
}

/** Ignores ephemeral containers: they are added after the sandbox starts, and never run again in a new one. */
async function mayHaveSystemContainer({ pod, host }: PodContext): Promise<boolean> {
  const candidates = podContainers(pod, 'init', 'sidecar', 'main');
  for (const { spec } of candidates) {
    if (spec.securityContext?.privileged) continue;
    // A kept root remains a system container's root even if the image has changed since.
    if (keepsRoots(pod) || findRootMount(spec) || (await host.runtime.images.mayBeSystem(spec.image ?? '')))
      return true;
  }
  return false;
}

/**
 * Whether the sandbox must be replaced because a container's image changed to a system image. A system container needs
 * privileges over the Pod's network, which this sandbox can't give. Under `restartPolicy: Never` a new sandbox would
 * end the Pod, so the container runs without those privileges instead.
 */
export async function needsNewSandbox(context: PodContext, sandboxId: string): Promise<boolean> {
  const { pod, host } = context;
  const { config } = host.runtime.getSandbox(sandboxId);
  if (hasUserNamespace(config) || config.hostNetwork || pod.spec.restartPolicy === 'Never') return false;
  return mayHaveSystemContainer(context);
}

// Chooses a Pod's DNS servers from its `dnsPolicy` and the host's configuration, like kubelet's dns.Configurer.

interface PodDns {
  readonly dns: DnsConfig;
  /** Runs while the sandbox starts. */
  readonly prepare?: () => Promise<void>;
  /** Makes the DNS servers and the Services reachable, once the sandbox has joined the bridge. */
  readonly connect?: () => Promise<void>;
}

const NO_DNS: DnsConfig = { servers: [], searches: [], options: [] };
const SYSTEMD_RESOLVED_STUB = '127.0.0.53';

const isLoopback = (server: string): boolean => server.startsWith('127.') || server === '::1' || server === '0.0.0.0';

/** Applies `dnsPolicy`. Without cluster DNS, every policy but `None` uses the host's settings. */
async function getPodDns(pod: StoredPod, { paths, services, onWarning }: PodHost): Promise<PodDns> {
  const { dnsPolicy, hostNetwork } = pod.spec;
  const wantsCluster = dnsPolicy === 'ClusterFirstWithHostNet' || (dnsPolicy === 'ClusterFirst' && !hostNetwork);
  const cluster = wantsCluster ? await services?.resolver().catch(onWarning) : undefined;
  if (!cluster) {
    const fromHost: PodDns = dnsPolicy === 'None' ? { dns: NO_DNS } : await getHostDns(pod, paths);
    const connect = async (): Promise<void> => {
      await fromHost.connect?.();
      await services?.connect();
    };
    return { ...fromHost, connect };
  }
  const clusterSearches = [`${pod.metadata.namespace}.svc.${CLUSTER_DOMAIN}`, `svc.${CLUSTER_DOMAIN}`, CLUSTER_DOMAIN];
  const { searches } = await readResolvConf('/etc/resolv.conf');
  return {
    dns: { servers: [cluster.address], searches: [...clusterSearches, ...searches], options: ['ndots:5'] },
    connect: cluster.connect,
  };
}

/** Returns the name servers that programs on the host use. */
export async function getHostNameservers(): Promise<readonly string[]> {
  const { servers } = await readResolvConf('/etc/resolv.conf');
  return servers.length > 0 ? servers : ['127.0.0.1'];
}

async function getHostDns({ spec }: StoredPod, paths: Paths): Promise<PodDns> {
  const hostDns = await readResolvConf('/etc/resolv.conf');
  if (spec.hostNetwork) return { dns: hostDns };
  // Prefer the servers behind systemd-resolved's stub, so that the Pod's queries needn't pass the host's firewall.
  const behindStub =
    hostDns.servers.includes(SYSTEMD_RESOLVED_STUB) && (await readResolvConf('/run/systemd/resolve/resolv.conf'));
  const dns = behindStub && behindStub.servers.some((server) => !server.includes(':')) ? behindStub : hostDns;

  // If the file names no server, the C library uses localhost.
  const servers = dns.servers.length > 0 ? dns.servers : ['127.0.0.1'];
  if (!servers.some(isLoopback)) return { dns };
  const bridge = localBridge();
  const resolver = servers.find((server) => server.startsWith('127.')) ?? '127.0.0.1';
  return {
    dns: { ...dns, servers: servers.map((server) => (isLoopback(server) ? bridge.gateway : server)) },
    prepare: () => addDnsForwarding(bridge, resolver, paths),
    connect: () => enableRouteLocalnet(bridge),
  };
}

async function readResolvConf(path: string): Promise<DnsConfig> {
  return parseResolvConf((await readFile(path, 'utf8').catch(ignoring('ENOENT'))) ?? '');
}
