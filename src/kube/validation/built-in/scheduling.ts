import { getOwn } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { dnsLabel, dnsSubdomain, labelValue, qualifiedName } from '../../machinery/formats.ts';
import type { PodSpec } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';
import type { Toleration } from '../../types/scheduling.ts';
import { validateLabels, validateLabelSelector } from './metadata.ts';

type Affinity = Part<PodSpec, 'affinity'>;
type NodeSelector = Part<Affinity['nodeAffinity'], 'requiredDuringSchedulingIgnoredDuringExecution'>;
type PodTerm = Part<Affinity['podAffinity'], 'requiredDuringSchedulingIgnoredDuringExecution'>;

/** The Pod labels that the API server merges into a new Pod's selectors. Templates and updates have none. */
type MergedLabels = Record<string, string> | undefined;

export const PREEMPTION_POLICIES = ['PreemptLowerPriority', 'Never'];

export function validateScheduling(spec: Field<PodSpec>, mergedLabels: MergedLabels): void {
  spec.when('nodeSelector', validateLabels);
  spec.get('nodeName')?.match(dnsSubdomain);
  spec.get('priorityClassName')?.match(dnsSubdomain);
  spec.get('runtimeClassName')?.match(dnsSubdomain);
  spec.get('preemptionPolicy')?.requireOneOf(PREEMPTION_POLICIES);
  spec.when('affinity', (affinity) => validateAffinity(affinity, mergedLabels));
  for (const toleration of spec.list('tolerations')) validateToleration(toleration);
  spec.when('topologySpreadConstraints', (constraints) => validateSpread(constraints, mergedLabels));
  const gates = new Set<string>();
  for (const gate of spec.list('schedulingGates')) {
    gate.at('name', '').match(qualifiedName);
    gate.at('name', '').unique(gates);
  }
}

export function validateNodeSelector(selector: Field<NodeSelector>): void {
  selector.at('nodeSelectorTerms').require('must have at least one node selector term');
  for (const term of selector.list('nodeSelectorTerms')) {
    validateNodeTerm(term);
    for (const requirement of term.list('matchExpressions')) {
      for (const value of requirement.list('values')) value.match(labelValue);
    }
  }
}

function validateNodeTerm(term: Field<Part<NodeSelector, 'nodeSelectorTerms'>>): void {
  for (const requirement of term.list('matchExpressions')) {
    const { operator } = requirement.value;
    const values = requirement.at('values');
    const when = `when \`operator\` is '${operator}'`;
    if (operator === 'In' || operator === 'NotIn') values.require(`must be specified ${when}`);
    else if (operator === 'Gt' || operator === 'Lt') {
      if (values.value?.length !== 1) values.required(`must be a single value ${when}`);
    } else if (operator !== 'Exists' && operator !== 'DoesNotExist') {
      const hint = 'Use In, NotIn, Exists, DoesNotExist, Gt or Lt.';
      requirement.at('operator').invalid('not a valid selector operator', hint);
    } else if (values.value) values.forbidden(`may not be specified ${when}`);
    requirement.at('key').match(qualifiedName);
  }
  for (const requirement of term.list('matchFields')) {
    const { key, operator, values } = requirement.value;
    if (operator !== 'In' && operator !== 'NotIn') requirement.at('operator').invalid('must be In or NotIn');
    else if (values?.length !== 1) requirement.at('values').required('must be a single value for a field');
    if (key !== 'metadata.name') requirement.at('key').invalid('the only field to select by is metadata.name');
    else for (const value of requirement.list('values')) value.match(dnsSubdomain);
  }
}

function validateAffinity(affinity: Field<Affinity>, mergedLabels: MergedLabels): void {
  affinity.when('nodeAffinity', (node) => {
    node.when('requiredDuringSchedulingIgnoredDuringExecution', validateNodeSelector);
    for (const preferred of node.list('preferredDuringSchedulingIgnoredDuringExecution')) {
      preferred.at('weight').between(1, 100);
      validateNodeTerm(preferred.at('preference'));
    }
  });
  for (const pods of [affinity.at('podAffinity'), affinity.at('podAntiAffinity')]) {
    for (const term of pods.list('requiredDuringSchedulingIgnoredDuringExecution')) validatePodTerm(term, mergedLabels);
    for (const preferred of pods.list('preferredDuringSchedulingIgnoredDuringExecution')) {
      preferred.at('weight').between(1, 100);
      validatePodTerm(preferred.at('podAffinityTerm'), mergedLabels);
    }
  }
}

