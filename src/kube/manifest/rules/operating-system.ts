import type { Field } from '../field.ts';
import type { Container, PodSpec } from '../kinds.ts';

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

/** What `spec.os` rules out, and Windows' host processes. */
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
