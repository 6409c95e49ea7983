import { isDeepStrictEqual } from 'node:util';
import type { JsonNumber } from '../../../base/json.ts';
import { ageOf, humanDuration } from '../../../client/age.ts';
import { withTemplateGeneration } from '../../../kube/admission/prepare.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { formatLabelSelector, getPodSelector, toRequirements } from '../../../kube/machinery/selector.ts';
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
import { controllerOf, findTrueCondition, type KubeObject } from '../../../kube/types/meta.ts';
import { POD_TEMPLATE_CHECKS } from './pod.ts';
import { AGE, type Column, NAME, NONE, type Scaling, type Strategies, type Strategy, wide } from './strategy.ts';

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

function integerColumn<T>(name: string, read: (object: T) => JsonNumber | undefined): Column<T> {
  return { name, type: 'integer', cell: (object) => read(object) ?? 0 };
}

function containersColumn(name: string, key: 'name' | 'image'): Column<KubeObject> {
  const cell = (object: KubeObject): string =>
    (getPodTemplate(new Field(object))?.value.spec?.containers ?? []).map((container) => container[key]).join(',');
  return { name, cell };
}

const CONTAINERS = wide(containersColumn('Containers', 'name'), containersColumn('Images', 'image'));
const DETAILS = [
  ...CONTAINERS,
  ...wide<KubeObject>({ name: 'Selector', cell: (object) => formatLabelSelector(getPodSelector(object)) || NONE }),
];

const READY: Column<Deployment | StatefulSet> = {
  name: 'Ready',
  cell: ({ spec, status }) => `${status?.readyReplicas ?? 0}/${spec.replicas}`,
};

const DEPLOYMENT: Strategy<Deployment> = {
  ...SCALABLE,
  generationCountsAnnotations: true,
  columns: [
    NAME,
    READY,
    integerColumn('Up-to-date', ({ status }) => status?.updatedReplicas),
    integerColumn('Available', ({ status }) => status?.availableReplicas),
    AGE,
    ...DETAILS,
  ],
};

const REPLICA_SET: Strategy<ReplicaSet | ReplicationController> = {
  ...SCALABLE,
  selectableFields: { 'status.replicas': ({ status }) => String(status?.replicas ?? 0) },
  columns: [
    NAME,
    integerColumn('Desired', ({ spec }) => spec.replicas),
    integerColumn('Current', ({ status }) => status?.replicas),
    integerColumn('Ready', ({ status }) => status?.readyReplicas),
    AGE,
    ...DETAILS,
  ],
};

const STATEFUL_SET: Strategy<StatefulSet> = { ...SCALABLE, columns: [NAME, READY, AGE, ...CONTAINERS] };

const DAEMON_SET: Strategy<DaemonSet> = {
  ...POD_TEMPLATE_CHECKS,
  prepareForUpdate(set, old) {
    const generation = Number(old.metadata?.annotations?.[TEMPLATE_GENERATION_ANNOTATION]) || 1;
    return withTemplateGeneration(set, generation + Number(!isDeepStrictEqual(set.spec.template, old.spec.template)));
  },
  columns: [
    NAME,
    integerColumn('Desired', ({ status }) => status?.desiredNumberScheduled),
    integerColumn('Current', ({ status }) => status?.currentNumberScheduled),
    integerColumn('Ready', ({ status }) => status?.numberReady),
    integerColumn('Up-to-date', ({ status }) => status?.updatedNumberScheduled),
    integerColumn('Available', ({ status }) => status?.numberAvailable),
    {
      name: 'Node Selector',
      cell: ({ spec }) =>
        formatLabelSelector(toRequirements({ matchLabels: spec.template.spec?.nodeSelector })) || NONE,
    },
    AGE,
    ...DETAILS,
  ],
};

const JOB: Strategy<Job> = {
  ...POD_TEMPLATE_CHECKS,
  selectableFields: { 'status.successful': ({ status }) => String(status?.succeeded ?? 0) },
  warnings(job) {
    const { managedBy = JOB_CONTROLLER } = job.spec;
    const isExternal = managedBy !== JOB_CONTROLLER;
    return [...POD_TEMPLATE_CHECKS.warnings(job), isExternal && `spec.managedBy: only ${managedBy} will run this Job`];
  },
  columns: [
    NAME,
    { name: 'Status', cell: jobStatus },
    { name: 'Completions', cell: jobCompletions },
    { name: 'Duration', cell: jobDuration },
    AGE,
    ...DETAILS,
  ],
};

const CRON_JOB: Strategy<CronJob> = {
  ...POD_TEMPLATE_CHECKS,
  columns: [
    NAME,
    { name: 'Schedule', cell: ({ spec }) => spec.schedule },
    { name: 'Timezone', cell: ({ spec }) => spec.timeZone ?? NONE },
    { name: 'Suspend', type: 'boolean', cell: ({ spec }) => (spec.suspend ? 'True' : 'False') },
    integerColumn('Active', ({ status }) => status?.active?.length),
    { name: 'Last Schedule', cell: ({ status }) => (status?.lastScheduleTime ? ageOf(status.lastScheduleTime) : NONE) },
    AGE,
    ...DETAILS,
  ],
};

const CONTROLLER_REVISION: Strategy<ControllerRevision> = {
  columns: [
    NAME,
    { name: 'Controller', cell: formatController },
    integerColumn('Revision', ({ revision }) => revision),
    AGE,
  ],
};

export const WORKLOAD_STRATEGIES: Strategies = {
  'controllerrevisions.apps': CONTROLLER_REVISION,
  'cronjobs.batch': CRON_JOB,
  'daemonsets.apps': DAEMON_SET,
  'deployments.apps': DEPLOYMENT,
  'jobs.batch': JOB,
  'replicasets.apps': REPLICA_SET,
  replicationcontrollers: REPLICA_SET,
  'statefulsets.apps': STATEFUL_SET,
};

function formatController(revision: ControllerRevision): string {
  const owner = controllerOf(revision);
  if (!owner) return NONE;
  return `${[owner.kind.toLowerCase(), ...owner.apiVersion.split('/').slice(0, -1)].join('.')}/${owner.name}`;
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
