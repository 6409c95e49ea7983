import { getOwn } from '../../../base/json.ts';
import { humanDuration } from '../../../client/age.ts';
import type { Client } from '../../../client/client.ts';
import { formatLabelSelector, getPodSelector } from '../../../kube/machinery/selector.ts';
import {
  type DaemonSet,
  type Deployment,
  getRevision,
  type ReplicaSet,
  type StatefulSet,
} from '../../../kube/types/apps.ts';
import { type CronJob, findFinishedCondition, type Job } from '../../../kube/types/batch.ts';
import type { PersistentVolumeClaim } from '../../../kube/types/core.ts';
import { controllerOf, type KubeObject } from '../../../kube/types/meta.ts';
import { explainWorkload } from '../../cli/diagnosis/workload.ts';
import { listRevisions, listWorkloadPods } from '../../cli/resource/owned.ts';
import { field, indent, optional, optionalSection, pairs, type Row, section, table, textSection } from './layout.ts';
import { formatTime, labelsAndAnnotations, nameAndNamespace } from './object.ts';
import { describeTemplate } from './pod.ts';

/** Declared as a method, so that each describer may take its own kind of workload. */
type Describer = { describe(workload: KubeObject, client: Client): Row[] | Promise<Row[]> }['describe'];

const DESCRIBERS: Readonly<Record<string, Describer>> = {
  'apps/v1 DaemonSet': describeDaemonSet,
  'apps/v1 Deployment': describeDeployment,
  'apps/v1 ReplicaSet': describeReplicas,
  'apps/v1 StatefulSet': describeStatefulSet,
  'batch/v1 CronJob': describeCronJob,
  'batch/v1 Job': describeJob,
  'v1 ReplicationController': describeReplicas,
};

/** Returns `undefined` if the object is not a workload. */
export async function describeWorkload(client: Client, object: KubeObject, events: Row[]): Promise<Row[] | undefined> {
  const describer = getOwn(DESCRIBERS, `${object.apiVersion} ${object.kind}`);
  if (!describer) return undefined;
  const controller = controllerOf(object);
  const problems = object.kind === 'CronJob' ? [] : await explainWorkload(client, object);
  return [
    ...nameAndNamespace(object),
    ...optional('CreationTimestamp', formatTime(object.metadata?.creationTimestamp)),
    ...labelsAndAnnotations(object),
    ...optional('Selector', formatLabelSelector(getPodSelector(object))),
    ...optional('Controlled By', controller && `${controller.kind}/${controller.name}`),
    ...(await describer(object, client)),
    ...events,
    ...textSection(findFinishedCondition(object as Job) ? 'Why it has failed' : 'What holds it up', problems),
  ];
}

async function describeDeployment(deployment: Deployment, client: Client): Promise<Row[]> {
  const { spec, status = {} } = deployment;
  const { updatedReplicas = 0, replicas = 0, availableReplicas = 0, unavailableReplicas = 0 } = status;
  const rolling = spec.strategy?.rollingUpdate;
  const limits = rolling && `${rolling.maxUnavailable} max unavailable, ${rolling.maxSurge} max surge`;
  const sets = (await listRevisions(client, deployment)).map(({ object }) => object as ReplicaSet);
  const summary = (areNew: boolean): string | undefined =>
    sets
      .filter((set) => (getRevision(set) === getRevision(deployment)) === areNew)
      .map((set) => `${set.metadata?.name} (${set.status?.replicas ?? 0}/${set.spec.replicas} replicas created)`)
      .join(', ') || undefined;
  const counts = `${updatedReplicas} updated | ${replicas} total | ${availableReplicas} available`;
  return [
    ...field('Replicas', `${spec.replicas} desired | ${counts} | ${unavailableReplicas} unavailable`),
    ...field('StrategyType', spec.strategy?.type),
    ...field('MinReadySeconds', spec.minReadySeconds ?? 0),
    ...optional('RollingUpdateStrategy', limits),
    ...describeTemplate(spec.template),
    ...describeConditions(status.conditions),
    ...field('OldReplicaSets', summary(false)),
    ...field('NewReplicaSet', summary(true)),
  ];
}

async function describeReplicas(set: ReplicaSet, client: Client): Promise<Row[]> {
  return [
    ...field('Replicas', `${set.status?.replicas ?? 0} current / ${set.spec.replicas} desired`),
    ...(await podsStatus(set, client)),
    ...describeTemplate(set.spec.template),
    ...describeConditions(set.status?.conditions),
  ];
}

async function describeStatefulSet(set: StatefulSet, client: Client): Promise<Row[]> {
  const { replicas, updateStrategy, template, volumeClaimTemplates = [] } = set.spec;
  const { partition, maxUnavailable } = updateStrategy?.rollingUpdate ?? {};
  return [
    ...field('Replicas', `${replicas} desired | ${set.status?.replicas ?? 0} total`),
    ...field('Update Strategy', updateStrategy?.type),
    ...indent([...optional('Partition', partition), ...optional('MaxUnavailable', maxUnavailable)]),
    ...(await podsStatus(set, client)),
    ...describeTemplate(template),
    ...section('Volume Claims', volumeClaimTemplates.flatMap(describePvcTemplate)),
  ];
}

