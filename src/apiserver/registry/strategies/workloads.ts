import { isDeepStrictEqual } from 'node:util';
import { withTemplateGeneration } from '../../../kube/admission/prepare.ts';
import { formatLabelSelector, getPodSelector } from '../../../kube/machinery/selector.ts';
import {
  type DaemonSet,
  type Deployment,
  type ReplicaSet,
  TEMPLATE_GENERATION_ANNOTATION,
} from '../../../kube/types/apps.ts';
import { type Job, JOB_CONTROLLER } from '../../../kube/types/batch.ts';
import type { ReplicationController } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { POD_TEMPLATE_CHECKS } from './pod.ts';
import type { Scaling, Strategies, Strategy } from './strategy.ts';

type Workload = KubeObject & { spec?: { replicas?: number }; status?: { replicas?: number } };

export const WORKLOAD_SCALING: Scaling = {
  getScale: (object: Workload) => ({
    specReplicas: object.spec?.replicas ?? 0,
    statusReplicas: object.status?.replicas ?? 0,
    selector: formatLabelSelector(getPodSelector(object)),
  }),
  withReplicas: (object: Workload, replicas): Workload => ({ ...object, spec: { ...object.spec, replicas } }),
};

const SCALABLE = { ...POD_TEMPLATE_CHECKS, scaling: WORKLOAD_SCALING };

const DEPLOYMENT: Strategy<Deployment> = { ...SCALABLE, generationCountsAnnotations: true };

const REPLICA_SET: Strategy<ReplicaSet | ReplicationController> = {
  ...SCALABLE,
  selectableFields: { 'status.replicas': ({ status }) => String(status?.replicas ?? 0) },
};

const DAEMON_SET: Strategy<DaemonSet> = {
  ...POD_TEMPLATE_CHECKS,
  prepareForUpdate(set, old) {
    const generation = Number(old.metadata?.annotations?.[TEMPLATE_GENERATION_ANNOTATION]) || 1;
    return withTemplateGeneration(set, generation + Number(!isDeepStrictEqual(set.spec.template, old.spec.template)));
  },
};

const JOB: Strategy<Job> = {
  ...POD_TEMPLATE_CHECKS,
  orphansByDefault: true,
  selectableFields: { 'status.successful': ({ status }) => String(status?.succeeded ?? 0) },
  warnings(job) {
    const { managedBy = JOB_CONTROLLER } = job.spec;
    const isExternal = managedBy !== JOB_CONTROLLER;
    return [...POD_TEMPLATE_CHECKS.warnings(job), isExternal && `spec.managedBy: only ${managedBy} will run this Job`];
  },
};

export const WORKLOAD_STRATEGIES: Strategies = {
  'cronjobs.batch': POD_TEMPLATE_CHECKS,
  'daemonsets.apps': DAEMON_SET,
  'deployments.apps': DEPLOYMENT,
  'jobs.batch': JOB,
  'replicasets.apps': REPLICA_SET,
  replicationcontrollers: { ...REPLICA_SET, orphansByDefault: true },
  'statefulsets.apps': SCALABLE,
};
