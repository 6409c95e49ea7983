import type * as k8s from '@kubernetes/client-node';
import type { JsonNumber } from '../../base/json.ts';
import type { PodTemplateSpec } from './core.ts';
import { type KubeObject, LAST_APPLIED_ANNOTATION, namespacedType, type Specified, type Wire } from './meta.ts';

export type DaemonSet = Specified<Wire<k8s.V1DaemonSet>>;
export type Deployment = Specified<Wire<k8s.V1Deployment>>;
export type ReplicaSet = Specified<Wire<k8s.V1ReplicaSet>>;
export type StatefulSet = Specified<Wire<k8s.V1StatefulSet>>;
export type Scale = Wire<k8s.V1Scale>;

/** `data` is the strategic merge patch that restores its owner to this revision. */
export interface ControllerRevision extends KubeObject {
  revision: JsonNumber;
  data?: { spec?: { template?: PodTemplateSpec & { $patch?: 'replace' } } };
}

export const CONTROLLER_REVISIONS = namespacedType<ControllerRevision>('apps/v1', 'ControllerRevision');
export const DAEMON_SETS = namespacedType<DaemonSet>('apps/v1', 'DaemonSet');
export const DEPLOYMENTS = namespacedType<Deployment>('apps/v1', 'Deployment');
export const REPLICA_SETS = namespacedType<ReplicaSet>('apps/v1', 'ReplicaSet');
export const STATEFUL_SETS = namespacedType<StatefulSet>('apps/v1', 'StatefulSet');

export const TEMPLATE_HASH_LABEL = 'pod-template-hash';
export const REVISION_HASH_LABEL = 'controller-revision-hash';
export const TEMPLATE_GENERATION_ANNOTATION = 'deprecated.daemonset.template.generation';
export const REVISION_ANNOTATION = 'deployment.kubernetes.io/revision';
export const REVISION_HISTORY_ANNOTATION = 'deployment.kubernetes.io/revision-history';
export const DESIRED_REPLICAS_ANNOTATION = 'deployment.kubernetes.io/desired-replicas';
export const MAX_REPLICAS_ANNOTATION = 'deployment.kubernetes.io/max-replicas';

/** The annotations that are never copied between a Deployment and its ReplicaSets. */
export const UNSHARED_ANNOTATIONS: readonly string[] = [
  LAST_APPLIED_ANNOTATION,
  REVISION_ANNOTATION,
  REVISION_HISTORY_ANNOTATION,
  DESIRED_REPLICAS_ANNOTATION,
  MAX_REPLICAS_ANNOTATION,
];

/** Returns the revision of a Deployment or a ReplicaSet, or 0 if it has none. */
export function getRevision({ metadata }: KubeObject): bigint {
  const text = metadata?.annotations?.[REVISION_ANNOTATION] ?? '';
  return /^\d{1,19}$/.test(text) ? BigInt(text) : 0n;
}

/** Returns the Deployment's template from which a ReplicaSet was created. */
export function getDeploymentTemplate({ spec: { template } }: ReplicaSet): PodTemplateSpec {
  const { [TEMPLATE_HASH_LABEL]: _hash, ...labels } = template?.metadata?.labels ?? {};
  return { ...template, metadata: { ...template?.metadata, labels } };
}

export function getRevisionTemplate({ data }: ControllerRevision): PodTemplateSpec {
  const { $patch: _directive, ...template } = data?.spec?.template ?? {};
  return template;
}
