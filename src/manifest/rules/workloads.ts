import type { Field } from '../field.ts';
import { dnsLabel } from '../formats.ts';
import type * as kinds from '../kinds.ts';
import { formatLabelSelector, matchesLabels, requirementsOf } from '../selector.ts';
import { checkClaimSpec } from './claim.ts';
import { checkLabelSelector } from './metadata.ts';
import { checkPodTemplate } from './pod.ts';

interface Controller {
  selector?: kinds.LabelSelector;
  template?: kinds.PodTemplateSpec;
  replicas?: number;
  minReadySeconds?: number;
}

interface RollingUpdate {
  maxSurge?: number | string;
  maxUnavailable?: number | string;
}

export function checkSelectsTemplate(
  selector: kinds.LabelSelector | undefined,
  template: Field<kinds.PodTemplateSpec | undefined>,
): void {
  const labels = template.at('metadata').at('labels');
  const unmet = selector && requirementsOf(selector).filter((each) => !matchesLabels([each], labels.value));
  if (unmet?.length === 0) return;
  labels.invalid(
    '`selector` does not match template `labels`',
    unmet && `The selector asks for ${formatLabelSelector(unmet)}.`,
  );
}

/** The Pods of these controllers are meant to run for good. */
function checkLongRunning(template: Field<kinds.PodTemplateSpec | undefined>): void {
  const spec = template.at('spec');
  spec.at('restartPolicy').oneOf(['Always']);
  spec.get('activeDeadlineSeconds')?.forbidden('is not supported in the template of a controller');
}

/** Returns whether the selector is sound: the server looks no further into a template if it isn't. */
function checkSelection(spec: Field<Controller>): boolean {
  spec.get('replicas')?.atLeast(0);
  spec.get('minReadySeconds')?.atLeast(0);
  const selector = spec.at('selector');
  selector.require();
  if (!checkLabelSelector(selector)) {
    selector.invalid('invalid label selector');
    return false;
  }
  if (selector.value && requirementsOf(selector.value).length === 0)
    selector.invalid('an empty selector is not allowed');
  checkSelectsTemplate(selector.value, spec.at('template'));
  return true;
}

function checkController(spec: Field<Controller>): void {
  checkSelection(spec);
  checkPodTemplate(spec.at('template').or({}));
  checkLongRunning(spec.at('template'));
}

export function checkReplicaSet(set: Field<kinds.ReplicaSet>): void {
  set.when('spec', checkController);
}

export function checkReplicationController(controller: Field<kinds.ReplicationController>): void {
  const spec = controller.at('spec');
  spec.get('replicas')?.atLeast(0);
  spec.get('minReadySeconds')?.atLeast(0);
  spec.at('selector').require();
  const template = spec.at('template');
  if (!template.require()) return;
  checkSelectsTemplate({ matchLabels: spec.value?.selector }, template);
  checkPodTemplate(template.or({}));
  checkLongRunning(template);
}

/** A count of Pods or a percentage. Returns its number, or 0 if it has none. */
function checkShare(share: Field<number | string | undefined>, { upTo100 }: { upTo100: boolean }): number {
  const { value = 0 } = share;
  if (typeof value === 'number') {
    share.with(value).atLeast(0);
    return value;
  }
  if (!/^\d+%$/.test(value)) share.invalid(`must be a number, or a percentage such as '25%'`);
  else if (upTo100 && parseInt(value) > 100) share.invalid('must not be greater than 100%');
  return /^(?:\d+%|[+-]?\d+)$/.test(value) ? parseInt(value) : 0;
}

function checkRollingUpdate(update: Field<RollingUpdate | undefined>, { onEveryNode }: { onEveryNode: boolean }): void {
  const unavailable = checkShare(update.at('maxUnavailable'), { upTo100: true });
  const surge = checkShare(update.at('maxSurge'), { upTo100: onEveryNode });
  if (unavailable === 0 && surge === 0) update.at('maxUnavailable').invalid('may not be 0 when `maxSurge` is 0');
  if (onEveryNode && unavailable !== 0 && surge !== 0)
    update.at('maxSurge').invalid('may not be set when `maxUnavailable` is non-zero');
}

export function checkDeployment(deployment: Field<kinds.Deployment>): void {
  deployment.when('spec', (spec) => {
    checkController(spec);
    const strategy = spec.at('strategy');
    strategy.at('type', '').oneOf(['Recreate', 'RollingUpdate']);
    if (strategy.value?.type === 'RollingUpdate')
      checkRollingUpdate(strategy.at('rollingUpdate'), { onEveryNode: false });
    if (strategy.value?.type === 'Recreate')
      strategy.get('rollingUpdate')?.forbidden(`may not be specified when strategy \`type\` is 'Recreate'`);
    spec.at('revisionHistoryLimit').atLeast(0);
    const { minReadySeconds = 0, progressDeadlineSeconds = 0 } = spec.value;
    if (progressDeadlineSeconds < 0 || progressDeadlineSeconds <= minReadySeconds) {
      spec.at('progressDeadlineSeconds').invalid('must be greater than minReadySeconds');
    }
  });
}

export function checkDaemonSet(set: Field<kinds.DaemonSet>): void {
  set.when('spec', (spec) => {
    checkController(spec);
    const strategy = spec.at('updateStrategy');
    strategy.at('type', '').oneOf(['RollingUpdate', 'OnDelete']);
    if (strategy.value?.type === 'RollingUpdate')
      checkRollingUpdate(strategy.at('rollingUpdate'), { onEveryNode: true });
    spec.at('revisionHistoryLimit').atLeast(0);
  });
}

export function checkStatefulSet(set: Field<kinds.StatefulSet>): void {
  set.when('spec', (spec) => {
    checkSelection(spec);
    checkPodTemplate(spec.at('template').with(withClaimVolumes(spec.value)));
    checkLongRunning(spec.at('template'));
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
    for (const claim of spec.list('volumeClaimTemplates')) claim.when('spec', checkClaimSpec);
  });
}

/** The template as the controller completes it: with a volume for each claim, in place of any of that name. */
function withClaimVolumes({
  template,
  volumeClaimTemplates = [],
}: kinds.Part<kinds.StatefulSet, 'spec'>): kinds.PodTemplateSpec {
  if (!template.spec) return template;
  const names = new Set(volumeClaimTemplates.map(({ metadata }) => metadata?.name ?? ''));
  const claims = [...names].map((name) => ({ name, persistentVolumeClaim: { claimName: name } }));
  const others = template.spec.volumes?.filter(({ name }) => !names.has(name)) ?? [];
  // The controller also sets each Pod's hostname and subdomain.
  return {
    ...template,
    spec: { ...template.spec, volumes: [...others, ...claims], hostname: undefined, subdomain: undefined },
  };
}