function validatePodTerm(term: Field<PodTerm>, mergedLabels: MergedLabels): void {
  validateLabelSelector(term.at('labelSelector'));
  validateLabelSelector(term.at('namespaceSelector'));
  for (const namespace of term.at('namespaces', '.namespace').items('')) namespace.match(dnsLabel);
  validateLabelKeys(term, mergedLabels);
  term.at('topologyKey').requireMatch(qualifiedName);
}

function validateLabelKeys(term: Field<Omit<PodTerm, 'topologyKey'>>, mergedLabels: MergedLabels): void {
  const { labelSelector, matchLabelKeys = [], mismatchLabelKeys = [] } = term.value;
  for (const keys of [term.get('matchLabelKeys'), term.get('mismatchLabelKeys')]) {
    if (!labelSelector) keys?.forbidden('must not be specified when labelSelector is not set');
    else for (const key of keys?.items() ?? []) key.match(qualifiedName);
  }
  const merged = [...matchLabelKeys, ...mismatchLabelKeys].filter((key) => getOwn(mergedLabels, key) !== undefined);
  const selected = [
    ...Object.keys(labelSelector?.matchLabels ?? {}),
    ...(labelSelector?.matchExpressions ?? []).map(({ key }) => key),
    ...(labelSelector ? merged : []),
  ];
  for (const key of term.list('matchLabelKeys')) {
    if (mismatchLabelKeys.includes(key.value)) key.invalid('exists in both matchLabelKeys and mismatchLabelKeys');
  }
  for (const key of term.at('matchLabelKeys', '').items()) {
    const twice = selected.indexOf(key.value) !== selected.lastIndexOf(key.value);
    if (twice && matchLabelKeys.lastIndexOf(key.value) === Number(key.key)) {
      key.invalid('exists in both matchLabelKeys and labelSelector');
    }
  }
}

export function validateToleration(toleration: Field<Toleration>): void {
  const { key, operator = 'Equal', value = '', effect, tolerationSeconds } = toleration.value;
  toleration.get('key')?.match(qualifiedName);
  if (!key && operator !== 'Exists') toleration.at('operator').or('').invalid('must be Exists when `key` is empty');
  if (tolerationSeconds !== undefined && effect !== 'NoExecute') {
    toleration.at('effect').or('').invalid('must be NoExecute when `tolerationSeconds` is set');
  }
  toleration.at('operator').oneOf(['Equal', 'Exists']);
  const valueField = toleration.at('value', '.operator');
  if (operator === 'Equal') valueField.match(labelValue);
  if (operator === 'Exists' && value) valueField.invalid('value must be empty when `operator` is Exists');
  toleration.get('effect')?.oneOf(['NoSchedule', 'PreferNoSchedule', 'NoExecute']);
}

function validateSpread(constraints: Field<PodSpec['topologySpreadConstraints']>, mergedLabels: MergedLabels): void {
  const pairs = constraints.value?.map((each) => `{${each.topologyKey}, ${each.whenUnsatisfiable}}`) ?? [];
  for (const [index, constraint] of constraints.items().entries()) {
    constraint.at('maxSkew').atLeast(1);
    constraint.at('topologyKey').require();
    constraint.at('whenUnsatisfiable').oneOf(['DoNotSchedule', 'ScheduleAnyway']);
    if (pairs.includes(pairs[index] ?? '', index + 1)) {
      constraint.with(pairs[index], '.{topologyKey, whenUnsatisfiable}').duplicate();
    }
    constraint.get('minDomains')?.atLeast(1);
    if (constraint.value.whenUnsatisfiable !== 'DoNotSchedule') {
      constraint.get('minDomains')?.invalid('can only be used with whenUnsatisfiable=DoNotSchedule');
    }
    constraint.get('nodeAffinityPolicy')?.oneOf(['Honor', 'Ignore']);
    constraint.get('nodeTaintsPolicy')?.oneOf(['Honor', 'Ignore']);
    validateLabelKeys(constraint, mergedLabels);
    validateLabelSelector(constraint.at('labelSelector'));
  }
}
