import { parseCron } from '../../machinery/cron.ts';
import { withJobSelector } from '../../machinery/decode/defaults.ts';
import type { Field, Format } from '../../machinery/field.ts';
import { dnsLabel, domainPrefixedPath, qualifiedName } from '../../machinery/formats.ts';
import { matchesLabels, toRequirements } from '../../machinery/selector.ts';
import type { CronJob, Job, JobSpec } from '../../types/batch.ts';
import type { PodTemplateSpec } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';
import { validateSelectsTemplate } from './apps.ts';
import { omit, validateImmutable } from './immutable.ts';
import { effectiveName, validateLabelSelector } from './metadata.ts';
import { validatePodTemplate } from './pod.ts';

// prettier-ignore
const COUNTS = [
  'parallelism', 'completions', 'activeDeadlineSeconds', 'backoffLimit', 'ttlSecondsAfterFinished',
  'backoffLimitPerIndex', 'maxFailedIndexes',
] as const;
const MAX_RULES = 20;

export function validateJob(job: Field<Job>): void {
  // A manifest may lack the UID and the name, which the API server assigns before it validates.
  const { uid = 'uid-from-the-server' } = job.value.metadata ?? {};
  const name = effectiveName(job.value.metadata) ?? '';
  const spec = job.with(withJobSelector({ ...job.value, metadata: { name, uid } })).at('spec');
  validateJobSpec(spec);
  const selector = spec.at('selector');
  selector.require();
  const isValid = validateLabelSelector(selector);
  if (isValid) validateSelectsTemplate(selector.value, spec.at('template'));
  if (!spec.value.manualSelector) {
    const { template } = withJobSelector({ metadata: { name, uid }, spec: { template: {} } }).spec;
    const generated = template.metadata?.labels;
    for (const [key, value] of Object.entries(generated ?? {})) {
      const label = spec.at('template').at('metadata').at('labels').entry(key);
      if (label.value !== value) label.invalid('must be left for the server to set, unless manualSelector is true');
    }
    if (isValid && !matchesLabels(toRequirements(selector.value ?? {}), generated)) {
      selector.invalid('`selector` not auto-generated', 'Remove it, or set manualSelector to true.');
    }
  }
  const { completionMode, completions = 0 } = spec.value;
  if (completionMode === 'Indexed' && completions > 0 && dnsLabel(`${name}-${completions - 1}`)) {
    const problem = `the last Pod's hostname, ${name}-${completions - 1}, would not be a DNS label`;
    job.at('metadata').at('name').invalid(problem);
  }
}

export function validateCronJob(cronJob: Field<CronJob>, { creating }: { creating: boolean }): void {
  // The controller appends 11 characters to form a Job's name.
  const name = cronJob.at('metadata').at('name').with(effectiveName(cronJob.value.metadata));
  if (creating && (name.value?.length ?? 0) > 52) name.invalid('must be no more than 52 characters');
  const spec = cronJob.at('spec');
  validateSchedule(spec);
  spec.at('concurrencyPolicy').oneOf(['Allow', 'Forbid', 'Replace']);
  for (const key of ['startingDeadlineSeconds', 'successfulJobsHistoryLimit', 'failedJobsHistoryLimit'] as const) {
    spec.at(key).atLeast(0);
  }
  spec.at('jobTemplate').when('spec', (job) => {
    validateJobSpec(job);
    job.get('selector')?.invalid('`selector` will be auto-generated');
    job.at('manualSelector').oneOf([false]);
  });
}

function validateJobSpec(spec: Field<JobSpec>): void {
  const { completionMode, podFailurePolicy } = spec.value;
  for (const key of COUNTS) spec.get(key)?.atLeast(0);
  if (spec.value.maxFailedIndexes !== undefined)
    spec.at('backoffLimitPerIndex').require('when maxFailedIndexes is specified');
  spec.get('managedBy')?.requireMatch(domainPrefixedPath);
  spec.get('managedBy')?.atMostBytes(63);
  spec.at('completionMode').oneOf(['NonIndexed', 'Indexed']);
  if (completionMode === 'Indexed') validateIndexed(spec);
  else {
    for (const key of ['backoffLimitPerIndex', 'maxFailedIndexes', 'successPolicy'] as const) {
      spec.get(key)?.invalid('requires indexed completion mode');
    }
  }
  const rules = spec.at('podFailurePolicy').at('rules');
  rules.atMostItems(MAX_RULES);
  for (const rule of rules.items()) validateFailureRule(rule, spec.value);
  spec.at('podReplacementPolicy').oneOf(podFailurePolicy ? ['Failed'] : ['Failed', 'TerminatingOrFailed']);
  validatePodTemplate(spec.at('template'));
  const restart = spec.at('template').at('spec').at('restartPolicy');
  if (restart.value === 'Always') restart.required('valid values: "OnFailure", "Never"');
  else if (restart.oneOf(['OnFailure', 'Never']) && podFailurePolicy && restart.value !== 'Never') {
    restart.invalid('only "Never" is supported when podFailurePolicy is specified');
  }
}

function validateIndexed(spec: Field<JobSpec>): void {
  const { completions = Infinity, backoffLimitPerIndex } = spec.value;
  spec.at('completions').require('when completion mode is Indexed');
  const isLarge = completions > 100_000 && completions < Infinity && backoffLimitPerIndex !== undefined;
  if (isLarge) spec.at('maxFailedIndexes').require('when completions is above 100000');
  const max = isLarge ? 10_000 : 100_000;
  spec.at('parallelism').atMost(max);
  spec.at('maxFailedIndexes').atMost(Math.min(max, completions));
  spec.when('successPolicy', (policy) => {
    policy.at('rules').require();
    policy.at('rules').atMostItems(MAX_RULES);
    for (const rule of policy.list('rules')) validateSuccessRule(rule, completions);
  });
}

