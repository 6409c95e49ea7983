// `validate.podSecurity`: checks a Pod Security Standard, except for the controls that the rule excludes.
import { isObject, getOwn } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { matchesWildcard } from '../engine/wildcard.ts';
import { applyExclusions } from '../pod-security/exclusions.ts';
import { checkPod, CONTROL_NAMES, describeViolations, isVersion } from '../pod-security/standard.ts';
import { templatePath } from './autogen.ts';
import type { RuleHandler } from './scope.ts';
import type { Exclusion, PodSecurity } from './spec.ts';

export function checkExclusions(field: Field<Exclusion[] | undefined>): void {
  for (const exclusion of field.items()) {
    exclusion.at('controlName').oneOf(CONTROL_NAMES);
    const { restrictedField, values } = exclusion.value;
    if (!restrictedField !== !values?.length) exclusion.invalid('restrictedField and values go together');
  }
}

export function compilePodSecurity(field: Field<PodSecurity>): RuleHandler {
  const { level, version = 'latest', exclude = [] } = field.value;
  if (!isVersion(version)) field.at('version').invalid('must be latest, or a release such as v1.34');
  checkExclusions(field.at('exclude'));
  return ({ object }, exclusions) => {
    const start = templatePath(object?.kind ?? '');
    const pod = start?.reduce<unknown>((parent, key) => (isObject(parent) ? getOwn(parent, key) : undefined), object);
    if (!object) return [];
    if (!start) return [{ status: 'error', message: `a ${object.kind} has no Pods for podSecurity to check` }];
    const found = applyExclusions(checkPod(pod, { level, version }), exclude, matchesWildcard);
    if (found.length === 0) return [{ status: 'pass', message: 'the rule holds' }];
    const left = applyExclusions(found, exclusions, matchesWildcard);
    if (left.length === 0) return [{ status: 'skip', message: 'exceptions cover what the standard refuses' }];
    const message = `it violates ${describeViolations(left, { level, version })}`;
    return [{ status: 'fail', message, path: [...start, 'spec'] }];
  };
}
