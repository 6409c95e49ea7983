// Pod types, and functions that read a Pod's spec and status. The scheduler and the kubelet both use them.
import type * as k8s from '@kubernetes/client-node';
import type { PodSpec } from '../../kube/types/core.ts';
import type { ObjectMeta, Wire } from '../../kube/types/meta.ts';

export type PodStatus = Wire<k8s.V1PodStatus>;
export type PodCondition = Wire<k8s.V1PodCondition>;
export type ContainerStatus = Wire<k8s.V1ContainerStatus>;
export type LifecycleHandler = Wire<k8s.V1LifecycleHandler>;
/** The spec of any kind of container. The ephemeral container's type serves for all, as it has every field. */
export type ContainerSpec = Wire<k8s.V1EphemeralContainer>;

/** A Pod that has been validated and defaulted, and that has a name, a namespace and a UID. */
export interface StoredPod {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: ObjectMeta & { name: string; namespace: string; uid: string };
  readonly spec: PodSpec;
  readonly status?: PodStatus;
}

/**
 * A container as the Pod's spec declares it. Each time it starts or restarts, the runtime creates a separate
 * `Container` for it, which this code calls a run.
 */
export interface PodContainer {
  readonly role: 'init' | 'sidecar' | 'main' | 'ephemeral';
  readonly name: string;
  readonly spec: ContainerSpec;
}

/** Returns all of the Pod's containers, in the order in which they start. */
export function podContainers({ spec: pod }: Pick<StoredPod, 'spec'>): PodContainer[] {
  const container = (role: PodContainer['role'], spec: ContainerSpec): PodContainer => ({
    role,
    name: spec.name,
    spec,
  });
  return [
    ...(pod.initContainers ?? []).map((spec) => container(spec.restartPolicy === 'Always' ? 'sidecar' : 'init', spec)),
    ...pod.containers.map((spec) => container('main', spec)),
    ...(pod.ephemeralContainers ?? []).map((spec) => container('ephemeral', spec)),
  ];
}

export function findContainer(pod: StoredPod, name: string): PodContainer | undefined {
  return podContainers(pod).find((container) => container.name === name);
}

/** Whether the container is listed in `initContainers`, which includes sidecars. */
export function isInitContainer({ role }: PodContainer): boolean {
  return role === 'init' || role === 'sidecar';
}

/**
 * Returns the volumes that some container uses. As under kubelet, the others are never set up, so they can't block the
 * Pod.
 */
export function usedVolumes(pod: StoredPod): NonNullable<PodSpec['volumes']> {
  const names = podContainers(pod).flatMap(({ spec }) => [
    ...[...(spec.volumeMounts ?? []), ...(spec.volumeDevices ?? [])].map(({ name }) => name),
    ...(spec.env ?? []).map(({ valueFrom }) => valueFrom?.fileKeyRef?.volumeName),
  ]);
  return (pod.spec.volumes ?? []).filter(({ name }) => names.includes(name));
}

/** Returns the `fieldPath` by which an Event refers to the container. */
export function containerFieldPath(container: PodContainer): string {
  if (container.role === 'ephemeral') return `spec.ephemeralContainers{${container.name}}`;
  return `spec.${isInitContainer(container) ? 'initContainers' : 'containers'}{${container.name}}`;
}

/** Formats a Pod's identity as kubelet's messages do: `name_namespace(uid)`. */
export function formatPod({ metadata }: StoredPod): string {
  return `${metadata.name}_${metadata.namespace}(${metadata.uid})`;
}

export function gracePeriodMs({ spec }: StoredPod): number {
  return 1000 * Number(spec.terminationGracePeriodSeconds ?? 30);
}

export function isTerminal(status: PodStatus | undefined): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** Returns the statuses of the init, regular and ephemeral containers. */
export function containerStatuses(status: PodStatus = {}): ContainerStatus[] {
  const { initContainerStatuses = [], containerStatuses: main = [], ephemeralContainerStatuses = [] } = status;
  return [...initContainerStatuses, ...main, ...ephemeralContainerStatuses];
}

/** A machine-readable reason and its explanation, as they appear in conditions, statuses and Events. */
export interface Reason {
  readonly reason: string;
  readonly message: string;
}
