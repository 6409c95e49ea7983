import type { Field } from '../../machinery/field.ts';
import { dnsLabel } from '../../machinery/formats.ts';
import { formatLabelSelector, matchesLabels, toRequirements } from '../../machinery/selector.ts';
import type { DaemonSet, Deployment, ReplicaSet, StatefulSet } from '../../types/apps.ts';
import type { PodTemplateSpec, ReplicationController } from '../../types/core.ts';
import type { LabelSelector, Part } from '../../types/meta.ts';
import { forbidDifference, omit, validateImmutable } from './immutable.ts';
import { validateLabelSelector } from './metadata.ts';
import { validatePodTemplate } from './pod.ts';
import { validatePvcSpec } from './pvc.ts';

interface Controller {
  selector?: LabelSelector;
  template?: PodTemplateSpec;
  replicas?: number;
  minReadySeconds?: number;
}

interface RollingUpdate {
  maxSurge?: number | string;
  maxUnavailable?: number | string;
}

export function validateSelectsTemplate(
  selector: LabelSelector | undefined,
  template: Field<PodTemplateSpec | undefined>,
): void {
  const labels = template.at('metadata').at('labels');
  const unmet = selector && toRequirements(selector).filter((each) => !matchesLabels([each], labels.value));
  if (unmet?.length === 0) return;
  const hint = unmet
    ? `The selector asks for ${formatLabelSelector(unmet)}.`
    : 'There is no selector, so nothing matches it.';
  labels.invalid('`selector` does not match template `labels`', hint);
}

/** These controllers need Pods that run indefinitely. */
function validateLongRunning(template: Field<PodTemplateSpec | undefined>): void {
  const spec = template.at('spec');
  spec.at('restartPolicy').oneOf(['Always']);
  spec.get('activeDeadlineSeconds')?.forbidden('is not supported in the template of a controller');
}

function validateSelection(spec: Field<Controller>): void {
  spec.get('replicas')?.atLeast(0);
  spec.get('minReadySeconds')?.atLeast(0);
  const selector = spec.at('selector');
  if (!validateLabelSelector(selector)) return selector.invalid('invalid label selector');
  if (selector.value && toRequirements(selector.value).length === 0)
    selector.invalid('an empty selector is not allowed');
  validateSelectsTemplate(selector.value, spec.at('template'));
}

function validateController(spec: Field<Controller>): void {
  validateSelection(spec);
  validatePodTemplate(spec.at('template').or({}));
  validateLongRunning(spec.at('template'));
}

export function validateReplicaSet(set: Field<ReplicaSet>): void {
  set.at('spec').at('selector').require();
  validateController(set.at('spec'));
}

export function validateReplicationController(controller: Field<ReplicationController>): void {
  const spec = controller.at('spec');
  spec.get('replicas')?.atLeast(0);
  spec.get('minReadySeconds')?.atLeast(0);
  spec.at('selector').require();
  const template = spec.at('template');
  if (!template.require()) return;
  validateSelectsTemplate({ matchLabels: spec.value.selector }, template);
  validatePodTemplate(template.or({}));
  validateLongRunning(template);
}

/** Validates a number of Pods or a percentage. Returns its numeric value, or 0 if it has none. */
export function validateIntOrPercent(
  field: Field<number | string | undefined>,
  { upTo100 }: { upTo100: boolean },
): number {
  const { value = 0 } = field;
  if (typeof value === 'number') {
    field.with(value).atLeast(0);
    return value;
  }
  if (!/^\d+%$/.test(value)) field.invalid(`must be a number, or a percentage such as '25%'`);
  else if (upTo100 && parseInt(value) > 100) field.invalid('must not be greater than 100%');
  return /^(?:\d+%|[+-]?\d+)$/.test(value) ? parseInt(value) : 0;
}

function validateRollingUpdate(
  update: Field<RollingUpdate | undefined>,
  { isDaemonSet }: { isDaemonSet: boolean },
): void {
  const unavailable = validateIntOrPercent(update.at('maxUnavailable'), { upTo100: true });
  const surge = validateIntOrPercent(update.at('maxSurge'), { upTo100: isDaemonSet });
  if (unavailable === 0 && surge === 0) update.at('maxUnavailable').invalid('may not be 0 when `maxSurge` is 0');
  if (isDaemonSet && unavailable !== 0 && surge !== 0)
    update.at('maxSurge').invalid('may not be set when `maxUnavailable` is non-zero');
}

