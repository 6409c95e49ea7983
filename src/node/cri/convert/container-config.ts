import { toByteString } from '../../../base/byte-string.ts';
import { LxpodError } from '../../../base/errors.ts';
import type {
  ContainerConfig,
  Mount,
  Resources,
  SandboxConfig,
  Security,
  SecurityProfile,
} from '../../../runtime/config.ts';
import { rejectSelinux } from '../../../runtime/security/selinux.ts';
import type * as api from '../api/api.gen.ts';
import { rejectWindows, sameIdMap, toPidNamespace } from './sandbox-config.ts';
import { fromEnum, required, STOP_SIGNALS, toInteger } from './values.ts';

const PROPAGATIONS = ['private', 'host-to-container', 'bidirectional'] as const;

/** Validates the config in a CreateContainer request, and converts it to the runtime's. */
export function toContainerConfig(config: api.ContainerConfig, sandbox: SandboxConfig): ContainerConfig {
  const { resources, securityContext } = config.linux ?? {};
  rejectWindows(config.windows);
  return {
    name: required('config.metadata.name', config.metadata?.name),
    attempt: config.metadata?.attempt,
    labels: config.labels,
    annotations: config.annotations,
    image: required('config.image.image', config.image?.image),
    imageName: config.image?.userSpecifiedImage || undefined,
    // Protobuf can't distinguish an empty list from an absent one. Both mean that the image's default applies.
    command: config.command.length > 0 ? config.command : undefined,
    args: config.args.length > 0 ? config.args : undefined,
    workingDir: config.workingDir || undefined,
    env: config.envs.map(({ key, value }) => ({ name: key, value: toByteString(value) })),
    mounts: config.mounts.map((mount) => toMount(mount, sandbox)),
    devices: config.devices.map((device) => ({
      source: required('devices.host_path', device.hostPath),
      target: device.containerPath || device.hostPath,
      permissions: device.permissions || 'rwm',
    })),
    cdiDevices: config.cdiDevices.map(({ name }) => name),
    logPath: config.logPath || undefined,
    stdin: config.stdin,
    stdinOnce: config.stdinOnce,
    tty: config.tty,
    stopSignal: fromEnum('stop_signal', config.stopSignal, STOP_SIGNALS) || undefined,
    resources: resources && {
      ...toResources(resources),
      oomScoreAdj: toInteger('resources.oom_score_adj', resources.oomScoreAdj, -1000, 1000),
    },
    security: securityContext && toSecurity(securityContext),
    pid: toPidNamespace(securityContext?.namespaceOptions, sandbox),
  };
}

function toMount(mount: api.Mount, sandbox: SandboxConfig): Mount {
  const target = required('mounts.container_path', mount.containerPath);
  const invalid = (reason: string): LxpodError => new LxpodError('invalid', `the mount at ${target} ${reason}`);
  const image = mount.image?.image;
  const propagation = fromEnum('mounts.propagation', mount.propagation, PROPAGATIONS);
  const idMapped = mount.uidMappings.length + mount.gidMappings.length > 0;
  if (Boolean(image) === Boolean(mount.hostPath)) throw invalid('needs either a host path or an image');
  if (mount.imageSubPath && !image) throw invalid('has an image_sub_path but no image');
  if (mount.recursiveReadOnly && !(mount.readonly && propagation === 'private')) {
    throw invalid('can be recursively read-only only if it is read-only and private');
  }
  if (idMapped && !sameIdMap({ uids: mount.uidMappings, gids: mount.gidMappings }, sandbox.idMap)) {
    throw invalid("has other ID mappings than the Pod's user namespace");
  }
  return {
    source: image ? { image } : mount.hostPath,
    subPath: mount.imageSubPath || undefined,
    target,
    readOnly: mount.readonly,
    recursiveReadOnly: mount.recursiveReadOnly,
    propagation,
    idMapped,
  };
}

/** The kernel reserves the last 32-bit value to mean "no ID". */
const MAX_ID = 2 ** 32 - 2;

function toSecurity(context: api.LinuxContainerSecurityContext): Security {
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

/** `legacy` is the deprecated string field that `profile` replaces. It applies only if `profile` is absent. */
function toProfile(
  field: string,
  profile: api.SecurityProfile | undefined,
  legacy: string,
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
  if (legacy === '') return undefined;
  if (legacy === 'unconfined') return legacy;
  if (legacy === 'runtime/default' || legacy === 'docker/default') return 'default';
  if (legacy.startsWith('localhost/')) return local(legacy);
  throw new LxpodError(
    'invalid',
    `the ${field} profile ${legacy} is not runtime/default, unconfined or localhost/NAME`,
  );
}

/** Zero means "not set" in CRI. Such a field is omitted from the result, so that an update leaves it unchanged. */
export function toResources(linux: api.LinuxContainerResources): Resources {
  // Kubernetes accepts limits above 2^53. No host can reach them, so they are capped instead of rejected.
  const amount = (field: string, value: bigint, min = 0): number =>
    Math.min(toInteger(`resources.${field}`, value, min, Infinity), Number.MAX_SAFE_INTEGER);
  const resources: Resources = {
    cpuPeriod: amount('cpu_period', linux.cpuPeriod),
    cpuQuota: amount('cpu_quota', linux.cpuQuota, -1),
    cpuShares: amount('cpu_shares', linux.cpuShares),
    cpusetCpus: linux.cpusetCpus,
    cpusetMems: linux.cpusetMems,
    memoryBytes: amount('memory_limit_in_bytes', linux.memoryLimitInBytes, -1),
    memorySwapBytes: amount('memory_swap_limit_in_bytes', linux.memorySwapLimitInBytes, -1),
    hugepages: unlessEmpty(linux.hugepageLimits.map((each) => [each.pageSize, amount('hugepage_limits', each.limit)])),
    unified: unlessEmpty(Object.entries(linux.unified)),
  };
  return Object.fromEntries(Object.entries(resources).filter(([, value]) => value));
}

function unlessEmpty<T>(entries: [string, T][]): Record<string, T> | undefined {
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
