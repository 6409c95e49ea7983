import { errorMessage } from '../../../base/errors.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { keepsRoots } from '../../../kube/types/kept-roots.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import type { SandboxConfig } from '../../../runtime/config.ts';
import { hasUserNamespace } from '../../../runtime/security/user-namespace.ts';
import { getHostPorts } from '../../pod/host-ports.ts';
import { sandboxResources } from '../../pod/resources.ts';
import { podContainers, type StoredPod } from '../../pod/spec.ts';
import { releaseHostResources, reserveHostResources } from '../host/reservations.ts';
import { makeHostname, withDnsConfig } from '../runtime-config/hostname-dns.ts';
import { findRootMount } from '../runtime-config/mounts.ts';
import { makeSysctls } from '../runtime-config/sysctls.ts';
import type { PodContext } from './context.ts';
import { getPodDns } from './dns.ts';

export async function runSandbox(context: PodContext, attempt: number): Promise<void> {
  const { pod, host, files } = context;
  if (attempt > 0)
    context.recordEvent('Normal', 'SandboxChanged', 'Pod sandbox changed, it will be killed and re-created.');
  // The API lets these pass in a Pod that an earlier release stored, or that a controller or a restore made from one.
  const annotationErrors = validateLxpodAnnotations({ ...pod, apiVersion: 'v1', kind: 'Pod' });
  if (annotationErrors.length > 0)
    context.recordEvent('Warning', 'InvalidAnnotation', formatFieldErrors(annotationErrors));
  try {
    const [podDns, idMap, hasSystem] = await Promise.all([
      getPodDns(pod, host),
      reserveHostResources(host.paths, pod),
      mayHaveSystemContainer(context),
    ]);
    const dns = withDnsConfig(pod, podDns.dns);
    const running = host.runtime.runSandbox({
      ...generateSandboxConfig(pod),
      attempt,
      logDirectory: files.logs,
      dns,
      idMap,
      noSystemContainers: !hasSystem,
    });
    // The Pod can do without, and `doctor` reports a firewall that lxpod can't use.
    await Promise.all([running, podDns.connect?.(running).catch(host.onWarning)]);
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

/** Ephemeral containers don't count: they come after the sandbox, and never run in the next one. */
async function mayHaveSystemContainer({ pod, host }: PodContext): Promise<boolean> {
  const candidates = podContainers(pod).filter(
    ({ role, spec }) => role !== 'ephemeral' && !spec.securityContext?.privileged,
  );
  for (const { spec } of candidates) {
    // A root that is kept stays a system's, whatever the image has become.
    if (keepsRoots(pod) || findRootMount(spec) || (await host.runtime.images.mayBeSystem(spec.image ?? '')))
      return true;
  }
  return false;
}

/**
 * Whether the Pod needs a new sandbox, as an image has changed to a system image, which needs rights over the network. Under
 * `restartPolicy: Never` a new sandbox would end the Pod, so there the container does without.
 */
export async function needsNewSandbox(context: PodContext, sandboxId: string): Promise<boolean> {
  const { pod, host } = context;
  const { config } = host.runtime.getSandbox(sandboxId);
  if (hasUserNamespace(config) || config.hostNetwork || pod.spec.restartPolicy === 'Never') return false;
  return mayHaveSystemContainer(context);
}

function generateSandboxConfig(pod: StoredPod): SandboxConfig {
  const { metadata, spec } = pod;
  return {
    name: metadata.name,
    namespace: metadata.namespace,
    uid: metadata.uid,
    labels: metadata.labels,
    annotations: metadata.annotations,
    hostname: makeHostname(pod),
    ports: spec.hostNetwork ? [] : getHostPorts(pod),
    limits: sandboxResources(pod),
    sysctls: makeSysctls(pod),
    hostNetwork: spec.hostNetwork,
    hostIpc: spec.hostIPC,
    pid: spec.hostPID ? 'host' : spec.shareProcessNamespace ? 'pod' : 'container',
    // An ephemeral container may ask for it later.
    privileged: true,
  };
}
