import { LxpodError } from '../../base/errors.ts';
import type { Security } from '../config.ts';
import type { User } from '../runtime.ts';
import { step, type Step, when } from '../shim/steps.ts';
import { resolveAppArmorProfile } from './apparmor.ts';
import { CAPABILITIES, resolveCapabilities, toCapabilityMask, ownCapabilities } from './capabilities.ts';
import { type SeccompFilter, profileFilter, networkOwnerFilter } from './seccomp/filters.ts';

/** What limits a container's processes. It is worked out once and recorded, so every exec gets what PID 1 got. */
export interface Confinement {
  readonly capabilities: number;
  readonly ambientCapabilities: number;
  readonly noNewPrivileges: boolean;
  readonly filters: readonly SeccompFilter[];
  /** The owner of the Pod's network, whom it may not run as. */
  readonly forbiddenUid?: number;
  readonly appArmor?: string;
}

/** An unprivileged system container needs the engine's AppArmor profile, which lets an init mount what it must. */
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
  // From inside a user namespace, the owner's ID gives no rights.
  const forbiddenUid = container.mapped || privileged ? undefined : container.networkOwner;
  const networkFilter = forbiddenUid === undefined ? undefined : networkOwnerFilter(forbiddenUid, kept);
  // A privileged container is unconfined, unless it names a profile.
  const noProfile = usesEngineAppArmor(container.system, security) || (privileged && appArmor === 'default');
  return {
    capabilities: toCapabilityMask(kept),
    ambientCapabilities: toCapabilityMask(ambient),
    noNewPrivileges: security.noNewPrivileges ?? false,
    // The profile comes last, as it may refuse the loading of further filters.
    filters: [networkFilter, filter].filter((each) => each !== undefined),
    forbiddenUid,
    appArmor: noProfile ? undefined : await resolveAppArmorProfile(appArmor),
  };
}

/** Must come while `/proc` is one that no image or manifest has had a hand in. It takes effect at the exec. */
export function appArmorSteps({ appArmor }: Confinement): Step[] {
  return when(appArmor, step.write('/proc/self/attr/apparmor/exec', `exec ${appArmor}`));
}

/** From root with all rights to the user with those that are left. */
export function confinementSteps(confinement: Confinement, user: User): Step[] {
  const { capabilities, ambientCapabilities, noNewPrivileges, filters } = confinement;
  if (user.uid === confinement.forbiddenUid)
    throw new LxpodError('invalid', `the user ID ${user.uid} is reserved, as it owns the Pod's network`);
  // Without no_new_privs, loading a filter takes CAP_SYS_ADMIN. The exec drops it, as the bounding set lacks it.
  const temporary = filters.length > 0 && !noNewPrivileges ? toCapabilityMask(['SYS_ADMIN']) : 0;
  return [
    step.boundCapabilities(capabilities),
    step.user(user, user.groups),
    step.capabilities(Number(BigInt(capabilities) | BigInt(temporary)), ambientCapabilities),
    ...when(noNewPrivileges, step.noNewPrivileges()),
    ...filters.map(step.seccomp),
  ];
}
