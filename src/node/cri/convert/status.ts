// Converts the runtime's sandboxes and containers to CRI's status messages, and applies the filters of the list RPCs.
import type { MessageInitShape } from '@bufbuild/protobuf';
import type { Labels, Mount, Resources, SandboxConfig } from '../../../runtime/config.ts';
import { type Container, type Runtime, type Sandbox, wasInterrupted } from '../../../runtime/runtime.ts';
import * as api from '../api/api.gen.ts';
import { STOP_SIGNALS, toNanoseconds } from './values.ts';

interface Attributes<Metadata> {
  readonly id: string;
  readonly metadata: Metadata;
  readonly labels?: Labels;
  readonly annotations?: Labels;
}

const CONTAINER_STATES = {
  created: api.ContainerState.CONTAINER_CREATED,
  running: api.ContainerState.CONTAINER_RUNNING,
  exited: api.ContainerState.CONTAINER_EXITED,
} as const;

const PROPAGATIONS = {
  private: api.MountPropagation.PROPAGATION_PRIVATE,
  'host-to-container': api.MountPropagation.PROPAGATION_HOST_TO_CONTAINER,
  bidirectional: api.MountPropagation.PROPAGATION_BIDIRECTIONAL,
} as const;

export function sandboxAttributes(
  sandbox: Sandbox,
): Attributes<{ name: string; namespace: string; uid: string; attempt?: number }> {
  const { name, namespace, uid, attempt, labels, annotations } = sandbox.config;
  return { id: sandbox.id, metadata: { name, namespace, uid, attempt }, labels, annotations };
}

export function containerAttributes(container: Container): Attributes<{ name: string; attempt?: number }> {
  const { name, attempt, labels, annotations } = container.config;
  return { id: container.id, metadata: { name, attempt }, labels, annotations };
}

/** An interrupted start stays CREATED, so that kubelet replaces the container. An exit could fail the Pod. */
export function toCriContainerState(container: Container): api.ContainerState {
  return CONTAINER_STATES[wasInterrupted(container) ? 'created' : container.state];
}

export function toCriSandboxState(sandbox: Sandbox): api.PodSandboxState {
  return sandbox.ready ? api.PodSandboxState.SANDBOX_READY : api.PodSandboxState.SANDBOX_NOTREADY;
}

export function toCriSandboxStatus(sandbox: Sandbox): MessageInitShape<typeof api.PodSandboxStatusSchema> {
  const [ip, ...others] = sandbox.ips;
  return {
    ...sandboxAttributes(sandbox),
    state: toCriSandboxState(sandbox),
    createdAt: toNanoseconds(sandbox.createdAt),
    runtimeHandler: sandbox.config.runtimeHandler,
    network: { ip, additionalIps: others.map((other) => ({ ip: other })) },
    linux: { namespaces: { options: toCriNamespaces(sandbox.config) } },
  };
}

export function toCriContainerStatus(container: Container): MessageInitShape<typeof api.ContainerStatusSchema> {
  const { config, user } = container;
  const exit = wasInterrupted(container) ? undefined : container.exit;
  return {
    ...containerAttributes(container),
    state: toCriContainerState(container),
    createdAt: toNanoseconds(container.createdAt),
    startedAt: toNanoseconds(container.startedAt),
    finishedAt: toNanoseconds(exit?.finishedAt),
    exitCode: exit?.code,
    reason: exit?.reason,
    message: exit?.message,
    // Kubelet creates containers by image ID but shows this field in the Pod's status, so prefer the user's name.
    image: { image: config.imageName ?? config.image, userSpecifiedImage: config.imageName },
    imageRef: container.imageRef,
    imageId: container.imageId,
    mounts: config.mounts?.map(toCriMount),
    logPath: container.logPath,
    resources: { linux: toCriResources(config.resources) },
    user: user && {
      linux: { uid: BigInt(user.uid), gid: BigInt(user.gid), supplementalGroups: user.groups.map(BigInt) },
    },
    stopSignal: Math.max(0, STOP_SIGNALS.indexOf(container.stopSignal)),
  };
}

function toCriMount({ source, ...mount }: Mount): MessageInitShape<typeof api.MountSchema> {
  return {
    ...(typeof source === 'string' ? { hostPath: source } : { image: source, imageSubPath: mount.subPath }),
    containerPath: mount.target,
    readonly: mount.readOnly,
    recursiveReadOnly: mount.recursiveReadOnly,
    propagation: PROPAGATIONS[mount.propagation ?? 'private'],
  };
}

/** The fields that the filters of CRI's list RPCs have in common. An ID matches as a prefix. */
export interface Filter {
  readonly id?: string;
  readonly podSandboxId?: string;
  readonly state?: { readonly state: number };
  readonly labelSelector?: Labels;
}

export function filterSandboxes(runtime: Runtime, filter: Filter = {}): Sandbox[] {
  return runtime.listSandboxes().filter((sandbox) => matches(filter, sandbox, toCriSandboxState(sandbox)));
}

export function filterContainers(runtime: Runtime, filter: Filter = {}): Container[] {
  return runtime
    .listContainers()
    .filter((container) => container.sandboxId.startsWith(filter.podSandboxId ?? ''))
    .filter((container) => matches(filter, container, toCriContainerState(container)));
}

function matches(filter: Filter, { id, config }: Sandbox | Container, state: number): boolean {
  return (
    id.startsWith(filter.id ?? '') &&
    (filter.state?.state ?? state) === state &&
    Object.entries(filter.labelSelector ?? {}).every(([key, value]) => config.labels?.[key] === value)
  );
}

function toCriNamespaces(config: SandboxConfig): MessageInitShape<typeof api.NamespaceOptionSchema> {
  const { hostNetwork, hostIpc, pid = 'container', idMap } = config;
  return {
    network: hostNetwork ? api.NamespaceMode.NODE : api.NamespaceMode.POD,
    ipc: hostIpc ? api.NamespaceMode.NODE : api.NamespaceMode.POD,
    pid: { pod: api.NamespaceMode.POD, container: api.NamespaceMode.CONTAINER, host: api.NamespaceMode.NODE }[pid],
    usernsOptions: idMap && { mode: api.NamespaceMode.POD, uids: [...idMap.uids], gids: [...idMap.gids] },
  };
}

function toCriResources(resources: Resources = {}): MessageInitShape<typeof api.LinuxContainerResourcesSchema> {
  const hugepages = Object.entries(resources.hugepages ?? {});
  return {
    cpuPeriod: BigInt(resources.cpuPeriod ?? 0),
    cpuQuota: BigInt(resources.cpuQuota ?? 0),
    cpuShares: BigInt(resources.cpuShares ?? 0),
    cpusetCpus: resources.cpusetCpus,
    cpusetMems: resources.cpusetMems,
    memoryLimitInBytes: BigInt(resources.memoryBytes ?? 0),
    memorySwapLimitInBytes: BigInt(resources.memorySwapBytes ?? 0),
    hugepageLimits: hugepages.map(([pageSize, bytes]) => ({ pageSize, limit: BigInt(bytes) })),
    unified: resources.unified,
    oomScoreAdj: BigInt(resources.oomScoreAdj ?? 0),
  };
}
