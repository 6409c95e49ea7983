// Carries out the actions on a Pod's sandbox.
import { errorMessage } from '../../../base/errors.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { keepsRoots } from '../../../kube/types/kept-roots.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import { hasUserNamespace } from '../../../runtime/security/user-namespace.ts';
import { podContainers } from '../../pod/spec.ts';
import { releaseHostResources, reserveHostResources } from '../host/reservations.ts';
import { generateSandboxConfig } from '../runtime-config/generate.ts';
import { findRootMount } from '../runtime-config/mounts.ts';
import type { PodContext } from './context.ts';
import { getPodDns } from './dns.ts';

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
    const [{ dns, connect }, idMap, hasSystem] = await Promise.all([
      getPodDns(pod, host),
      reserveHostResources(host.paths, pod),
      mayHaveSystemContainer(context),
    ]);
    const inputs = { attempt, logDirectory: files.logs, dns, idMap, noSystemContainers: !hasSystem };
    const running = host.runtime.runSandbox(generateSandboxConfig(pod, inputs));
    // A failure to connect DNS and Services doesn't fail the Pod. `lxpod doctor` reports a firewall that lxpod can't
    // use.
    await Promise.all([running, connect?.(running).catch(host.onWarning)]);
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
  const candidates = podContainers(pod).filter(
    ({ role, spec }) => role !== 'ephemeral' && !spec.securityContext?.privileged,
  );
  for (const { spec } of candidates) {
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
