// Keeps as many of a Job's Pods running as it has work and parallelism for.
import type { Plan, Rebase, Write } from '../../client/controller/plan.ts';
import type { Job } from '../../kube/types/batch.ts';
import type { Container, Pod } from '../../kube/types/core.ts';
import type { Stored } from '../../kube/types/object-meta.ts';
import {
  BURST_REPLICAS,
  createPod,
  deletePod,
  deletionOrder,
  isActive,
  podFromTemplate,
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

interface SyncState {
  readonly pods: readonly StoredPod[];
  readonly counts: PodCounts;
  readonly now: number;
  readonly rebase: Rebase;
}

type Step = Required<Pick<Plan<Job>, 'writes' | 'requeueAt'>>;

/** The room for a generated name's prefix. */
const MAX_PREFIX = 58;

export function manageJob(job: Stored<Job>, state: SyncState): Step {
  const { pods, counts, now } = state;
  const { parallelism = 1, completions, suspend, completionMode, podReplacementPolicy } = job.spec;
  const active = pods.filter(isActive);
  // Without `completions`, the first success says that the work has run out.
  const work =
    completions === undefined ? (counts.succeeded > 0 ? active.length : Infinity) : completions - counts.succeeded;
  const wanted = suspend ? 0 : Math.max(0, Math.min(parallelism, work));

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
  if (completionMode === 'Indexed') return startIndexes(job, state, { room: vacancies, busy });
  const pod = podFromTemplate(job, job.spec.template, { finalizers: [TRACKING_FINALIZER] });
  return { writes: Array.from({ length: vacancies }, () => createPod(pod)), requeueAt: Infinity };
}

/** The most valuable first. An index needs one Pod, and only while it is open. */
function usefulPods({ spec }: Job, active: readonly StoredPod[], counts: PodCounts): StoredPod[] {
  const ordered = active.toSorted((a, b) => Number(isTracked(b)) - Number(isTracked(a)) || deletionOrder(b, a));
  if (spec.completionMode !== 'Indexed') return ordered;
  const taken = new Set([...counts.completedIndexes, ...counts.failedIndexes]);
  return ordered.filter(
    (pod) => indexOf(pod) < (spec.completions ?? 0) && !taken.has(indexOf(pod)) && taken.add(indexOf(pod)),
  );
}

/** The failures since the last success delay the whole Job, unless each index has a back-off of its own. */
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

function startIndexes(
  job: Stored<Job>,
  state: SyncState,
  { room: vacancies, busy }: { room: number; busy: StoredPod[] },
): Step {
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
    generateName: `${name.slice(0, MAX_PREFIX - `-${index}-`.length)}-${index}-`,
    labels,
    annotations: { ...labels, ...failureCounts(job, failure) },
    finalizers: [TRACKING_FINALIZER],
  });
  const containers = {
    containers: spec.containers.map(withIndex),
    initContainers: spec.initContainers?.map(withIndex),
  };
  return { metadata, spec: { ...spec, ...containers, hostname: `${name}-${index}` } };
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

function withIndex({ env = [], ...container }: Container): Container {
  const variable = {
    name: 'JOB_COMPLETION_INDEX',
    valueFrom: { fieldRef: { fieldPath: `metadata.labels['${INDEX}']` } },
  };
  return { ...container, env: env.some(({ name }) => name === variable.name) ? env : [...env, variable] };
}
