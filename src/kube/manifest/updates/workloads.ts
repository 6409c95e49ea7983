import type { Field } from '../field.ts';
import type { Deployment, Job, PodTemplateSpec, StatefulSet } from '../kinds.ts';
import { checkUnchanged, forbidDifference, without } from './unchanged.ts';

export function checkSelectorChange(controller: Field<Deployment>, old: Deployment): void {
  checkUnchanged(controller.at('spec').at('selector'), old.spec?.selector);
}

// prettier-ignore
const MUTABLE_IN_STATEFUL_SET = [
  'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit',
  'persistentVolumeClaimRetentionPolicy', 'minReadySeconds',
] as const;

export function checkStatefulSetChange(set: Field<StatefulSet>, old: StatefulSet): void {
  const names = MUTABLE_IN_STATEFUL_SET.map((key) => `'${key}'`).join(', ');
  forbidDifference(
    set.at('spec'),
    [without(set.value.spec, MUTABLE_IN_STATEFUL_SET), without(old.spec, MUTABLE_IN_STATEFUL_SET)],
    `updates to statefulset spec for fields other than ${names} are forbidden`,
  );
}

// prettier-ignore
const FIXED_IN_JOB = [
  'selector', 'completionMode', 'podFailurePolicy', 'backoffLimitPerIndex', 'managedBy', 'successPolicy',
] as const;

export function checkJobChange(job: Field<Job>, { spec: before, status }: Job): void {
  const spec = job.get('spec');
  if (!spec || !before) return;
  for (const key of FIXED_IN_JOB) checkUnchanged(spec.at(key), before[key]);
  const { completionMode, completions, parallelism, template } = spec.value;
  if (completionMode !== 'Indexed') checkUnchanged(spec.at('completions'), before.completions);
  else if (completions !== before.completions && completions !== parallelism) {
    spec.at('completions').invalid('can only be modified in tandem with spec.parallelism');
  }
  // A Job that has never run may still be steered to other nodes.
  const steerable = before.suspend && !status?.startTime;
  const fixedPart = (each: PodTemplateSpec): object =>
    steerable
      ? {
          metadata: without(each.metadata, ['labels', 'annotations']),
          spec: {
            ...without(each.spec, ['nodeSelector', 'tolerations', 'schedulingGates']),
            affinity: without(each.spec?.affinity, ['nodeAffinity']),
          },
        }
      : each;
  checkUnchanged(spec.at('template').with(fixedPart(template)), fixedPart(before.template));
}
