import { ageOf, humanDuration } from '../../client/age.ts';
import { Field } from '../../kube/machinery/field.ts';
import { getPodTemplate } from '../../kube/machinery/pod.ts';
import { displaySelector } from '../../kube/machinery/selector.ts';
import type { ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet } from '../../kube/types/apps.ts';
import type { CronJob, Job } from '../../kube/types/batch.ts';
import type { PodTemplate, ReplicationController } from '../../kube/types/core.ts';
import { qualifiedKind } from '../../kube/types/group-version.ts';
import { controllerOf, findTrueCondition, type KubeObject } from '../../kube/types/meta.ts';
import {
  AGE,
  type Column,
  type Columns,
  formatLabels,
  integerColumn,
  NAME,
  NONE,
  type Printers,
  wide,
} from './columns.ts';
import { POD } from './pod.ts';

function containersColumn(name: string, key: 'name' | 'image'): Column<KubeObject> {
  const cell = (object: KubeObject): string =>
    (getPodTemplate(new Field(object))?.value.spec?.containers ?? []).map((container) => container[key]).join(',');
  return { name, cell };
}

const CONTAINERS = [containersColumn('Containers', 'name'), containersColumn('Images', 'image')];

const DETAILS = wide<Deployment | ReplicaSet | DaemonSet | Job>(...CONTAINERS, {
  name: 'Selector',
  cell: ({ spec }) => displaySelector(spec.selector),
});

const READY: Column<Deployment | StatefulSet> = {
  name: 'Ready',
  cell: ({ spec, status }) => `${status?.readyReplicas ?? 0}/${spec.replicas}`,
};

const POD_TEMPLATE: Columns<PodTemplate> = [
  NAME,
  ...CONTAINERS,
  { name: 'Pod Labels', cell: ({ template }) => formatLabels(template?.metadata?.labels) },
];

const DEPLOYMENT: Columns<Deployment> = [
  NAME,
  READY,
  { name: 'Up-to-date', cell: ({ status }) => status?.updatedReplicas ?? 0 },
  { name: 'Available', cell: ({ status }) => status?.availableReplicas ?? 0 },
  AGE,
  ...DETAILS,
];

const REPLICAS: Columns<ReplicaSet | ReplicationController> = [
  NAME,
  integerColumn('Desired', ({ spec }) => spec.replicas),
  integerColumn('Current', ({ status }) => status?.replicas),
  integerColumn('Ready', ({ status }) => status?.readyReplicas),
  AGE,
];

const REPLICATION_CONTROLLER: Columns<ReplicationController> = [
  ...REPLICAS,
  ...wide<ReplicationController>(...CONTAINERS, { name: 'Selector', cell: ({ spec }) => formatLabels(spec.selector) }),
];

const DAEMON_SET: Columns<DaemonSet> = [
  NAME,
  integerColumn('Desired', ({ status }) => status?.desiredNumberScheduled),
  integerColumn('Current', ({ status }) => status?.currentNumberScheduled),
  integerColumn('Ready', ({ status }) => status?.numberReady),
  integerColumn('Up-to-date', ({ status }) => status?.updatedNumberScheduled),
  integerColumn('Available', ({ status }) => status?.numberAvailable),
  { name: 'Node Selector', cell: ({ spec }) => formatLabels(spec.template.spec?.nodeSelector) },
  AGE,
  ...DETAILS,
];

const JOB: Columns<Job> = [
  NAME,
  { name: 'Status', cell: jobStatus },
  { name: 'Completions', cell: jobCompletions },
  { name: 'Duration', cell: jobDuration },
  AGE,
  ...DETAILS,
];

const CRON_JOB: Columns<CronJob> = [
  NAME,
  { name: 'Schedule', cell: ({ spec }) => spec.schedule },
  { name: 'Timezone', cell: ({ spec }) => spec.timeZone ?? NONE },
  { name: 'Suspend', type: 'boolean', cell: ({ spec }) => (spec.suspend ? 'True' : 'False') },
  integerColumn('Active', ({ status }) => status?.active?.length),
  { name: 'Last Schedule', cell: ({ status }) => (status?.lastScheduleTime ? ageOf(status.lastScheduleTime) : NONE) },
  AGE,
  ...wide<CronJob>(...CONTAINERS, {
    name: 'Selector',
    cell: ({ spec }) => displaySelector(spec.jobTemplate.spec?.selector),
  }),
];

const CONTROLLER_REVISION: Columns<ControllerRevision> = [
  NAME,
  { name: 'Controller', cell: formatController },
  { name: 'Revision', cell: ({ revision }) => revision ?? 0 },
  AGE,
];

export const WORKLOAD_PRINTERS: Printers = {
  'controllerrevisions.apps': CONTROLLER_REVISION,
  'cronjobs.batch': CRON_JOB,
  'daemonsets.apps': DAEMON_SET,
  'deployments.apps': DEPLOYMENT,
  'jobs.batch': JOB,
  pods: POD,
  podtemplates: POD_TEMPLATE,
  'replicasets.apps': [...REPLICAS, ...DETAILS],
  replicationcontrollers: REPLICATION_CONTROLLER,
  'statefulsets.apps': [NAME, READY, AGE, ...wide(...CONTAINERS)],
};

function formatController(revision: ControllerRevision): string {
  const owner = controllerOf(revision);
  if (!owner) return NONE;
  return `${qualifiedKind(owner)}/${owner.name}`;
}

function jobCompletions({ spec: { completions, parallelism = 1 }, status }: Job): string {
  return `${status?.succeeded ?? 0}/${completions ?? (parallelism > 1 ? `1 of ${parallelism}` : 1)}`;
}

function jobDuration({ status: { startTime, completionTime } = {} }: Job): string {
  const end = completionTime ? Date.parse(completionTime) : Date.now();
  return startTime ? humanDuration(end - Date.parse(startTime)) : '';
}

function jobStatus(job: Job): string {
  const first = (...types: string[]): string | undefined => types.find((type) => findTrueCondition(job, type));
  if (job.metadata?.deletionTimestamp) return first('Complete', 'Failed') ?? 'Terminating';
  return first('Complete', 'Failed', 'Suspended', 'FailureTarget', 'SuccessCriteriaMet') ?? 'Running';
}
