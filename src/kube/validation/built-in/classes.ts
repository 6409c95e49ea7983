// The rules of PriorityClasses and RuntimeClasses. An update checks only what it changes, so that a class which an
// earlier release stored can still be relabelled and deleted.
import type { Field } from '../../machinery/field.ts';
import { dnsLabel } from '../../machinery/formats.ts';
import {
  findSystemPriorityClass,
  MAX_USER_PRIORITY,
  type PriorityClass,
  type RuntimeClass,
} from '../../types/scheduling.ts';
import { firstDifference, validateImmutable } from './immutable.ts';
import { validateLabels } from './metadata.ts';
import { validateOverhead } from './resources.ts';
import { PREEMPTION_POLICIES, validateToleration } from './scheduling.ts';

export function validatePriorityClass(object: Field<PriorityClass>, { creating }: { creating: boolean }): void {
  if (!creating) return;
  const { metadata, value } = object.value;
  if (metadata?.name?.startsWith('system-')) {
    const problem = compareWithSystemClass(object.value);
    const rule = "priority class names with 'system-' prefix are reserved for system use only";
    if (problem) object.at('metadata').at('name').forbidden(`${rule}. error: ${problem}`);
  } else if (value > MAX_USER_PRIORITY) {
    object.at('value').forbidden(`maximum allowed value of a user defined priority is ${MAX_USER_PRIORITY}`);
  }
  object.get('preemptionPolicy')?.requireOneOf(PREEMPTION_POLICIES);
}

function compareWithSystemClass({ metadata: { name } = {}, value, globalDefault }: PriorityClass): string | undefined {
  const known = findSystemPriorityClass(name);
  if (!known) return `${name} is not a known system priority class`;
  if (value !== known.value) return `value of ${name} PriorityClass must be ${known.value}`;
  return globalDefault ? `globalDefault of ${name} PriorityClass must be false` : undefined;
}

export function validatePriorityClassUpdate(object: Field<PriorityClass>, old: PriorityClass): void {
  if ((object.value.value ?? 0) !== (old.value ?? 0)) object.at('value').forbidden('may not be changed in an update.');
  validateImmutable(object.at('preemptionPolicy'), old.preemptionPolicy);
}

export function validateRuntimeClass(object: Field<RuntimeClass>, { creating }: { creating: boolean }): void {
  if (!creating) return;
  object.at('handler').or('').match(dnsLabel);
  validatePodSettings(object);
}

export function validateRuntimeClassUpdate(object: Field<RuntimeClass>, old: RuntimeClass): void {
  const { overhead, scheduling } = object.value;
  validateImmutable(object.at('handler'), old.handler);
  if (firstDifference([overhead, scheduling], [old.overhead, old.scheduling])) validatePodSettings(object);
}

/** Validates what a RuntimeClass gives to its Pods. */
function validatePodSettings(object: Field<RuntimeClass>): void {
  const overhead = object.at('overhead').get('podFixed', '');
  if (overhead) validateOverhead(overhead);
  object.at('scheduling').when('nodeSelector', validateLabels);
  const seen = new Set<string>();
  for (const toleration of object.at('scheduling').list('tolerations')) {
    // The API server's name for the field has `tolerations` twice.
    validateToleration(toleration.renamed(`.tolerations[${toleration.key}]`));
    const { key, operator, value, effect } = toleration.value;
    const identity = JSON.stringify([key, operator, value, effect]);
    if (seen.has(identity)) toleration.duplicate();
    seen.add(identity);
  }
}
