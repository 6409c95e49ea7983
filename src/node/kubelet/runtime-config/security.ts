import { join } from 'node:path';
import { LxpodError } from '../../../base/errors.ts';
import type { Security, SecurityProfile } from '../../../runtime/config.ts';
import type { Image } from '../../../runtime/images.ts';
import { type ContainerSpec, formatPod, type StoredPod } from '../../pod/spec.ts';

/**
 * Converts the security context. The container's settings override the Pod's. Localhost profiles are in
 * `seccompDirectory`.
 */
export function makeSecurity(
  pod: StoredPod,
  spec: ContainerSpec,
  { image, seccompDirectory }: { image: Image; seccompDirectory: string },
): Security {
  const context = { ...pod.spec.securityContext, ...spec.securityContext };
  const { fsGroup, supplementalGroups = [] } = context;
  return {
    user: context.runAsUser ?? imageUser(image),
    group: context.runAsGroup,
    supplementalGroups: fsGroup === undefined ? supplementalGroups : [fsGroup, ...supplementalGroups],
    strictGroups: context.supplementalGroupsPolicy === 'Strict',
    capabilities: context.capabilities,
    privileged: context.privileged,
    readOnlyRoot: context.readOnlyRootFilesystem,
    noNewPrivileges: context.allowPrivilegeEscalation === false,
    ...(context.procMount === 'Unmasked' && { maskedPaths: [], readOnlyPaths: [] }),
    seccomp: toProfile(context.seccompProfile, (name) => join(seccompDirectory, name)),
    appArmor: toProfile(context.appArmorProfile, (name) => name),
  };
}

/** Returns the user of the image's `user:group`. Kubelet ignores the group too. */
function imageUser(image: Image): number | string | undefined {
  const user = (image.kind === 'oci' && image.user?.split(':')[0]) || undefined;
  return user && /^\d+$/.test(user) ? Number(user) : user;
}

function toProfile(
  profile: { type: string; localhostProfile?: string } | undefined,
  locate: (name: string) => string,
): SecurityProfile | undefined {
  if (profile?.type === 'Localhost') return { localhost: locate(profile.localhostProfile ?? '') };
  return profile && (profile.type === 'Unconfined' ? 'unconfined' : 'default');
}

/** Throws if `runAsNonRoot` is set and the container would run as root, or as a user name that can't be verified. */
export function verifyRunAsNonRoot(pod: StoredPod, spec: ContainerSpec, image: Image): void {
  const { runAsNonRoot, runAsUser } = { ...pod.spec.securityContext, ...spec.securityContext };
  if (!runAsNonRoot) return;
  const fail = (message: string): never => {
    throw new LxpodError('invalid', `${message} (pod: "${formatPod(pod)}", container: ${spec.name})`);
  };
  if (runAsUser === 0) fail("container's runAsUser breaks non-root policy");
  if (runAsUser !== undefined) return;
  const user = imageUser(image) ?? 0;
  if (typeof user === 'string') {
    fail(`container has runAsNonRoot and image has non-numeric user (${user}), cannot verify user is non-root`);
  }
  if (user === 0) fail('container has runAsNonRoot and image will run as root');
}
