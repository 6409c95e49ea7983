// Roots that outlive their container: a volume that is mounted at `/`, and the claims of `lxpod.io/keep-root`.
import { hasCode, ignoring, LxpodError, errorMessage } from '../../../base/errors.ts';
import { KEEP_ROOT_ANNOTATION } from '../../../kube/validation/annotations.ts';
import type { Mount } from '../../../runtime/config.ts';
import type { Image } from '../../../runtime/images.ts';
import { toOriginImage } from '../../../runtime/service/root-source.ts';
import { rootClaimOf, rootMountOf } from '../config/mounts.ts';
import { type Member, memberNamed, membersOf } from '../spec.ts';
import type { PodContext, RootClaimSource } from './types.ts';

export interface Root {
  /** The kept instance that the container runs in. */
  readonly instance?: string;
  /** Set if the root has its files already. It stands in for the image that they came from. */
  readonly image?: Image;
}

/** What the container's next run goes on with. `mounts` is asked only for a container with a volume at `/`. */
export async function findRoot(context: PodContext, member: Member, mounts: () => Promise<Mount[]>): Promise<Root> {
  const { pod, volumes, host } = context;
  const volume = rootMountOf(member.spec)?.name;
  const claim = rootClaimOf(pod, member);
  if (!volume && !claim) return {};

  const isKept = !volume || volumes.get(volume)?.isInstance;
  const instance = isKept && claim ? await rootClaimsOf(context).instanceOf(pod, claim) : undefined;
  if (volume && isKept && !instance) throw new LxpodError('not-found', `the claim ${claim} is gone`);
  const remedy = claim ? `delete the claim ${claim} and then the Pod` : `empty the volume ${volume}`;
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

  if (origin.image && origin.image !== member.spec.image) {
    const message =
      `The image "${member.spec.image}" is not used, as the container keeps its root, which came from "${origin.image}". ` +
      `To lose that root and start afresh, ${remedy}.`;
    context.event('Warning', 'ImageNotUsed', message, member);
  }
  return { instance, image: toOriginImage(origin) };
}

/** Gives a container's root a claim. The runtime's mark comes last, as that is what says that nothing is left to do. */
export async function keepRoot(context: PodContext, { id, name }: { id: string; name: string }): Promise<void> {
  const { pod, host } = context;
  const member = memberNamed(pod, name);
  try {
    const { instance } = host.runtime.getContainer(id);
    // Someone may have deleted the instance of a container that has exited. Then there is no root to keep.
    const root = await host.runtime.inspectRoot({ rootInstance: instance }).catch(ignoring('not-found'));
    const claim = root && (await rootClaimsOf(context).claim(pod, { ...root, container: name, instance }));
    await host.runtime.keepRoot(id);
    if (!claim) return;
    if (claim.name === claim.usualName)
      return context.event(
        'Normal',
        'RootKept',
        `The root of container ${name} is kept in the claim ${claim.name}`,
        member,
      );
    const message =
      `The root of container ${name} is kept in the claim ${claim.name}, as ${claim.usualName} holds an earlier one. ` +
      `The container's next run uses the earlier one, unless you mount ${claim.name} at /.`;
    context.event('Warning', 'RootKept', message, member);
  } catch (error) {
    context.event(
      'Warning',
      'FailedKeepRoot',
      `Cannot keep the root of container ${name}: ${errorMessage(error)}`,
      member,
    );
    throw error;
  }
}

async function warnIfNothingToKeep(context: PodContext): Promise<void> {
  const { pod, host } = context;
  for (const { spec } of membersOf(pod)) if (await host.runtime.images.mayBeSystem(spec.image ?? '')) return;
  const message = `${KEEP_ROOT_ANNOTATION} keeps the roots of system containers, and this Pod has only OCI images. Put their data on a claim.`;
  context.event('Warning', 'NothingToKeep', message);
}

function rootClaimsOf({ host }: PodContext): RootClaimSource {
  if (host.rootClaims) return host.rootClaims;
  throw new LxpodError('unsupported', 'a kept root is a claim, and claims are kept by the daemon: use `lxpod apply`');
}
