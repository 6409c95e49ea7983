// Kept roots, which outlive their container. A root is kept by mounting a volume at `/`, or by `lxpod.io/keep-root`.
import { errorMessage, hasCode, ignoring, LxpodError } from '../../../base/errors.ts';
import { rootPvcName } from '../../../kube/types/kept-roots.ts';
import { KEEP_ROOT_ANNOTATION } from '../../../kube/types/lxpod.ts';
import type { Mount } from '../../../runtime/config.ts';
import type { Image } from '../../../runtime/images.ts';
import { toOriginImage } from '../../../runtime/service/root-source.ts';
import { findContainer, type PodContainer, podContainers } from '../../pod/spec.ts';
import type { ContainerRef } from '../plan/pod-state.ts';
import { findRootClaim, findRootMount } from '../runtime-config/mounts.ts';
import type { PodApi, PodContext } from './context.ts';

export interface KeptRoot {
  /** The kept instance that the container runs in. */
  readonly instance?: string;
  /** Set if the root is already populated. It describes the image that the root came from, so nothing needs pulling. */
  readonly image?: Image;
}

/** Finds the kept root for the container's next run. `mounts` is only called if the container has a volume at `/`. */
export async function findKeptRoot(
  context: PodContext,
  container: PodContainer,
  mounts: () => Promise<Mount[]>,
): Promise<KeptRoot> {
  const { pod, volumes, host } = context;
  const volume = findRootMount(container.spec)?.name;
  const pvc = findRootClaim(pod, container);
  if (!volume && !pvc) return {};

  const isKept = !volume || volumes.get(volume)?.isInstance;
  const instance = isKept && pvc ? await requireApi(context).findRootInstance(pod, pvc) : undefined;
  if (volume && isKept && !instance) throw new LxpodError('not-found', `the claim ${pvc} is gone`);
  const remedy = pvc ? `delete the claim ${pvc} and then the Pod` : `empty the volume ${volume}`;
  const origin = await host.runtime
    .inspectRoot({ rootInstance: instance, mounts: volume ? await mounts() : [] })
    .catch((cause: unknown) => {
      if (!instance || !hasCode(cause, 'not-found')) throw cause;
      const message = `${errorMessage(cause)}. Put it back or restore a snapshot, or to start afresh, ${remedy}`;
      throw new LxpodError('not-found', message, { cause });
    });
  if (!origin) {
    if (!volume) await warnIfNothingToKeep(context);
    return {};
  }

  if (origin.image && origin.image !== container.spec.image) {
    const message =
      `The image "${container.spec.image}" is not used, as the container keeps its root, which came from "${origin.image}". ` +
      `To lose that root and start afresh, ${remedy}.`;
    context.recordEvent('Warning', 'ImageNotUsed', message, container);
  }
  return { instance, image: toOriginImage(origin) };
}

/** Creates the PVC for a container's root. The runtime marks the root as kept last, as that ends the retries. */
export async function keepRoot(context: PodContext, { id, name }: ContainerRef): Promise<void> {
  const { pod, host } = context;
  const container = findContainer(pod, name);
  try {
    const { instance } = host.runtime.getContainer(id);
    // The instance of an exited container may have been deleted by hand. Then there is no root to keep.
    const root = await host.runtime.inspectRoot({ rootInstance: instance }).catch(ignoring('not-found'));
    const pvc = root && (await requireApi(context).ensureRootPvc(pod, { ...root, container: name, instance }));
    await host.runtime.keepRoot(id);
    if (!pvc) return;
    const usualName = rootPvcName(pod.metadata.name, name);
    const kept = `The root of container ${name} is kept in the claim ${pvc}`;
    if (pvc === usualName) return context.recordEvent('Normal', 'RootKept', kept, container);
    const advice = `The container's next run uses the earlier one, unless you mount ${pvc} at /.`;
    context.recordEvent('Warning', 'RootKept', `${kept}, as ${usualName} holds an earlier one. ${advice}`, container);
  } catch (error) {
    const message = `Cannot keep the root of container ${name}: ${errorMessage(error)}`;
    context.recordEvent('Warning', 'FailedKeepRoot', message, container);
    throw error;
  }
}

async function warnIfNothingToKeep(context: PodContext): Promise<void> {
  const { pod, host } = context;
  for (const { spec } of podContainers(pod)) if (await host.runtime.images.mayBeSystem(spec.image ?? '')) return;
  const message = `${KEEP_ROOT_ANNOTATION} keeps the roots of system containers, and this Pod has only OCI images. Put their data on a claim.`;
  context.recordEvent('Warning', 'NothingToKeep', message);
}

function requireApi({ host }: PodContext): PodApi {
  if (host.api) return host.api;
  throw new LxpodError('unsupported', 'a kept root is a claim, and claims are kept by the daemon: use `lxpod apply`');
}
