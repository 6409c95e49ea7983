import type { Field } from '../field.ts';
import type { Deployment, Job, PodTemplateSpec, StatefulSet } from '../kinds.ts';
import { validateImmutable, forbidDifference, omit } from './unchanged.ts';

export function validateSelectorUpdate(controller: Field<Deployment>, old: Deployment): void {
  validateImmutable(controller.at('spec').at('selector'), old.spec?.selector);
}

// prettier-ignore
const MUTABLE_IN_STATEFUL_SET = [
  'replicas', 'ordinals', 'template', 'updateStrategy', 'revisionHistoryLimit',
  'persistentVolumeClaimRetentionPolicy', 'minReadySeconds',
] as const;

export function validateStatefulSetUpdate(set: Field<StatefulSet>, old: StatefulSet): void {
  const names = MUTABLE_IN_STATEFUL_SET.map((key) => `'${key}'`).join(', ');
  forbidDifference(
    set.at('spec'),
    [omit(set.value.spec, MUTABLE_IN_STATEFUL_SET), omit(old.spec, MUTABLE_IN_STATEFUL_SET)],
    `updates to statefulset spec for fields other than ${names} are forbidden`,
  );
}

// prettier-ignore
const IMMUTABLE_IN_JOB = [
  'selector', 'completionMode', 'podFailurePolicy', 'backoffLimitPerIndex', 'managedBy', 'successPolicy',
] as const;

export function validateJobUpdate(job: Field<Job>, { spec: before, status }: Job): void {
  const spec = job.get('spec');
  if (!spec || !before) return;
  for (const key of IMMUTABLE_IN_JOB) validateImmutable(spec.at(key), before[key]);
  const { completionMode, completions, parallelism, template } = spec.value;
  if (completionMode !== 'Indexed') validateImmutable(spec.at('completions'), before.completions);
  else if (completions !== before.completions && completions !== parallelism) {
    spec.at('completions').invalid('can only be modified in tandem with spec.parallelism');
  }
  // A Job that has never run may still be steered to other nodes.
  const canReschedule = before.suspend && !status?.startTime;
  const immutablePart = (each: PodTemplateSpec): object =>
    canReschedule
      ? {
          metadata: omit(each.metadata, ['labels', 'annotations']),
          spec: {
            ...omit(each.spec, ['nodeSelector', 'tolerations', 'schedulingGates']),
            affinity: omit(each.spec?.affinity, ['nodeAffinity']),
          },
        }
      : each;
  validateImmutable(spec.at('template').with(immutablePart(template)), immutablePart(before.template));
}
