// Turns PodSpec fields into the runtime's configuration, as kubelet's generatePodSandboxConfig and
// generateContainerConfig do. Both functions are pure: the pod worker first collects what they need from the host.
import { type ContainerConfig, type DnsConfig, lastAtEachTarget, type SandboxConfig } from '../../../runtime/config.ts';
import type { Image } from '../../../runtime/images.ts';
import { getHostPorts, type ResourceAmounts } from '../../pod/resources.ts';
import type { ContainerSpec, StoredPod } from '../../pod/spec.ts';
import type { RunOptions } from '../devices/checkpoint.ts';
import type { PreparedVolume } from '../volumes/types.ts';
import { containerResources, oomScoreAdjust, sandboxResources } from './cgroups.ts';
import { type Environment, expandVariables } from './environment.ts';
import { makeHostname, withDnsConfig } from './hostname-dns.ts';
import { makeBlockDevices } from './mounts.ts';
import { makeSecurity, makeSysctls } from './security.ts';

/** What the pod worker has prepared for a new sandbox. */
type SandboxInputs = Pick<
  SandboxConfig,
  'attempt' | 'logDirectory' | 'idMap' | 'macSeed' | 'runtimeHandler' | 'noSystemContainers'
> & {
  /** The DNS settings that follow from `dnsPolicy`, before `dnsConfig` is added. */
  readonly dns: DnsConfig;
};

/** What the pod worker has prepared for a new container. */
interface ContainerInputs extends Pick<
  ContainerConfig,
  'annotations' | 'logMirrorPath' | 'logRotation' | 'mounts' | 'pid' | 'rootInstance'
> {
  readonly attempt: number;
  readonly image: Image;
  readonly variables: Environment;
  /** What the plugins of its devices add. The container's own variables and mounts come first. */
  readonly fromPlugins?: RunOptions;
  readonly volumes: ReadonlyMap<string, PreparedVolume>;
  readonly nodeCapacity: ResourceAmounts;
  readonly seccompDirectory: string;
}

/** Converts the fields that apply to the whole Pod. */
export function generateSandboxConfig(pod: StoredPod, inputs: SandboxInputs): SandboxConfig {
  const { metadata, spec } = pod;
  return {
    ...inputs,
    name: metadata.name,
    namespace: metadata.namespace,
    uid: metadata.uid,
    labels: metadata.labels,
    annotations: metadata.annotations,
    hostname: makeHostname(pod),
    dns: withDnsConfig(pod, inputs.dns),
    ports: spec.hostNetwork ? [] : getHostPorts(pod),
    limits: sandboxResources(pod),
    sysctls: makeSysctls(pod),
    hostNetwork: spec.hostNetwork,
    hostIpc: spec.hostIPC,
    pid: spec.hostPID ? 'host' : spec.shareProcessNamespace ? 'pod' : 'container',
    // This only permits privileged containers. It is always set because an ephemeral container may need it later.
    privileged: true,
  };
}

/** Converts the fields of one container. */
export function generateContainerConfig(pod: StoredPod, spec: ContainerSpec, inputs: ContainerInputs): ContainerConfig {
  const { image, variables: own, fromPlugins, volumes, nodeCapacity, seccompDirectory, ...prepared } = inputs;
  const variables = new Map([...(fromPlugins?.env ?? []).map(({ name, value }) => [name, value] as const), ...own]);
  const expandAll = (args?: string[]): string[] | undefined =>
    args?.length ? args.map((arg) => expandVariables(arg, variables)) : undefined;
  return {
    ...prepared,
    name: spec.name,
    image: image.id,
    imageName: spec.image,
    command: expandAll(spec.command),
    args: expandAll(spec.args),
    workingDir: spec.workingDir || undefined,
    env: [...variables].map(([name, value]) => ({ name, value })),
    ...(fromPlugins && {
      annotations: { ...fromPlugins.annotations, ...prepared.annotations },
      mounts: lastAtEachTarget([...fromPlugins.mounts, ...(prepared.mounts ?? [])]),
      cdiDevices: fromPlugins.cdiDevices,
    }),
    devices: [...(fromPlugins?.devices ?? []), ...makeBlockDevices(spec, volumes)],
    logPath: `${spec.name}/${inputs.attempt}.log`,
    stdin: spec.stdin,
    stdinOnce: spec.stdinOnce,
    tty: spec.tty,
    stopSignal: spec.lifecycle?.stopSignal,
    resources: { ...containerResources(pod, spec), oomScoreAdj: oomScoreAdjust(pod, spec, nodeCapacity) },
    security: makeSecurity(pod, spec, { image, seccompDirectory }),
  };
}
