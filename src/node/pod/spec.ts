import type * as k8s from '@kubernetes/client-node';
import type { ObjectMeta, Wire } from '../../kube/types/meta.ts';

export type PodSpec = Wire<k8s.V1PodSpec>;
export type PodStatus = Wire<k8s.V1PodStatus>;
export type PodCondition = Wire<k8s.V1PodCondition>;
export type ContainerStatus = Wire<k8s.V1ContainerStatus>;
export type Probe = Wire<k8s.V1Probe>;
export type LifecycleHandler = Wire<k8s.V1LifecycleHandler>;
/** An ephemeral container has every field that the other kinds have. */
export type ContainerSpec = Wire<k8s.V1EphemeralContainer>;

/** A Pod that has passed validation, and has its defaults and its identity. */
export interface StoredPod {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: ObjectMeta & { name: string; namespace: string; uid: string };
  readonly spec: PodSpec;
  readonly status?: PodStatus;
}

/** One of a Pod's containers. Over the Pod's life, the runtime may run many containers for it. */
export interface PodContainer {
  readonly role: 'init' | 'sidecar' | 'main' | 'ephemeral';
  readonly name: string;
  readonly spec: ContainerSpec;
}

/** In the order in which they start. */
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

export function isInitContainer({ role }: PodContainer): boolean {
  return role === 'init' || role === 'sidecar';
}

/** As under kubelet, a volume that no container uses is never set up, and can't hold its Pod back. */
export function usedVolumes(pod: StoredPod): NonNullable<PodSpec['volumes']> {
  const names = podContainers(pod).flatMap(({ spec }) => [
    ...[...(spec.volumeMounts ?? []), ...(spec.volumeDevices ?? [])].map(({ name }) => name),
    ...(spec.env ?? []).map(({ valueFrom }) => valueFrom?.fileKeyRef?.volumeName),
  ]);
  return (pod.spec.volumes ?? []).filter(({ name }) => names.includes(name));
}

/** How an Event names the container that it is about. */
export function containerFieldPath(container: PodContainer): string {
  if (container.role === 'ephemeral') return `spec.ephemeralContainers{${container.name}}`;
  return `spec.${isInitContainer(container) ? 'initContainers' : 'containers'}{${container.name}}`;
}

/** How kubelet's messages name a Pod. */
export function formatPod({ metadata }: StoredPod): string {
  return `${metadata.name}_${metadata.namespace}(${metadata.uid})`;
}

export function gracePeriodMs({ spec }: StoredPod): number {
  return 1000 * Number(spec.terminationGracePeriodSeconds ?? 30);
}

export function isTerminal(status: PodStatus | undefined): boolean {
  return status?.phase === 'Succeeded' || status?.phase === 'Failed';
}

/** Of every kind of container. */
export function containerStatuses(status: PodStatus = {}): ContainerStatus[] {
  const { initContainerStatuses = [], containerStatuses: main = [], ephemeralContainerStatuses = [] } = status;
  return [...initContainerStatuses, ...main, ...ephemeralContainerStatuses];
}
