import { errorMessage } from '../../../base/errors.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { keepsRoots } from '../../../kube/types/root-claims.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import type { SandboxConfig } from '../../../runtime/config.ts';
import { hasUserNamespace } from '../../../runtime/security/user-namespace.ts';
import { rootMountOf } from '../config/mounts.ts';
import { hostnameOf, withDnsConfig } from '../config/names.ts';
import { hostPortsOf } from '../config/ports.ts';
import { sandboxResources } from '../config/resources.ts';
import { sysctlsOf } from '../config/sysctls.ts';
import { membersOf, type StoredPod } from '../spec.ts';
import { resolversFor } from './host-dns.ts';
import { reserve, unreserve } from './reservation.ts';
import type { PodContext } from './types.ts';

export async function runSandbox(context: PodContext, attempt: number): Promise<void> {
  const { pod, host, files } = context;
  if (attempt > 0) context.event('Normal', 'SandboxChanged', 'Pod sandbox changed, it will be killed and re-created.');
  // The API lets these pass in a Pod that an earlier release stored, or that a controller or a restore made from one.
  const slips = validateLxpodAnnotations({ ...pod, apiVersion: 'v1', kind: 'Pod' });
  if (slips.length > 0) context.event('Warning', 'InvalidAnnotation', formatFieldErrors(slips));
  try {
    const [resolvers, idMap, hasSystem] = await Promise.all([
      resolversFor(pod, host),
      reserve(host.paths, pod),
      mayHaveSystemContainer(context),
    ]);
    const dns = withDnsConfig(pod, resolvers.dns);
    const running = host.runtime.runSandbox({
      ...sandboxConfigOf(pod),
      attempt,
      logDirectory: files.logs,
      dns,
      idMap,
      noSystemContainers: !hasSystem,
    });
    // The Pod can do without, and `doctor` reports a firewall that lxpod can't use.
    await Promise.all([running, resolvers.connect?.(running).catch(host.onWarning)]);
  } catch (error) {
    context.event('Warning', 'FailedCreatePodSandBox', `Failed to create pod sandbox: ${errorMessage(error)}`);
    await unreserve(host.paths, pod.metadata.uid);
    throw error;
  }
}

export async function stopSandbox(context: PodContext, id: string): Promise<void> {
  const { runtime, paths } = context.host;
  const { uid } = context.pod.metadata;
  await runtime.stopSandbox(id).catch((error: unknown) => {
    context.event('Warning', 'FailedKillPod', `error killing pod: ${errorMessage(error)}`);
    throw error;
  });
  if (!runtime.listSandboxes().some(({ config, ready }) => ready && config.uid === uid)) await unreserve(paths, uid);
}

/** Ephemeral containers don't count: they come after the sandbox, and never run in the next one. */
async function mayHaveSystemContainer({ pod, host }: PodContext): Promise<boolean> {
  const candidates = membersOf(pod).filter(
    ({ role, spec }) => role !== 'ephemeral' && !spec.securityContext?.privileged,
  );
  for (const { spec } of candidates) {
    // A root that is kept stays a system's, whatever the image has become.
    if (keepsRoots(pod) || rootMountOf(spec) || (await host.runtime.images.mayBeSystem(spec.image ?? ''))) return true;
  }
  return false;
}

/**
 * Whether the Pod needs a new sandbox, as an image has changed to a system image, which needs rights over the network. Under
 * `restartPolicy: Never` a new sandbox would end the Pod, so there the container does without.
 */
export async function hasOutgrown(context: PodContext, sandboxId: string): Promise<boolean> {
  const { pod, host } = context;
  const { config } = host.runtime.getSandbox(sandboxId);
  if (hasUserNamespace(config) || config.hostNetwork || pod.spec.restartPolicy === 'Never') return false;
  return mayHaveSystemContainer(context);
}

function sandboxConfigOf(pod: StoredPod): SandboxConfig {
  const { metadata, spec } = pod;
  return {
    name: metadata.name,
    namespace: metadata.namespace,
    uid: metadata.uid,
    labels: metadata.labels,
    annotations: metadata.annotations,
    hostname: hostnameOf(pod),
    ports: spec.hostNetwork ? [] : hostPortsOf(pod),
    limits: sandboxResources(pod),
    sysctls: sysctlsOf(pod),
    hostNetwork: spec.hostNetwork,
    hostIpc: spec.hostIPC,
    pid: spec.hostPID ? 'host' : spec.shareProcessNamespace ? 'pod' : 'container',
    // An ephemeral container may ask for it later.
    privileged: true,
  };
}