function validateSuccessRule(rule: Field<Part<JobSpec['successPolicy'], 'rules'>>, completions: number): void {
  const { succeededCount, succeededIndexes } = rule.value;
  if (succeededCount === undefined && succeededIndexes === undefined)
    rule.required('succeededCount or succeededIndexes');
  rule.at('succeededIndexes').atMostBytes(64 * 1024);
  const indexes = succeededIndexes === undefined ? Infinity : countIndexes(succeededIndexes, completions);
  if (indexes === undefined)
    rule.at('succeededIndexes').invalid('must be rising indexes or ranges below completions, as in "0,2-4"');
  rule.at('succeededCount').between(0, Math.min(completions, indexes ?? 0));
}

function countIndexes(text: string, completions: number): number | undefined {
  let [count, last] = [0, -1];
  for (const interval of text ? text.split(',') : []) {
    const [, from, to] = /^\+?(\d+)(?:-\+?(\d+))?$/.exec(interval) ?? [];
    const [start, end] = [Number(from), Number(to ?? from)];
    if (!(start > last && end < completions && (to === undefined || end > start))) return undefined;
    count += end - start + 1;
    last = end;
  }
  return count;
}

function validateFailureRule(rule: Field<Part<JobSpec['podFailurePolicy'], 'rules'>>, spec: JobSpec): void {
  const { action, onExitCodes, onPodConditions } = rule.value;
  rule.at('action').requireOneOf(['Count', 'FailIndex', 'FailJob', 'Ignore']);
  if (action === 'FailIndex' && spec.backoffLimitPerIndex === undefined)
    rule.at('action').invalid('requires backoffLimitPerIndex');
  if (!onExitCodes === !onPodConditions) rule.invalid('must specify exactly one of onExitCodes and onPodConditions');
  rule.at('onPodConditions').atMostItems(MAX_RULES);
  for (const pattern of rule.list('onPodConditions')) {
    pattern.at('type').match(qualifiedName);
    pattern.at('status').oneOf(['False', 'True', 'Unknown']);
  }
  rule.when('onExitCodes', (codes) => {
    const { containerName, operator, values } = codes.value;
    const { containers = [], initContainers = [] } = spec.template.spec ?? {};
    codes.at('operator').requireOneOf(['In', 'NotIn']);
    if (![...containers, ...initContainers].some(({ name }) => name === containerName)) {
      codes.get('containerName')?.invalid('must be one of the container or initContainer names in the pod template');
    }
    if (values.length === 0) codes.at('values').invalid('at least one value is required');
    codes.at('values').atMostItems(255);
    const seen = new Set<number>();
    for (const code of codes.list('values')) {
      if (operator === 'In' && code.value === 0) code.invalid('must not be 0 for the In operator');
      code.unique(seen);
    }
    if (values.some((code, index) => code < (values[index - 1] ?? code))) codes.at('values').invalid('must be ordered');
  });
}

export function validateSchedule(spec: Field<Pick<CronJob['spec'], 'schedule' | 'timeZone'>>): void {
  spec.at('schedule').requireMatch(cronSchedule);
  spec.at('timeZone').match(timeZone);
}

const cronSchedule: Format = (schedule) => {
  const parsed = parseCron(schedule);
  return typeof parsed === 'string' ? parsed : undefined;
};

/** The three-letter names in the tz database. Intl also accepts others, such as PST. */
const SHORT_ZONES = 'CET EET EST GMT HST MET MST PRC ROC ROK UCT UTC WET'.split(' ');

const timeZone: Format = (name) => {
  const problem = 'must be a name in the tz database, such as Europe/Berlin';
  if (!/^[A-Z][\w+-]*(?:\/[A-Z][\w+-]*)*$/.test(name) || (name.length === 3 && !SHORT_ZONES.includes(name)))
    return problem;
  try {
    const known = new Intl.DateTimeFormat('en', { timeZone: name }).resolvedOptions().timeZone;
    // Intl ignores case, but the API server doesn't.
    return known !== name && known.toLowerCase() === name.toLowerCase() ? problem : undefined;
  } catch {
    return problem;
  }
};

// prettier-ignore
const IMMUTABLE_IN_JOB = [
  'selector', 'completionMode', 'podFailurePolicy', 'backoffLimitPerIndex', 'managedBy', 'successPolicy',
] as const;

export function validateJobUpdate(job: Field<Job>, { spec: before, status }: Job): void {
  const spec = job.at('spec');
  for (const key of IMMUTABLE_IN_JOB) validateImmutable(spec.at(key), before[key]);
  const { completionMode, completions, parallelism, template } = spec.value;
  if (completionMode !== 'Indexed') validateImmutable(spec.at('completions'), before.completions);
  else if (completions !== before.completions && completions !== parallelism) {
    spec.at('completions').invalid('can only be modified in tandem with spec.parallelism');
  }
  // The scheduling constraints may change while a Job is suspended and has never started.
  const canReschedule = before.suspend && !status?.startTime;
  const [after, old] = canReschedule ? [template, before.template].map(withoutScheduling) : [template, before.template];
  validateImmutable(spec.at('template').with(after), old);
}

function withoutScheduling({ metadata, spec }: PodTemplateSpec): object {
  const affinity = omit(spec?.affinity, ['nodeAffinity']);
  return {
    metadata: omit(metadata, ['labels', 'annotations']),
    spec: { ...omit(spec, ['nodeSelector', 'tolerations', 'schedulingGates']), affinity },
  };
}
