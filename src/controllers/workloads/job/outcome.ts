// Whether a Job has failed or succeeded. The first answer stands, whatever its remaining Pods still do.
import type { Job } from '../../../kube/types/workloads.ts';
import { isActive, restartsOf, type StoredPod } from '../pods.ts';
import { hasFailed, rulingOn } from './failures.ts';
import { parseRanges } from './indexes.ts';
import { isTracked, type Tally } from './tally.ts';

export interface Outcome {
  readonly type: 'FailureTarget' | 'SuccessCriteriaMet';
  readonly reason: string;
  readonly message: string;
}

export interface Evidence {
  readonly pods: readonly StoredPod[];
  readonly tally: Tally;
  readonly isOverdue: boolean;
}

export function outcomeOf(job: Job, evidence: Evidence): Outcome | undefined {
  const failure = whyFailed(job, evidence);
  if (failure) return { type: 'FailureTarget', reason: failure[0], message: failure[1] };
  const success = whySucceeded(job, evidence);
  return success && { type: 'SuccessCriteriaMet', reason: success[0], message: success[1] };
}

type Why = [reason: string, message: string];

function whyFailed(job: Job, { pods, tally, isOverdue }: Evidence): Why | undefined {
  const { backoffLimit = Infinity, maxFailedIndexes = Infinity, completions = 0, template } = job.spec;
  const rulings = pods.filter((pod) => isTracked(pod) && hasFailed(job, pod)).map((pod) => rulingOn(job, pod));
  const fatal = rulings.find(({ action }) => action === 'FailJob');
  if (fatal) return ['PodFailurePolicy', fatal.message ?? ''];
  const restarting = template.spec?.restartPolicy === 'OnFailure' ? pods.filter(isActive) : [];
  const restarts = restarting.reduce((sum, pod) => sum + restartsOf(pod), 0);
  if (tally.failed > backoffLimit || restarts >= Math.max(1, backoffLimit)) {
    return ['BackoffLimitExceeded', 'Job has reached the specified backoff limit'];
  }
  if (isOverdue) return ['DeadlineExceeded', 'Job was active longer than specified deadline'];
  const failed = tally.failedIndexes.size;
  if (failed > maxFailedIndexes) {
    return ['MaxFailedIndexesExceeded', 'Job has exceeded the specified maximal number of failed indexes'];
  }
  return failed > 0 && failed + tally.succeeded >= completions
    ? ['FailedIndexes', 'Job has failed indexes']
    : undefined;
}

function whySucceeded({ spec }: Job, { pods, tally }: Evidence): Why | undefined {
  const rule = (spec.successPolicy?.rules ?? []).findIndex(({ succeededIndexes, succeededCount }) => {
    const ranges = succeededIndexes === undefined ? [[0, Infinity] as const] : parseRanges(succeededIndexes);
    const done = [...tally.completedIndexes].filter((index) =>
      ranges.some(([first, last]) => index >= first && index <= last),
    );
    const needed = succeededCount ?? ranges.reduce((sum, [first, last]) => sum + last - first + 1, 0);
    return done.length >= Math.max(1, needed);
  });
  if (rule >= 0) return ['SuccessPolicy', `Matched rules at index ${rule}`];
  const isComplete = tally.succeeded >= (spec.completions ?? 1) && !pods.some(isActive);
  return isComplete ? ['CompletionsReached', 'Reached expected number of succeeded pods'] : undefined;
}
