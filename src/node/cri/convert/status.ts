// Converts the runtime's sandboxes and containers to CRI's status messages.
import type { MessageInitShape } from '@bufbuild/protobuf';

import type { Labels, Mount } from '../../../runtime/config.ts';
import { type Container, type Runtime, type Sandbox, wasInterrupted } from '../../../runtime/runtime.ts';
import {
  ContainerState,
  type ContainerStatusSchema,
  MountPropagation,
  type MountSchema,
  PodSandboxState,
  type PodSandboxStatusSchema,
} from '../api/api.gen.ts';
import { toCriResources } from './container-config.ts';
import { toCriNamespaces } from './sandbox-config.ts';
import { STOP_SIGNALS, toNanoseconds } from './values.ts';

interface Attributes<Metadata> {
  readonly id: string;
  readonly metadata: Metadata;
  readonly labels?: Labels;
  readonly annotations?: Labels;
}

const CONTAINER_STATES = {
  created: ContainerState.CONTAINER_CREATED,
  running: ContainerState.CONTAINER_RUNNING,
  exited: ContainerState.CONTAINER_EXITED,
} as const;

const PROPAGATIONS = {
  private: MountPropagation.PROPAGATION_PRIVATE,
  'host-to-container': MountPropagation.PROPAGATION_HOST_TO_CONTAINER,
  bidirectional: MountPropagation.PROPAGATION_BIDIRECTIONAL,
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

/**
 * Reports an interrupted start as CREATED. Kubelet then replaces the container, whereas an exit could fail the Pod for
 * good.
 */
export function toCriContainerState(container: Container): ContainerState {
  return CONTAINER_STATES[wasInterrupted(container) ? 'created' : container.state];
}

export function toCriSandboxState(sandbox: Sandbox): PodSandboxState {
  return sandbox.ready ? PodSandboxState.SANDBOX_READY : PodSandboxState.SANDBOX_NOTREADY;
}

export function toCriSandboxStatus(sandbox: Sandbox): MessageInitShape<typeof PodSandboxStatusSchema> {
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

export function toCriContainerStatus(container: Container): MessageInitShape<typeof ContainerStatusSchema> {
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
    // Kubelet creates containers by image ID, but shows this field in the Pod's status, so prefer the user's name for
    // the image.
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

function toCriMount({ source, ...mount }: Mount): MessageInitShape<typeof MountSchema> {
  return {
    ...(typeof source === 'string' ? { hostPath: source } : { image: source, imageSubPath: mount.subPath }),
    containerPath: mount.target,
    readonly: mount.readOnly,
    recursiveReadOnly: mount.recursiveReadOnly,
    propagation: PROPAGATIONS[mount.propagation ?? 'private'],
  };
}

/** The fields that the filters of CRI's list RPCs have in common. An ID matches as a prefix. */
interface Filter {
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
