import { isDeepStrictEqual } from 'node:util';
import { getOwn } from '../../../base/json.ts';
import type { Field } from '../../machinery/field.ts';
import { didYouMean } from '../../machinery/suggest.ts';
import { type ScopeRequirement, SCOPES } from '../../quota/scopes.ts';
import type { ResourceQuota } from '../../types/core.ts';
import { resourceName, validateQuantity } from './resources.ts';

const OPPOSITE_SCOPES = [
  ['BestEffort', 'NotBestEffort'],
  ['Terminating', 'NotTerminating'],
];

export function validateQuota(quota: Field<ResourceQuota>, { old }: { old?: ResourceQuota }): void {
  const [spec, status] = [quota.at('spec'), quota.at('status')];
  // A quota that was stored under fewer rules must still get its status, and lose its finalizers.
  if (!old || !isDeepStrictEqual(spec.value, old.spec)) validateSpec(spec);
  if (!old || isDeepStrictEqual(status.value, old.status)) return;
  for (const amount of [...status.at('hard').entries(), ...status.at('used').entries()]) validateAmount(amount);
}

export function validateQuotaUpdate(quota: Field<ResourceQuota>, old: ResourceQuota): void {
  const scopes = quota.at('spec').at('scopes');
  if (!isDeepStrictEqual(new Set(scopes.value), new Set(old.spec?.scopes))) scopes.invalid('field is immutable');
}

function validateAmount(amount: Field<string>): void {
  amount.with(amount.key).match(resourceName);
  validateQuantity(amount);
}

function validateSpec(spec: Field<ResourceQuota['spec']>): void {
  for (const amount of spec.at('hard').entries()) {
    validateAmount(amount);
    if (amount.key === 'storage')
      amount.with(amount.key).invalid('must be a standard resource for quota', 'Did you mean "requests.storage"?');
  }
  const names = Object.keys(spec.value?.hard ?? {}).filter(
    (name) => !name.includes('/') && name !== 'storage' && !resourceName(name),
  );
  validateScopes(spec.at('scopes'), spec.at('scopes').items(''), names);
  const requirements = spec.at('scopeSelector').at('matchExpressions');
  validateScopes(
    requirements,
    requirements.items('').map((each) => each.at('scopeName')),
    names,
  );
  for (const requirement of requirements.items('')) validateOperator(requirement);
}

/** `names` are the standard names in `spec.hard`, each of which every scope must allow. */
function validateScopes(list: Field, scopes: readonly Field<string>[], names: readonly string[]): void {
  for (const scope of scopes) {
    const known = getOwn(SCOPES, scope.value);
    const unsupported = names.find((name) => known && !known.names.test(name));
    if (!known) scope.invalid('unsupported scope', didYouMean(scope.value, Object.keys(SCOPES)));
    if (unsupported)
      list.invalid('unsupported scope applied to resource', `${scope.value} can't limit ${unsupported}.`);
  }
  const given = new Set(scopes.map(({ value }) => value));
  if (OPPOSITE_SCOPES.some((pair) => pair.every((scope) => given.has(scope)))) list.invalid('conflicting scopes');
}

function validateOperator(requirement: Field<ScopeRequirement>): void {
  const { scopeName, operator } = requirement.value;
  const values = requirement.at('values');
  if (getOwn(SCOPES, scopeName)?.has && operator !== 'Exists')
    requirement.at('operator').invalid(`must be 'Exists' when scope is ${scopeName}`);
  if (operator === 'In' || operator === 'NotIn')
    values.require("must be at least one value when `operator` is 'In' or 'NotIn' for scope selector");
  else if (operator !== 'Exists' && operator !== 'DoesNotExist')
    requirement.at('operator').invalid('not a valid selector operator');
  else if (values.value?.length)
    values.invalid("must be no value when `operator` is 'Exists' or 'DoesNotExist' for scope selector");
}
