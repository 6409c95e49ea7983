// Whether a Job has failed or succeeded. The first answer stands, whatever its remaining Pods still do.
import type { Job } from '../../kube/types/batch.ts';
import { isActive, restartsOf, type StoredPod } from '../workload/pods.ts';
import { hasFailed, matchFailurePolicy } from './failures.ts';
import { parseRanges } from './indexes.ts';
import { isTracked, type PodCounts } from './tracking.ts';

export interface Outcome {
  readonly type: 'FailureTarget' | 'SuccessCriteriaMet';
  readonly reason: string;
  readonly message: string;
}

export interface JobProgress {
  readonly pods: readonly StoredPod[];
  readonly counts: PodCounts;
  readonly isOverdue: boolean;
}

export function outcomeOf(job: Job, progress: JobProgress): Outcome | undefined {
  const failure = findFailure(job, progress);
  if (failure) return { type: 'FailureTarget', reason: failure[0], message: failure[1] };
  const success = findSuccess(job, progress);
  return success && { type: 'SuccessCriteriaMet', reason: success[0], message: success[1] };
}

type Cause = [reason: string, message: string];

function findFailure(job: Job, { pods, counts, isOverdue }: JobProgress): Cause | undefined {
  const { backoffLimit = Infinity, maxFailedIndexes = Infinity, completions = 0, template } = job.spec;
  const matches = pods
    .filter((pod) => isTracked(pod) && hasFailed(job, pod))
    .map((pod) => matchFailurePolicy(job, pod));
  const fatal = matches.find(({ action }) => action === 'FailJob');
  if (fatal) return ['PodFailurePolicy', fatal.message ?? ''];
  const restarting = template.spec?.restartPolicy === 'OnFailure' ? pods.filter(isActive) : [];
  const restarts = restarting.reduce((sum, pod) => sum + restartsOf(pod), 0);
  if (counts.failed > backoffLimit || restarts >= Math.max(1, backoffLimit)) {
    return ['BackoffLimitExceeded', 'Job has reached the specified backoff limit'];
  }
  if (isOverdue) return ['DeadlineExceeded', 'Job was active longer than specified deadline'];
  const failed = counts.failedIndexes.size;
  if (failed > maxFailedIndexes) {
    return ['MaxFailedIndexesExceeded', 'Job has exceeded the specified maximal number of failed indexes'];
  }
  return failed > 0 && failed + counts.succeeded >= completions
    ? ['FailedIndexes', 'Job has failed indexes']
    : undefined;
}

function findSuccess({ spec }: Job, { pods, counts }: JobProgress): Cause | undefined {
  const rule = (spec.successPolicy?.rules ?? []).findIndex(({ succeededIndexes, succeededCount }) => {
    const ranges = succeededIndexes === undefined ? [[0, Infinity] as const] : parseRanges(succeededIndexes);
    const done = [...counts.completedIndexes].filter((index) =>
      ranges.some(([first, last]) => index >= first && index <= last),
    );
    const needed = succeededCount ?? ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
    return done.length >= Math.max(1, needed);
  });
  if (rule >= 0) return ['SuccessPolicy', `Matched rules at index ${rule}`];
  const isComplete = counts.succeeded >= (spec.completions ?? 1) && !pods.some(isActive);
  return isComplete ? ['CompletionsReached', 'Reached expected number of succeeded pods'] : undefined;
}
