// Pod types, and functions that read a Pod's spec and status. The scheduler and the kubelet both use them.
import type * as k8s from '@kubernetes/client-node';
import type { PodSpec } from '../../kube/types/core.ts';
import type { ObjectMeta, Wire } from '../../kube/types/meta.ts';

export type PodStatus = Wire<k8s.V1PodStatus>;
export type PodCondition = Wire<k8s.V1PodCondition>;
export type ContainerStatus = Wire<k8s.V1ContainerStatus>;
/** The spec of any kind of container. The ephemeral container's type serves for all, as it has every field. */
export type ContainerSpec = Wire<k8s.V1EphemeralContainer>;
/** A sidecar is an init container with `restartPolicy: Always`. */
export type Role = 'init' | 'sidecar' | 'main' | 'ephemeral';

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
  readonly role: Role;
  readonly name: string;
  readonly spec: ContainerSpec;
}

/** Returns the Pod's containers in the order in which they start: all of them, or only those with the given roles. */
export function podContainers({ spec: pod }: Pick<StoredPod, 'spec'>, ...roles: Role[]): PodContainer[] {
  const withRole = (role: Role, spec: ContainerSpec): PodContainer => ({ role, name: spec.name, spec });
  return [
    ...(pod.initContainers ?? []).map((spec) => withRole(spec.restartPolicy === 'Always' ? 'sidecar' : 'init', spec)),
    ...pod.containers.map((spec) => withRole('main', spec)),
    ...(pod.ephemeralContainers ?? []).map((spec) => withRole('ephemeral', spec)),
  ].filter(({ role }) => roles.length === 0 || roles.includes(role));
}

export function findContainer(pod: StoredPod, name: string): PodContainer | undefined {
  return podContainers(pod).find((container) => container.name === name);
}

/** Returns the volumes that some container uses. As under kubelet, no other is set up, or can block the Pod. */
export function usedVolumes(pod: StoredPod): NonNullable<PodSpec['volumes']> {
  const names = podContainers(pod).flatMap(({ spec }) => [
    ...[...(spec.volumeMounts ?? []), ...(spec.volumeDevices ?? [])].map(({ name }) => name),
    ...(spec.env ?? []).map(({ valueFrom }) => valueFrom?.fileKeyRef?.volumeName),
  ]);
  return (pod.spec.volumes ?? []).filter(({ name }) => names.includes(name));
}

/** Returns the `fieldPath` by which an Event refers to the container. */
export function containerFieldPath({ role, name }: PodContainer): string {
  return `spec.${role === 'main' ? 'containers' : role === 'ephemeral' ? 'ephemeralContainers' : 'initContainers'}{${name}}`;
}

/** Formats a Pod's identity as kubelet's messages do: `name_namespace(uid)`. */
export function formatPod({ metadata }: StoredPod): string {
  return `${metadata.name}_${metadata.namespace}(${metadata.uid})`;
}

export function gracePeriodMs({ spec }: StoredPod): number {
  return 1000 * Number(spec.terminationGracePeriodSeconds ?? 30);
}

/** Returns the statuses of the init, regular and ephemeral containers. */
export function containerStatuses(status: PodStatus = {}): ContainerStatus[] {
  const { initContainerStatuses = [], containerStatuses: main = [], ephemeralContainerStatuses = [] } = status;
  return [...initContainerStatuses, ...main, ...ephemeralContainerStatuses];
}

/** Why the kubelet has ended a Pod. */
export interface PodFailure extends Reason {
  /** Set if the Pod is not at fault. It is the message of the condition DisruptionTarget. */
  readonly disruption?: string;
}

/** A machine-readable reason and its explanation, as they appear in conditions, statuses and Events. */
export interface Reason {
  readonly reason: string;
  readonly message: string;
}