function describePvcTemplate(pvc: PersistentVolumeClaim): Row[] {
  const { storageClassName, resources, accessModes = [] } = pvc.spec ?? {};
  return [
    ...nameAndNamespace(pvc),
    ...field('StorageClass', storageClassName, ''),
    ...labelsAndAnnotations(pvc),
    ...field('Capacity', resources?.requests?.storage),
    ...field('Access Modes', `[${accessModes.join(' ')}]`),
  ];
}

async function describeDaemonSet(set: DaemonSet, client: Client): Promise<Row[]> {
  const { spec, status } = set;
  const count = (label: string, value = 0): Row => [`${label}: ${value}`];
  return [
    ...field('Node-Selector', pairs(spec.template.spec?.nodeSelector)),
    count('Desired Number of Nodes Scheduled', status?.desiredNumberScheduled),
    count('Current Number of Nodes Scheduled', status?.currentNumberScheduled),
    count('Number of Nodes Scheduled with Up-to-date Pods', status?.updatedNumberScheduled),
    count('Number of Nodes Scheduled with Available Pods', status?.numberAvailable),
    count('Number of Nodes Misscheduled', status?.numberMisscheduled),
    ...(await podsStatus(set, client)),
    ...describeTemplate(spec.template),
  ];
}

function describeJob({ spec, status = {} }: Job): Row[] {
  const { startTime, completionTime, active = 0, ready = 0, succeeded = 0, failed = 0 } = status;
  return [
    ...describeJobSpec(spec),
    ...optional('Suspend', spec.suspend),
    ...optional('Start Time', formatTime(startTime)),
    ...optional('Completed At', formatTime(completionTime)),
    ...optional('Duration', completionTime && humanDuration(Date.parse(completionTime) - Date.parse(startTime ?? ''))),
    ...field('Pods Statuses', `${active} Active (${ready} Ready) / ${succeeded} Succeeded / ${failed} Failed`),
    ...optional('Completed Indexes', status.completedIndexes),
    ...optional('Failed Indexes', status.failedIndexes),
    ...describeTemplate(spec.template),
    ...describeConditions(status.conditions),
  ];
}

function describeJobSpec(spec: Partial<Job['spec']>): Row[] {
  return [
    ...field('Parallelism', spec.parallelism, '<unset>'),
    ...field('Completions', spec.completions, '<unset>'),
    ...optional('Completion Mode', spec.completionMode),
    ...optional('Backoff Limit', spec.backoffLimit),
    ...optional('TTL Seconds After Finished', spec.ttlSecondsAfterFinished),
    ...optional('Active Deadline Seconds', spec.activeDeadlineSeconds && `${spec.activeDeadlineSeconds}s`),
  ];
}

function describeCronJob({ spec, status = {} }: CronJob): Row[] {
  const { startingDeadlineSeconds: deadline, jobTemplate } = spec;
  return [
    ...field('Schedule', spec.schedule),
    ...optional('Time Zone', spec.timeZone),
    ...field('Concurrency Policy', spec.concurrencyPolicy),
    ...field('Suspend', spec.suspend ? 'True' : 'False'),
    ...field('Successful Job History Limit', spec.successfulJobsHistoryLimit),
    ...field('Failed Job History Limit', spec.failedJobsHistoryLimit),
    ...field('Starting Deadline Seconds', deadline === undefined ? '<unset>' : `${deadline}s`),
    ...describeJobSpec(jobTemplate.spec ?? {}),
    ...describeTemplate(jobTemplate.spec?.template),
    ...field('Last Schedule Time', formatTime(status.lastScheduleTime), '<unset>'),
    ...field('Active Jobs', status.active?.map(({ name }) => name).join(', ')),
  ];
}

async function podsStatus(workload: KubeObject, client: Client): Promise<Row[]> {
  const pods = await listWorkloadPods(client, workload);
  const count = (phase: string): number => pods.filter(({ status }) => status?.phase === phase).length;
  const [running, waiting, succeeded, failed] = ['Running', 'Pending', 'Succeeded', 'Failed'].map(count);
  return field('Pods Status', `${running} Running / ${waiting} Waiting / ${succeeded} Succeeded / ${failed} Failed`);
}

function describeConditions(conditions: readonly { type: string; status: string; reason?: string }[] = []): Row[] {
  const rows = conditions.map(({ type, status, reason = '' }) => [type, status, reason]);
  return optionalSection('Conditions', rows.length > 0 ? table(['Type', 'Status', 'Reason'], rows) : []);
}
