import type { Field, Format } from '../../machinery/field.ts';
import { descendingPath, dnsSubdomain, regexFormat } from '../../machinery/formats.ts';
import type { Container, PodSpec } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';

type ContainerSecurity = Part<Container, 'securityContext'>;
type SharedSecurity = Pick<
  ContainerSecurity,
  'runAsUser' | 'runAsGroup' | 'seccompProfile' | 'appArmorProfile' | 'windowsOptions'
>;

const MAX_ID = 2 ** 31 - 1;
const PROFILE_TYPES = ['Localhost', 'RuntimeDefault', 'Unconfined'];
const SEGMENT = '[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?';
const sysctlName = regexFormat(
  new RegExp(`^(?:${SEGMENT}[./])*${SEGMENT}$`),
  `must be words of lower case letters, digits, '-' or '_', with '.' or '/' between them`,
  253,
);
const IPC_SYSCTL =
  /^(?:kernel[./](?:sem|shm|msg|shmall|shmmax|shmmni|shm_rmid_forced|msgmax|msgmnb|msgmni)$|fs[./]mqueue[./])/;

export function validateContainerSecurity(security: Field<ContainerSecurity>, pod: PodSpec): void {
  validateSharedSecurity(security);
  const { procMount, allowPrivilegeEscalation, privileged, capabilities } = security.value;
  security.get('procMount')?.oneOf(['Default', 'Unmasked']);
  if (procMount === 'Unmasked' && pod.hostUsers !== false) {
    security.at('procMount').invalid('`hostUsers` must be false to use `Unmasked`');
  }
  if (allowPrivilegeEscalation !== false) return;
  const escalation = security.at('allowPrivilegeEscalation', '');
  if (privileged) escalation.invalid('cannot set `allowPrivilegeEscalation` to false and `privileged` to true');
  if (capabilities?.add?.includes('CAP_SYS_ADMIN')) {
    escalation.invalid('cannot set `allowPrivilegeEscalation` to false and add CAP_SYS_ADMIN');
  }
}

export function validatePodSecurity(spec: Field<PodSpec>): void {
  const pod = spec.value;
  const security = spec.at('securityContext').or({});
  validateSharedSecurity(security);
  security.get('fsGroup')?.between(0, MAX_ID);
  for (const group of security.list('supplementalGroups')) group.between(0, MAX_ID);
  security.get('fsGroupChangePolicy')?.oneOf(['Always', 'OnRootMismatch']);
  security.get('supplementalGroupsPolicy')?.oneOf(['Merge', 'Strict']);
  // MountOption needs the SELinuxMount feature gate.
  security.get('seLinuxChangePolicy')?.oneOf(['Recursive']);
  if (pod.shareProcessNamespace && pod.hostPID) {
    const field = spec.at('shareProcessNamespace', '.securityContext.shareProcessNamespace');
    field.invalid('shareProcessNamespace and hostPID cannot both be enabled');
  }
  const seen = new Set<string>();
  for (const sysctl of security.list('sysctls')) {
    const name = sysctl.at('name');
    if (name.requireMatch(sysctlName)) name.unique(seen);
    if (pod.hostNetwork && /^net[./]/.test(name.value)) name.invalid(`may not be specified when 'hostNetwork' is true`);
    if (pod.hostIPC && IPC_SYSCTL.test(name.value)) name.invalid(`may not be specified when 'hostIPC' is true`);
  }
  if (pod.hostUsers !== false) return;
  if (pod.hostNetwork) spec.at('hostNetwork').forbidden('when `hostUsers` is false');
  if (pod.hostPID) spec.at('hostPID', '.HostPID').forbidden('when `hostUsers` is false');
  if (pod.hostIPC) spec.at('hostIPC', '.HostIPC').forbidden('when `hostUsers` is false');
}

