import { isDeepStrictEqual } from 'node:util';
import * as columns from './workload-columns.ts';
import { withTemplateGeneration } from '../../../kube/admission/prepare.ts';
import { formatLabelSelector, getPodSelector } from '../../../kube/machinery/selector.ts';
import {
  type ControllerRevision,
  type DaemonSet,
  type Deployment,
  type ReplicaSet,
  type StatefulSet,
  TEMPLATE_GENERATION_ANNOTATION,
} from '../../../kube/types/apps.ts';
import { type CronJob, type Job, JOB_CONTROLLER } from '../../../kube/types/batch.ts';
import type { ReplicationController } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { POD_TEMPLATE_CHECKS } from './pod.ts';
import type { Scaling, Strategy } from './strategy.ts';

type Workload = KubeObject & { spec?: { replicas?: number }; status?: { replicas?: number } };

export const WORKLOAD_SCALING: Scaling = {
  getScale: (object: Workload) => ({
    specReplicas: object.spec?.replicas ?? 0,
    statusReplicas: object.status?.replicas ?? 0,
    selector: formatLabelSelector(getPodSelector(object)),
  }),
  withReplicas: (object: Workload, replicas): Workload => ({ ...object, spec: { ...object.spec, replicas } }),
};

const SCALABLE = {
  scaling: WORKLOAD_SCALING,
  ...POD_TEMPLATE_CHECKS,
  subresources: {
    scale: <T extends { spec: { replicas?: number } }>(stored: T, sent: T): T => ({
      ...stored,
      spec: { ...stored.spec, replicas: sent.spec.replicas },
    }),
  },
};

const REPLICA_FIELDS = {
  'status.replicas': ({ status }: ReplicaSet | ReplicationController) => String(status?.replicas ?? 0),
};

const DEPLOYMENT: Strategy<Deployment> = {
  ...SCALABLE,
  columns: columns.DEPLOYMENT,
  generationCountsAnnotations: true,
};
const REPLICA_SET: Strategy<ReplicaSet> = { ...SCALABLE, columns: columns.REPLICAS, selectableFields: REPLICA_FIELDS };
const REPLICATION_CONTROLLER: Strategy<ReplicationController> = {
  ...SCALABLE,
  columns: columns.REPLICAS,
  selectableFields: REPLICA_FIELDS,
};
const STATEFUL_SET: Strategy<StatefulSet> = { ...SCALABLE, columns: columns.STATEFUL_SET };
const CRON_JOB: Strategy<CronJob> = { ...POD_TEMPLATE_CHECKS, columns: columns.CRON_JOB };
const CONTROLLER_REVISION: Strategy<ControllerRevision> = { columns: columns.CONTROLLER_REVISION };

const DAEMON_SET: Strategy<DaemonSet> = {
  ...POD_TEMPLATE_CHECKS,
  columns: columns.DAEMON_SET,
  prepareForUpdate(set, old) {
    const generation = Number(old.metadata?.annotations?.[TEMPLATE_GENERATION_ANNOTATION]) || 1;
    return withTemplateGeneration(set, generation + Number(!isDeepStrictEqual(set.spec.template, old.spec.template)));
  },
};

const JOB: Strategy<Job> = {
  ...POD_TEMPLATE_CHECKS,
  columns: columns.JOB,
  selectableFields: { 'status.successful': ({ status }) => String(status?.succeeded ?? 0) },
  warnings(job) {
    const { managedBy = JOB_CONTROLLER } = job.spec;
    const foreign = managedBy === JOB_CONTROLLER ? [] : [`spec.managedBy: only ${managedBy} will run this Job`];
    return [...POD_TEMPLATE_CHECKS.warnings(job), ...foreign];
  },
};

export const WORKLOADS: Readonly<Record<string, Strategy>> = {
  'controllerrevisions.apps': CONTROLLER_REVISION,
  'cronjobs.batch': CRON_JOB,
  'daemonsets.apps': DAEMON_SET,
  'deployments.apps': DEPLOYMENT,
  'jobs.batch': JOB,
  'replicasets.apps': REPLICA_SET,
  replicationcontrollers: REPLICATION_CONTROLLER,
  'statefulsets.apps': STATEFUL_SET,
};