export function validateDeployment(deployment: Field<Deployment>): void {
  const spec = deployment.at('spec');
  spec.at('selector').require();
  validateController(spec);
  const strategy = spec.at('strategy');
  strategy.at('type', '').oneOf(['Recreate', 'RollingUpdate']);
  if (strategy.value?.type === 'RollingUpdate')
    validateRollingUpdate(strategy.at('rollingUpdate'), { isDaemonSet: false });
  if (strategy.value?.type === 'Recreate')
    strategy.get('rollingUpdate')?.forbidden(`may not be specified when strategy \`type\` is 'Recreate'`);
  spec.at('revisionHistoryLimit').atLeast(0);
  const { minReadySeconds = 0, progressDeadlineSeconds = 0 } = spec.value;
  if (progressDeadlineSeconds < 0 || progressDeadlineSeconds <= minReadySeconds) {
    spec.at('progressDeadlineSeconds').invalid('must be greater than minReadySeconds');
  }
}

export function validateDaemonSet(set: Field<DaemonSet>): void {
  const spec = set.at('spec');
  validateController(spec);
  const strategy = spec.at('updateStrategy');
  strategy.at('type', '').oneOf(['RollingUpdate', 'OnDelete']);
  if (strategy.value?.type === 'RollingUpdate')
    validateRollingUpdate(strategy.at('rollingUpdate'), { isDaemonSet: true });
  spec.at('revisionHistoryLimit').atLeast(0);
}

export function validateStatefulSet(set: Field<StatefulSet>): void {
  const spec = set.at('spec');
  spec.at('selector').require();
  validateSelection(spec);
  validateStatefulTemplate(spec);
  validateLongRunning(spec.at('template'));
  if (!['OrderedReady', 'Parallel'].includes(spec.value.podManagementPolicy ?? '')) {
    spec.at('podManagementPolicy').invalid(`must be 'OrderedReady' or 'Parallel'`);
  }
  const strategy = spec.at('updateStrategy');
  if (strategy.value?.type === 'RollingUpdate') strategy.at('rollingUpdate').at('partition').atLeast(0);
  else if (strategy.value?.type !== 'OnDelete')
    strategy.at('type', '').invalid(`must be 'RollingUpdate' or 'OnDelete'`);
  else strategy.get('rollingUpdate')?.invalid(`only allowed for updateStrategy 'RollingUpdate'`);
  for (const key of ['whenDeleted', 'whenScaled'] as const) {
    spec.at('persistentVolumeClaimRetentionPolicy').at(key).oneOf(['Retain', 'Delete']);
  }
  spec.at('ordinals').at('start').atLeast(0);
  if (spec.value.serviceName) spec.at('serviceName').match(dnsLabel);
  for (const pvc of spec.list('volumeClaimTemplates')) pvc.when('spec', validatePvcSpec);
}

/** Validates the template as the controller completes it: each PVC becomes a volume, first in the list. */
function validateStatefulTemplate(spec: Field<Part<StatefulSet, 'spec'>>): void {
  const template = spec.at('template');
  const pvcs = new Map(spec.list('volumeClaimTemplates').map((pvc) => [pvc.value.metadata?.name ?? '', pvc]));
  const declared = template.at('spec').list('volumes');
  const others = declared.filter(({ value }) => !pvcs.has(value.name));
  const volumes = [
    ...[...pvcs.keys()].map((name) => ({ name, persistentVolumeClaim: { claimName: name } })),
    ...others.map(({ value }) => value),
  ];
  const before = spec.errors.length;
  // The controller also sets each Pod's hostname and subdomain.
  const completed = { containers: [], ...template.value.spec, volumes, hostname: undefined, subdomain: undefined };
  validatePodTemplate(template.with({ ...template.value, spec: completed }));

  // Field names use indexes in the completed list, as the API server's do. Paths must lead to what the user wrote.
  const depth = template.path.length + 1;
  for (const error of spec.errors.slice(before)) {
    const [list, index, ...rest] = error.path.slice(depth);
    if (list !== 'volumes' || typeof index !== 'number') continue;
    const pvc = [...pvcs.values()][index];
    error.path = pvc ? [...pvc.path, 'metadata', 'name'] : [...(others[index - pvcs.size]?.path ?? []), ...rest];
  }
}

export function validateSelectorUpdate(controller: Field<Deployment>, old: Deployment): void {
  validateImmutable(controller.at('spec').at('selector'), old.spec.selector);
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
