import { isDeepStrictEqual } from 'node:util';
import type { CronJob, DaemonSet, Deployment, Job, Part, ReplicationController, StatefulSet } from '../kinds.ts';
import { constants, type Defaulter } from './defaulter.ts';

function defaultJob({ metadata = {}, spec }: Job): void {
  if (!spec) return;
  if (spec.parallelism === undefined) spec.completions ??= 1;
  spec.parallelism ??= 1;
  spec.backoffLimit ??= spec.backoffLimitPerIndex === undefined ? 6 : 2 ** 31 - 1;
  spec.completionMode ??= 'NonIndexed';
  spec.suspend ??= false;
  spec.manualSelector ??= false;
  spec.podReplacementPolicy ??= spec.podFailurePolicy ? 'Failed' : 'TerminatingOrFailed';
  for (const { onPodConditions = [] } of spec.podFailurePolicy?.rules ?? []) {
    for (const pattern of onPodConditions) pattern.status ||= 'True';
  }
  const labels = spec.template.metadata?.labels;
  if (labels) metadata.labels ??= { ...labels };
}

/** The selector and labels that the API server gives a new Job once it has a name and a UID. */
export function withJobSelector(original: Job): Job {
  const { metadata: { name = '', uid = '' } = {}, spec } = original;
  if (!spec || spec.manualSelector) return original;
  const owner = { 'batch.kubernetes.io/controller-uid': uid };
  const generated = { ...owner, 'controller-uid': uid, 'batch.kubernetes.io/job-name': name, 'job-name': name };
  const metadata = { ...spec.template.metadata, labels: { ...generated, ...spec.template.metadata?.labels } };
  const selector = { ...spec.selector, matchLabels: { ...owner, ...spec.selector?.matchLabels } };
  // A Job without labels of its own has its template's.
  const labels = original.metadata?.labels;
  const inherits = !labels || isDeepStrictEqual(labels, spec.template.metadata?.labels);
  return {
    ...original,
    metadata: { ...original.metadata, labels: inherits ? { ...metadata.labels } : labels },
    spec: { ...spec, selector, template: { ...spec.template, metadata } },
  };
}

export const WORKLOAD_DEFAULTERS: Record<string, Defaulter> = {
  'apps.DeploymentSpec': constants({ replicas: 1, revisionHistoryLimit: 10, progressDeadlineSeconds: 600 }),
  'apps.DeploymentStrategy': (strategy: Part<Deployment['spec'], 'strategy'>) => {
    if ((strategy.type ??= 'RollingUpdate') !== 'RollingUpdate') return;
    strategy.rollingUpdate = { maxUnavailable: '25%', maxSurge: '25%', ...strategy.rollingUpdate };
  },
  'apps.DaemonSetSpec': constants({ revisionHistoryLimit: 10 }),
  'apps.DaemonSetUpdateStrategy': (strategy: Part<DaemonSet['spec'], 'updateStrategy'>) => {
    if ((strategy.type ??= 'RollingUpdate') !== 'RollingUpdate') return;
    strategy.rollingUpdate = { maxUnavailable: 1, maxSurge: 0, ...strategy.rollingUpdate };
  },
  'apps.ReplicaSetSpec': constants({ replicas: 1 }),
  'apps.StatefulSetSpec': (spec: Part<StatefulSet, 'spec'>) => {
    spec.replicas ??= 1;
    spec.revisionHistoryLimit ??= 10;
    spec.serviceName ??= '';
    spec.podManagementPolicy ??= 'OrderedReady';
    const retention = spec.persistentVolumeClaimRetentionPolicy;
    spec.persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Retain', whenScaled: 'Retain', ...retention };
    for (const claim of spec.volumeClaimTemplates ?? []) {
      Object.assign(claim, { apiVersion: 'v1', kind: 'PersistentVolumeClaim' });
    }
  },
  'apps.StatefulSetUpdateStrategy': (strategy: Part<StatefulSet['spec'], 'updateStrategy'>) => {
    if (strategy.type === undefined) strategy.rollingUpdate ??= {};
    strategy.type ??= 'RollingUpdate';
    if (strategy.type === 'RollingUpdate' && strategy.rollingUpdate) strategy.rollingUpdate.partition ??= 0;
  },
  'apps.StatefulSetOrdinals': constants({ start: 0 }),
  'core.ReplicationController': ({ metadata = {}, spec = {} }: ReplicationController) => {
    const labels = spec.template?.metadata?.labels;
    if (!labels) return;
    spec.selector ??= { ...labels };
    metadata.labels ??= { ...labels };
  },
  'batch.Job': defaultJob,
  'batch.CronJobSpec': (spec: Part<CronJob, 'spec'>) => {
    spec.concurrencyPolicy ??= 'Allow';
    spec.suspend ??= false;
    spec.successfulJobsHistoryLimit ??= 3;
    spec.failedJobsHistoryLimit ??= 1;
  },
  'autoscaling.HorizontalPodAutoscalerSpec': constants({ minReplicas: 1 }),
};
