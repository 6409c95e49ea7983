// The workloads' addresses, and the labels and annotations by which their controllers and kubectl understand each other.
import type * as k8s from '@kubernetes/client-node';
import type { JsonNumber } from '../../base/json.ts';
import { type LabelRequirement, toRequirements } from '../machinery/selector.ts';
import type * as kinds from './kinds.ts';
import type { ResourceType } from './types.ts';

/** The API stores none of these without a spec. */
type Specified<T extends { spec?: object }> = T & { spec: NonNullable<T['spec']> };

export type CronJob = Specified<kinds.CronJob>;
export type DaemonSet = Specified<kinds.DaemonSet>;
export type Deployment = Specified<kinds.Deployment>;
export type Job = Specified<kinds.Job>;
export type ReplicaSet = Specified<kinds.ReplicaSet>;
export type ReplicationController = Specified<kinds.ReplicationController>;
export type StatefulSet = Specified<kinds.StatefulSet>;
export type Scale = kinds.Wire<k8s.V1Scale>;

/** `data` is the strategic merge patch that brings its owner back to this revision. */
export interface ControllerRevision extends kinds.KubeObject {
  revision: JsonNumber;
  data?: { spec?: { template?: kinds.PodTemplateSpec & { $patch?: 'replace' } } };
}

function type<T>(apiVersion: string, kind: string): ResourceType<T> {
  return { apiVersion, kind, plural: `${kind.toLowerCase()}s`, namespaced: true };
}

export const PVCS = type<kinds.PersistentVolumeClaim>('v1', 'PersistentVolumeClaim');
export const CONTROLLER_REVISIONS = type<ControllerRevision>('apps/v1', 'ControllerRevision');
export const CRON_JOBS = type<CronJob>('batch/v1', 'CronJob');
export const DAEMON_SETS = type<DaemonSet>('apps/v1', 'DaemonSet');
export const DEPLOYMENTS = type<Deployment>('apps/v1', 'Deployment');
export const JOBS = type<Job>('batch/v1', 'Job');
export const REPLICA_SETS = type<ReplicaSet>('apps/v1', 'ReplicaSet');
export const REPLICATION_CONTROLLERS = type<ReplicationController>('v1', 'ReplicationController');
export const STATEFUL_SETS = type<StatefulSet>('apps/v1', 'StatefulSet');

export const TEMPLATE_HASH_LABEL = 'pod-template-hash';
export const REVISION_HASH_LABEL = 'controller-revision-hash';
export const TEMPLATE_GENERATION_ANNOTATION = 'deprecated.daemonset.template.generation';
export const REVISION_ANNOTATION = 'deployment.kubernetes.io/revision';
export const REVISION_HISTORY_ANNOTATION = 'deployment.kubernetes.io/revision-history';
export const DESIRED_REPLICAS_ANNOTATION = 'deployment.kubernetes.io/desired-replicas';
export const MAX_REPLICAS_ANNOTATION = 'deployment.kubernetes.io/max-replicas';

/** A Job whose `managedBy` names another controller is left to that one. */
export const JOB_CONTROLLER = 'kubernetes.io/job-controller';

/** The annotations that never pass between a Deployment and its ReplicaSets. */
export const UNSHARED_ANNOTATIONS: readonly string[] = [
  'kubectl.kubernetes.io/last-applied-configuration',
  REVISION_ANNOTATION,
  REVISION_HISTORY_ANNOTATION,
  DESIRED_REPLICAS_ANNOTATION,
  MAX_REPLICAS_ANNOTATION,
];

/** What a workload or a Service asks of its Pods' labels. The core group's selectors are plain maps. */
export function getPodSelector({ apiVersion, spec }: kinds.KubeObject & { spec?: object }): LabelRequirement[] {
  const { selector = {} } = (spec ?? {}) as { selector?: Record<string, string> };
  return toRequirements(apiVersion === 'v1' ? { matchLabels: selector } : selector);
}

/** Of a Deployment or a ReplicaSet; 0 if it has none. */
export function getRevision({ metadata }: kinds.KubeObject): number {
  return Number(metadata?.annotations?.[REVISION_ANNOTATION]) || 0;
}

/** The template that a ReplicaSet was made from. */
export function getDeploymentTemplate({ spec: { template } }: ReplicaSet): kinds.PodTemplateSpec {
  const { [TEMPLATE_HASH_LABEL]: _hash, ...labels } = template?.metadata?.labels ?? {};
  return { ...template, metadata: { ...template?.metadata, labels } };
}

export function getRevisionTemplate({ data }: ControllerRevision): kinds.PodTemplateSpec {
  const { $patch: _directive, ...template } = data?.spec?.template ?? {};
  return template;
}

/** The condition of this type, if it is true. */
export function findTrueCondition<C extends { type: string; status: string }>(
  object: { status?: { conditions?: C[] } },
  ...types: string[]
): C | undefined {
  return object.status?.conditions?.find((condition) => types.includes(condition.type) && condition.status === 'True');
}

/** `Complete` or `Failed`, once a Job has ended and its Pods have stopped. */
export function findFinishedCondition(job: kinds.Job): kinds.Part<kinds.Job['status'], 'conditions'> | undefined {
  return findTrueCondition(job, 'Complete', 'Failed');
}