function validateSharedSecurity(security: Field<SharedSecurity>): void {
  security.get('runAsUser')?.between(0, MAX_ID);
  security.get('runAsGroup')?.between(0, MAX_ID);
  security.when('seccompProfile', (profile) => {
    profile.at('type').requireOneOf(PROFILE_TYPES);
    const file = profile.at('localhostProfile');
    if (profile.value.type !== 'Localhost') {
      if (file.value !== undefined) file.invalid('can only be set when seccomp type is Localhost');
    } else if (file.value === undefined) file.required('must be set when seccomp type is Localhost');
    else file.match(descendingPath);
  });
  security.when('appArmorProfile', (profile) => {
    if (!profile.at('type').requireOneOf(PROFILE_TYPES)) return;
    const name = profile.at('localhostProfile');
    if (profile.value.type !== 'Localhost') {
      if (name.value !== undefined) name.invalid('can only be set when AppArmor type is Localhost');
    } else if (name.requireMatch(unpadded)) name.atMostBytes(4095);
  });
  security.when('windowsOptions', (options) => {
    options.get('gmsaCredentialSpecName')?.match(dnsSubdomain);
    options.get('gmsaCredentialSpec')?.match(regexFormat(/./s, 'cannot be an empty string', 64 * 1024));
    options.get('runAsUserName')?.match(windowsUser);
  });
}

export const unpadded: Format = (text) =>
  text.trim() === text ? undefined : 'must not have leading or trailing whitespace';

const NETBIOS = /^[^\\/:*?"<>|.][^\\/:*?"<>|]{0,14}$/;
const DNS_NAME = /^[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?(?:\.[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)*$/i;

const windowsUser: Format = (text) => {
  const [user = '', domain = '', ...more] = text.split('\\').reverse();
  if (more.length > 0 || /\p{Cc}/u.test(text)) return 'must be USER or DOMAIN\\USER';
  if (domain && (domain.length >= 256 || !(NETBIOS.test(domain) || DNS_NAME.test(domain)))) {
    return 'the domain must be a NetBIOS or DNS name';
  }
  if (user.length > 104 || /^[. ]*$|["/:;|=,+*?<>@[\]]/.test(user)) {
    return 'the user must have 1 to 104 characters, not only periods and spaces, and none of "/:;|=,+*?<>@[]';
  }
  return undefined;
};

const LINUX_ONLY = ['appArmorProfile', 'seLinuxOptions', 'seccompProfile', 'runAsUser', 'runAsGroup'] as const;
const LINUX_ONLY_IN_POD = [
  ...LINUX_ONLY,
  'fsGroup',
  'fsGroupChangePolicy',
  'sysctls',
  'supplementalGroups',
  'supplementalGroupsPolicy',
  'seLinuxChangePolicy',
] as const;
const LINUX_ONLY_IN_CONTAINER = [
  ...LINUX_ONLY,
  'capabilities',
  'readOnlyRootFilesystem',
  'privileged',
  'allowPrivilegeEscalation',
  'procMount',
] as const;

/** Forbids the fields that don't fit `spec.os`, and validates Windows host process containers. */
export function validateOperatingSystem(spec: Field<PodSpec>, containers: readonly Field<Container>[]): void {
  validateHostProcesses(spec, containers);
  const os = spec.get('os');
  if (!os || !os.at('name').require() || !os.at('name', '').oneOf(['linux', 'windows'])) return;
  const ofPod = spec.at('securityContext');
  const ofContainers = containers.map((container) => container.at('securityContext'));
  const misplaced: (Field | undefined)[] =
    os.value.name === 'linux'
      ? [ofPod.get('windowsOptions'), ...ofContainers.map((security) => security.get('windowsOptions'))]
      : [
          ...(['hostUsers', 'hostPID', 'hostIPC', 'shareProcessNamespace'] as const).map((key) => spec.get(key)),
          ...LINUX_ONLY_IN_POD.map((key) => ofPod.get(key)),
          ...ofContainers.flatMap((security) => LINUX_ONLY_IN_CONTAINER.map((key) => security.get(key))),
        ];
  for (const field of misplaced) field?.forbidden(`cannot be set for a ${os.value.name} pod`);
}

function validateHostProcesses(spec: Field<PodSpec>, containers: readonly Field<Container>[]): void {
  const ofPod = spec.value.securityContext?.windowsOptions?.hostProcess;
  let count = 0;
  for (const container of containers) {
    const setting = container.get('securityContext')?.get('windowsOptions')?.get('hostProcess');
    if (setting && ofPod !== undefined && setting.value !== ofPod)
      setting.invalid(`must be the same as the Pod's hostProcess`);
    if (setting?.value ?? ofPod) count++;
  }
  if (count === 0) return;
  if (count < containers.length) spec.invalid('if one container is a host process, all must be');
  if (!spec.value.hostNetwork) spec.at('hostNetwork').invalid('must be true if a container is a host process');
}
