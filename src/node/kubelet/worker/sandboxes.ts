// Carries out the actions on a Pod's sandbox.
import { clusterNetwork } from '../../../base/cluster-network.ts';
import { errorMessage, messageWithHint } from '../../../base/errors.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { CLUSTER_DOMAIN } from '../../../kube/types/core.ts';
import { keepsRoots } from '../../../kube/types/kept-roots.ts';
import { INTERFACES_ANNOTATION, PROFILES_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import { getPodResolvers, readResolvConf } from '../../../runtime/cni/host-dns.ts';
import type { DnsConfig, Labels } from '../../../runtime/config.ts';
import { hasUserNamespace } from '../../../runtime/security/user-namespace.ts';
import { validateRuntimeHandler } from '../../../runtime/spec/runtime-handler.ts';
import { podContainers, type StoredPod } from '../../pod/spec.ts';
import { releaseHostResources, reserveHostResources } from '../host/reservations.ts';
import { generateSandboxConfig } from '../runtime-config/generate.ts';
import { findRootMount } from '../runtime-config/mounts.ts';
import type { PodContext } from './context.ts';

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
    const { runtimeClassName } = pod.spec;
    const runtimeHandler = runtimeClassName && (await host.api?.getRuntimeHandler(runtimeClassName));
    validateRuntimeHandler(runtimeHandler);
    const [dns, idMap, hasSystem] = await Promise.all([
      getPodDns(context),
      reserveHostResources(host.paths, pod),
      mayHaveSystemContainer(context),
    ]);
    const macSeed = host.macSeedOf?.(pod.metadata.namespace);
    const inputs = {
      attempt,
      logDirectory: files.logs,
      dns,
      idMap,
      macSeed,
      runtimeHandler,
      noSystemContainers: !hasSystem,
    };
    // If Services can't be connected, the Pod starts anyway. `lxpod doctor` reports an unusable firewall.
    const connected = host.services?.connect().catch(host.onWarning);
    await Promise.all([host.runtime.runSandbox(generateSandboxConfig(pod, inputs)), connected]);
  } catch (error) {
    context.recordEvent('Warning', 'FailedCreatePodSandBox', `Failed to create pod sandbox: ${messageWithHint(error)}`);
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

/** Whether these annotations ask for other profiles or cards than the Pod does. A sandbox keeps those that it began with. */
export function hasOtherProfiles({ metadata }: StoredPod, annotations: Labels = {}): boolean {
  return [PROFILES_ANNOTATION, INTERFACES_ANNOTATION].some((key) => metadata.annotations?.[key] !== annotations[key]);
}

/**
 * Chooses a Pod's DNS servers from its `dnsPolicy`, like kubelet's dns.Configurer. Without cluster DNS, every policy but
 * `None` uses the host's settings.
 */
async function getPodDns(context: PodContext): Promise<DnsConfig> {
  const { pod, host } = context;
  const { dnsPolicy, hostNetwork } = pod.spec;
  if (dnsPolicy === 'None') return { servers: [], searches: [], options: [] };
  const wantsCluster = dnsPolicy === 'ClusterFirstWithHostNet' || (dnsPolicy === 'ClusterFirst' && !hostNetwork);
  if (!wantsCluster || !host.services) return hostNetwork ? readResolvConf() : getPodResolvers(clusterNetwork()).dns;
  // A Pod keeps its resolver for life, so it gets the cluster's even while that is down.
  await host.services
    .syncDns()
    .catch((error: unknown) => context.recordEvent('Warning', 'ClusterDNSUnavailable', errorMessage(error)));
  const server = clusterNetwork().stacks[0].dns;
  const clusterSearches = [`${pod.metadata.namespace}.svc.${CLUSTER_DOMAIN}`, `svc.${CLUSTER_DOMAIN}`, CLUSTER_DOMAIN];
  return { servers: [server], searches: [...clusterSearches, ...readResolvConf().searches], options: ['ndots:5'] };
}
