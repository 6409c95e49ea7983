import { existsSync } from 'node:fs';
import { LxpodError } from '../../../base/errors.ts';
import type { Security, SecurityProfile } from '../../../runtime/config.ts';
import type {
  LinuxContainerSecurityContext,
  SecurityProfile as ProfileMessage,
  SELinuxOption,
} from '../api/api.gen.ts';
import { toInteger, fromEnum, required } from './values.ts';

/** The kernel reserves the last 32-bit value to mean "no ID". */
const MAX_ID = 2 ** 32 - 2;

export function toSecurity(context: LinuxContainerSecurityContext): Security {
  const { capabilities, runAsUser, runAsUsername, runAsGroup } = context;
  rejectSelinux(context.selinuxOptions);
  if (runAsUser && runAsUsername) throw new LxpodError('invalid', 'set run_as_user or run_as_username, not both');
  const user = runAsUser ? toInteger('run_as_user', runAsUser.value, 0, MAX_ID) : runAsUsername || undefined;
  if (runAsGroup && user === undefined) throw new LxpodError('invalid', 'run_as_group needs a user beside it');
  return {
    user,
    group: runAsGroup && toInteger('run_as_group', runAsGroup.value, 0, MAX_ID),
    supplementalGroups: context.supplementalGroups.map((id) => toInteger('supplemental_groups', id, 0, MAX_ID)),
    strictGroups: fromEnum('supplemental_groups_policy', context.supplementalGroupsPolicy, [false, true]),
    capabilities: capabilities && {
      add: capabilities.addCapabilities,
      drop: capabilities.dropCapabilities,
      ambient: capabilities.addAmbientCapabilities,
    },
    privileged: context.privileged,
    readOnlyRoot: context.readonlyRootfs,
    noNewPrivileges: context.noNewPrivs,
    // Kubelet always sends both lists. Empty lists mean `procMount: Unmasked`.
    maskedPaths: context.maskedPaths,
    readOnlyPaths: context.readonlyPaths,
    seccomp: toProfile('seccomp', context.seccomp, context.seccompProfilePath),
    appArmor: toProfile('apparmor', context.apparmor, context.apparmorProfile),
  };
}

/**
 * Rejects SELinux labels only if the host has SELinux. Elsewhere they have no effect, and every runtime ignores them.
 */
export function rejectSelinux(options: SELinuxOption | undefined): void {
  const wanted = options && (options.user || options.role || options.type || options.level);
  if (wanted && existsSync('/sys/fs/selinux/enforce')) {
    throw new LxpodError('unsupported', 'seLinuxOptions cannot be honoured: lxpod gives containers no SELinux label');
  }
}

/** `deprecated` is the string field that `profile` replaced. It applies only if `profile` is absent. */
function toProfile(
  field: string,
  profile: ProfileMessage | undefined,
  deprecated: string,
): SecurityProfile | undefined {
  const local = (name: string): SecurityProfile => ({
    localhost: required(`${field}.localhost_ref`, name.replace(/^localhost\//, '')),
  });
  if (profile) {
    const type = fromEnum(`${field}.profile_type`, profile.profileType, ['default', 'unconfined', 'local'] as const);
    if (type === 'local') return local(profile.localhostRef);
    if (profile.localhostRef) throw new LxpodError('invalid', `${field}.localhost_ref needs the type Localhost`);
    return type;
  }
  if (deprecated === '') return undefined;
  if (deprecated === 'unconfined') return deprecated;
  if (deprecated === 'runtime/default' || deprecated === 'docker/default') return 'default';
  if (deprecated.startsWith('localhost/')) return local(deprecated);
  throw new LxpodError(
    'invalid',
    `the ${field} profile ${deprecated} is not runtime/default, unconfined or localhost/NAME`,
  );
}
