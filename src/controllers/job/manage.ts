// Creates and deletes a Job's Pods, so that as many run as its parallelism and its remaining completions allow.
import type { Plan, Write } from '../../client/controller/plan.ts';
import type { Job } from '../../kube/types/batch.ts';
import type { Container, Pod } from '../../kube/types/core.ts';
import type { Stored } from '../../kube/types/meta.ts';
import {
  BURST_REPLICAS,
  createPod,
  deletePod,
  deletionOrder,
  isActive,
  podFromTemplate,
  type PodsView,
  type StoredPod,
} from '../workload/pods.ts';
import {
  attemptOf,
  countOf,
  FAILURE_COUNT,
  finishedAt,
  hasFailed,
  hasSucceeded,
  IGNORED_COUNT,
  isTerminating,
  matchFailurePolicy,
  retryAt,
} from './failures.ts';
import { INDEX, indexOf } from './indexes.ts';
import { isTracked, type PodCounts, setTracked, TRACKING_FINALIZER } from './tracking.ts';

interface SyncState extends PodsView {
  readonly counts: PodCounts;
}

type Step = Required<Pick<Plan<Job>, 'writes' | 'requeueAt'>>;

/** The API truncates a longer `generateName`, which would cut the index off. */
const MAX_PREFIX_LENGTH = 58;

export function manageJob(job: Stored<Job>, state: SyncState): Step {
  const { pods, counts, now } = state;
  const { parallelism = 1, completions, suspend, completionMode, podReplacementPolicy } = job.spec;
  const active = pods.filter(isActive);
  // Without `completions` the Job is a work queue, and the first success means that no new Pods are needed.
  const remaining =
    completions === undefined ? (counts.succeeded > 0 ? active.length : Infinity) : completions - counts.succeeded;
  const wanted = suspend ? 0 : Math.max(0, Math.min(parallelism, remaining));

  // A Pod that isn't needed loses its finalizer before it is deleted, so that it doesn't count as a failure.
  const kept = usefulPods(job, active, counts).slice(0, wanted);
  const corrections = active.flatMap((pod): Write[] => {
    if (kept.includes(pod)) return isTracked(pod) ? [] : [setTracked(pod, true)];
    return [isTracked(pod) ? setTracked(pod, false) : deletePod(pod)];
  });
  if (corrections.length > 0) return { writes: corrections.slice(0, BURST_REPLICAS), requeueAt: Infinity };

  const busy = [...active, ...(podReplacementPolicy === 'Failed' ? pods.filter(isTerminating) : [])];
  const vacancies = Math.min(wanted - busy.length, BURST_REPLICAS);
  const backoffUntil = vacancies > 0 ? backoffEnd(job, state) : Infinity;
  if (now < backoffUntil) return { writes: [], requeueAt: backoffUntil };
  if (completionMode === 'Indexed') return startIndexes(job, state, vacancies, busy);
  const pod = podFromTemplate(job, job.spec.template, { finalizers: [TRACKING_FINALIZER] });
  return { writes: Array.from({ length: vacancies }, () => createPod(pod)), requeueAt: Infinity };
}

/** The active Pods, those most worth keeping first. An Indexed Job keeps only one Pod for each unfinished index. */
function usefulPods({ spec }: Job, active: readonly StoredPod[], counts: PodCounts): StoredPod[] {
  const ordered = active.toSorted((a, b) => Number(isTracked(b)) - Number(isTracked(a)) || deletionOrder(b, a));
  if (spec.completionMode !== 'Indexed') return ordered;
  const taken = new Set([...counts.completedIndexes, ...counts.failedIndexes]);
  return ordered.filter(
    (pod) => indexOf(pod) < (spec.completions ?? 0) && !taken.has(indexOf(pod)) && taken.add(indexOf(pod)),
  );
}

/** When the back-off for the failures since the last success ends. With `backoffLimitPerIndex`, each index has its own. */
function backoffEnd(job: Job, { pods, rebase }: SyncState): number {
  if (job.spec.backoffLimitPerIndex !== undefined) return 0;
  const lastSuccess = pods.filter(hasSucceeded).reduce((last, pod) => Math.max(last, finishedAt(pod, rebase)), 0);
  const failures = pods
    .filter((pod) => hasFailed(job, pod) && (isTracked(pod) || !pod.metadata.deletionTimestamp))
    .map((pod) => finishedAt(pod, rebase))
    .filter((time) => time > lastSuccess)
    .sort((a, b) => b - a);
  return failures[0] ? retryAt(failures[0], failures.length) : 0;
}

function startIndexes(job: Stored<Job>, state: SyncState, vacancies: number, busy: StoredPod[]): Step {
  const { pods, counts, now, rebase } = state;
  const { completions = 0, backoffLimitPerIndex } = job.spec;
  const taken = new Set([...counts.completedIndexes, ...counts.failedIndexes, ...busy.map(indexOf)]);
  const failures =
    backoffLimitPerIndex === undefined ? [] : pods.filter((pod) => isTracked(pod) && hasFailed(job, pod));
  const lastFailures = new Map(failures.sort((a, b) => attemptOf(a) - attemptOf(b)).map((pod) => [indexOf(pod), pod]));
  const writes: Write[] = [];
  let requeueAt = Infinity;
  for (let index = 0; index < completions && writes.length < vacancies; index++) {
    if (taken.has(index)) continue;
    const failure = lastFailures.get(index);
    const time = failure ? retryAt(finishedAt(failure, rebase), attemptOf(failure) + 1) : now;
    if (time > now) requeueAt = Math.min(requeueAt, time);
    else writes.push(createPod(indexedPod(job, index, failure)));
  }
  return { writes, requeueAt };
}

function indexedPod(job: Stored<Job>, index: number, failure: StoredPod | undefined): Pod {
  const { name } = job.metadata;
  const labels = { [INDEX]: String(index) };
  const { metadata, spec = { containers: [] } } = podFromTemplate(job, job.spec.template, {
    generateName: `${name.slice(0, MAX_PREFIX_LENGTH - `-${index}-`.length)}-${index}-`,
    labels,
    annotations: { ...labels, ...failureCounts(job, failure) },
    finalizers: [TRACKING_FINALIZER],
  });
  const containers = spec.containers.map(withIndexVariable);
  const initContainers = spec.initContainers?.map(withIndexVariable);
  return { metadata, spec: { ...spec, containers, initContainers, hostname: `${name}-${index}` } };
}

function failureCounts(job: Job, failure: StoredPod | undefined): Record<string, string> {
  if (job.spec.backoffLimitPerIndex === undefined) return {};
  if (!failure) return { [FAILURE_COUNT]: '0' };
  const isIgnored = matchFailurePolicy(job, failure).action === 'Ignore';
  const ignored = countOf(failure, IGNORED_COUNT) + Number(isIgnored);
  return {
    [FAILURE_COUNT]: String(countOf(failure, FAILURE_COUNT) + Number(!isIgnored)),
    ...(ignored > 0 && { [IGNORED_COUNT]: String(ignored) }),
  };
}

function withIndexVariable({ env = [], ...container }: Container): Container {
  const variable = {
    name: 'JOB_COMPLETION_INDEX',
    valueFrom: { fieldRef: { fieldPath: `metadata.labels['${INDEX}']` } },
  };
  return { ...container, env: env.some(({ name }) => name === variable.name) ? env : [...env, variable] };
}
