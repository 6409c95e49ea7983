import { LxpodError } from '../../base/errors.ts';
import type { Security } from '../config.ts';
import type { User } from '../runtime.ts';
import { step, type Step, when } from '../shim/steps.ts';
import { resolveAppArmorProfile } from './apparmor.ts';
import { CAPABILITIES, ownCapabilities, resolveCapabilities, toCapabilityMask } from './capabilities.ts';
import { networkOwnerFilter, profileFilter, type SeccompFilter } from './seccomp/filters.ts';

/** The restrictions on a container's processes. They are recorded, so every exec gets the same as PID 1. */
export interface Confinement {
  readonly capabilities: number;
  readonly ambientCapabilities: number;
  readonly noNewPrivileges: boolean;
  readonly filters: readonly SeccompFilter[];
  /** The UID that owns the Pod's network. The container may not run as it (see user-namespace.ts). */
  readonly forbiddenUid?: number;
  readonly appArmor?: string;
}

/** An unprivileged system container needs the engine's AppArmor profile, which allows its init's mounts. */
export function usesEngineAppArmor(system: boolean, { privileged, appArmor = 'default' }: Security): boolean {
  return system && !privileged && appArmor === 'default';
}

export async function resolveConfinement(
  security: Security,
  container: { system: boolean; mapped: boolean; networkOwner?: number },
): Promise<Confinement> {
  const { privileged, seccomp = 'unconfined', appArmor = 'default' } = security;
  const available = container.mapped ? CAPABILITIES : ownCapabilities();
  const { kept, ambient } = resolveCapabilities(security, { available, all: container.system });
  const filter = privileged ? undefined : await profileFilter(seccomp, kept);
  // Inside a user namespace, the owner's UID confers no rights.
  const forbiddenUid = container.mapped || privileged ? undefined : container.networkOwner;
  const networkFilter = forbiddenUid === undefined ? undefined : networkOwnerFilter(forbiddenUid, kept);
  // A privileged container is unconfined, unless it names a profile.
  const noProfile = usesEngineAppArmor(container.system, security) || (privileged && appArmor === 'default');
  return {
    capabilities: toCapabilityMask(kept),
    ambientCapabilities: toCapabilityMask(ambient),
    noNewPrivileges: security.noNewPrivileges ?? false,
    // The profile's filter comes last, because it may forbid loading further filters.
    filters: [networkFilter, filter].filter((each) => each !== undefined),
    forbiddenUid,
    appArmor: noProfile ? undefined : await resolveAppArmorProfile(appArmor),
  };
}

/** Sets the profile for the next exec. Run these before an image or a manifest can have tampered with `/proc`. */
export function appArmorSteps({ appArmor }: Confinement): Step[] {
  return when(appArmor, step.write('/proc/self/attr/apparmor/exec', `exec ${appArmor}`));
}

/** Returns the steps that drop to the container's user and capabilities, and add its seccomp filters. */
export function confinementSteps(confinement: Confinement, user: User): Step[] {
  const { capabilities, ambientCapabilities, noNewPrivileges, filters } = confinement;
  if (user.uid === confinement.forbiddenUid)
    throw new LxpodError('invalid', `the user ID ${user.uid} is reserved, as it owns the Pod's network`);
  // Without no_new_privs, loading a filter needs CAP_SYS_ADMIN. The exec drops it again, as the bounding set lacks it.
  const temporary = filters.length > 0 && !noNewPrivileges ? toCapabilityMask(['SYS_ADMIN']) : 0;
  return [
    step.boundCapabilities(capabilities),
    step.user(user, user.groups),
    step.capabilities(Number(BigInt(capabilities) | BigInt(temporary)), ambientCapabilities),
    ...when(noNewPrivileges, step.noNewPrivileges()),
    ...filters.map(step.seccomp),
  ];
}
