// Decides whether a Job has failed or succeeded. The first decision is final, whatever the remaining Pods do.
import type { Job } from '../../kube/types/batch.ts';
import { isActive, restartsOf, type StoredPod } from '../workload/pods.ts';
import { hasFailed, matchFailurePolicy } from './failures.ts';
import { parseRanges } from './indexes.ts';
import { isTracked, type PodCounts } from './tracking.ts';

/** An interim condition, which later becomes `Failed` or `Complete`. */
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
  return findFailure(job, progress) ?? findSuccess(job, progress);
}

const failure = (reason: string, message: string): Outcome => ({ type: 'FailureTarget', reason, message });
const success = (reason: string, message: string): Outcome => ({ type: 'SuccessCriteriaMet', reason, message });

function findFailure(job: Job, { pods, counts, isOverdue }: JobProgress): Outcome | undefined {
  const { backoffLimit = Infinity, maxFailedIndexes = Infinity, completions = 0, template } = job.spec;
  const failedPods = pods.filter((pod) => isTracked(pod) && hasFailed(job, pod));
  const fatal = failedPods.map((pod) => matchFailurePolicy(job, pod)).find(({ action }) => action === 'FailJob');
  if (fatal) return failure('PodFailurePolicy', fatal.message ?? '');
  const restarting = template.spec?.restartPolicy === 'OnFailure' ? pods.filter(isActive) : [];
  const restarts = restarting.reduce((sum, pod) => sum + restartsOf(pod), 0);
  if (counts.failed > backoffLimit || restarts >= Math.max(1, backoffLimit)) {
    return failure('BackoffLimitExceeded', 'Job has reached the specified backoff limit');
  }
  if (isOverdue) return failure('DeadlineExceeded', 'Job was active longer than specified deadline');
  const failed = counts.failedIndexes.size;
  if (failed > maxFailedIndexes) {
    return failure('MaxFailedIndexesExceeded', 'Job has exceeded the specified maximal number of failed indexes');
  }
  const areAllFinished = failed + counts.succeeded >= completions;
  return failed > 0 && areAllFinished ? failure('FailedIndexes', 'Job has failed indexes') : undefined;
}

function findSuccess({ spec }: Job, { pods, counts }: JobProgress): Outcome | undefined {
  const rule = (spec.successPolicy?.rules ?? []).findIndex(({ succeededIndexes, succeededCount }) => {
    const ranges = succeededIndexes === undefined ? [[0, Infinity] as const] : parseRanges(succeededIndexes);
    const done = [...counts.completedIndexes].filter((index) =>
      ranges.some(([first, last]) => index >= first && index <= last),
    );
    const needed = succeededCount ?? ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
    return done.length >= Math.max(1, needed);
  });
  if (rule >= 0) return success('SuccessPolicy', `Matched rules at index ${rule}`);
  const isComplete = counts.succeeded >= (spec.completions ?? 1) && !pods.some(isActive);
  return isComplete ? success('CompletionsReached', 'Reached expected number of succeeded pods') : undefined;
}
