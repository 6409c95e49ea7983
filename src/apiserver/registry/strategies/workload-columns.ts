import type { JsonNumber } from '../../../base/json.ts';
import { ageOf, humanDuration } from '../../../client/age.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { formatLabelSelector, getPodSelector, toRequirements } from '../../../kube/machinery/selector.ts';
import type { ControllerRevision, DaemonSet, Deployment, ReplicaSet, StatefulSet } from '../../../kube/types/apps.ts';
import type { CronJob, Job } from '../../../kube/types/batch.ts';
import type { ReplicationController } from '../../../kube/types/core.ts';
import { findTrueCondition, type KubeObject } from '../../../kube/types/meta.ts';
import { AGE, type Column, NAME, NONE, wide } from './strategy.ts';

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

export const DEPLOYMENT: Column<Deployment>[] = [
  NAME,
  READY,
  integerColumn('Up-to-date', ({ status }) => status?.updatedReplicas),
  integerColumn('Available', ({ status }) => status?.availableReplicas),
  AGE,
  ...DETAILS,
];

export const REPLICAS: Column<ReplicaSet | ReplicationController>[] = [
  NAME,
  integerColumn('Desired', ({ spec }) => spec.replicas),
  integerColumn('Current', ({ status }) => status?.replicas),
  integerColumn('Ready', ({ status }) => status?.readyReplicas),
  AGE,
  ...DETAILS,
];

export const STATEFUL_SET: Column<StatefulSet>[] = [NAME, READY, AGE, ...CONTAINERS];

export const DAEMON_SET: Column<DaemonSet>[] = [
  NAME,
  integerColumn('Desired', ({ status }) => status?.desiredNumberScheduled),
  integerColumn('Current', ({ status }) => status?.currentNumberScheduled),
  integerColumn('Ready', ({ status }) => status?.numberReady),
  integerColumn('Up-to-date', ({ status }) => status?.updatedNumberScheduled),
  integerColumn('Available', ({ status }) => status?.numberAvailable),
  {
    name: 'Node Selector',
    cell: ({ spec }) => formatLabelSelector(toRequirements({ matchLabels: spec.template.spec?.nodeSelector })) || NONE,
  },
  AGE,
  ...DETAILS,
];

export const JOB: Column<Job>[] = [
  NAME,
  { name: 'Status', cell: jobState },
  {
    name: 'Completions',
    cell: ({ spec: { completions, parallelism = 1 }, status }) =>
      `${status?.succeeded ?? 0}/${completions ?? (parallelism > 1 ? `1 of ${parallelism}` : 1)}`,
  },
  {
    name: 'Duration',
    cell: ({ status: { startTime, completionTime } = {} }) =>
      startTime
        ? humanDuration((completionTime ? Date.parse(completionTime) : Date.now()) - Date.parse(startTime))
        : '',
  },
  AGE,
  ...DETAILS,
];

export const CRON_JOB: Column<CronJob>[] = [
  NAME,
  { name: 'Schedule', cell: ({ spec }) => spec.schedule },
  { name: 'Timezone', cell: ({ spec }) => spec.timeZone ?? NONE },
  { name: 'Suspend', type: 'boolean', cell: ({ spec }) => (spec.suspend ? 'True' : 'False') },
  integerColumn('Active', ({ status }) => status?.active?.length),
  { name: 'Last Schedule', cell: ({ status }) => (status?.lastScheduleTime ? ageOf(status.lastScheduleTime) : NONE) },
  AGE,
  ...DETAILS,
];

export const CONTROLLER_REVISION: Column<ControllerRevision>[] = [
  NAME,
  {
    name: 'Controller',
    cell({ metadata }) {
      const owner = metadata?.ownerReferences?.find(({ controller }) => controller);
      return owner
        ? `${[owner.kind.toLowerCase(), ...owner.apiVersion.split('/').slice(0, -1)].join('.')}/${owner.name}`
        : NONE;
    },
  },
  integerColumn('Revision', ({ revision }) => revision),
  AGE,
];

function jobState(job: Job): string {
  const first = (...types: string[]): string | undefined => types.find((type) => findTrueCondition(job, type));
  if (job.metadata?.deletionTimestamp) return first('Complete', 'Failed') ?? 'Terminating';
  return first('Complete', 'Failed', 'Suspended', 'FailureTarget', 'SuccessCriteriaMet') ?? 'Running';
}
