import type { Field } from '../../machinery/field.ts';
import { qualifiedName } from '../../machinery/formats.ts';
import { compareQuantities, quantityMillis } from '../../machinery/quantity.ts';
import type { LimitRange } from '../../types/core.ts';
import type { Part } from '../../types/meta.ts';
import { canOvercommit, containerResourceName, resourceName } from './resources.ts';

type Limit = Part<LimitRange['spec'], 'limits'>;

const LISTS = ['max', 'min', 'default', 'defaultRequest', 'maxLimitRequestRatio'] as const;

/** Each row has a lower bound, an upper bound, and the one to report if they are out of order. */
const ORDERS = [
  ['min', 'max', 'min'],
  ['min', 'defaultRequest', 'defaultRequest'],
  ['defaultRequest', 'max', 'defaultRequest'],
  ['defaultRequest', 'default', 'defaultRequest'],
  ['min', 'default', 'default'],
  ['default', 'max', 'default'],
] as const;

export function validateLimitRange(range: Field<LimitRange>): void {
  const types = new Set<string>();
  for (const limit of range.at('spec').list('limits')) {
    const type = limit.at('type');
    if (type.match(qualifiedName) && !/^(?:Pod|Container|PersistentVolumeClaim)$|\//.test(type.value)) {
      type.invalid('must be Pod, Container, PersistentVolumeClaim or fully qualified');
    }
    type.unique(types);
    validateLimit(limit);
  }
}

function validateLimit(limit: Field<Limit>): void {
  const { type, min, max } = limit.value;
  if (type === 'Pod') {
    for (const key of ['default', 'defaultRequest'] as const)
      limit.get(key)?.forbidden(`may not be specified when \`type\` is 'Pod'`);
  }
  if (type === 'PersistentVolumeClaim' && !min?.['storage'] && !max?.['storage']) {
    limit.with(undefined, '.limits').required('either minimum or maximum storage value is required');
  }
  const counted =
    type === 'Pod' ? limit.with({ ...limit.value, default: undefined, defaultRequest: undefined }) : limit;
  const amounts = LISTS.flatMap((key) => counted.at(key).entries());
  for (const amount of amounts) {
    amount.with(amount.key).match(type === 'Pod' || type === 'Container' ? containerResourceName : resourceName);
  }
  for (const name of new Set(amounts.map(({ key }) => key))) validateOrder(counted, name);
}

function validateOrder(limit: Field<Limit>, name: string): void {
  const of = (key: (typeof LISTS)[number]): Field<string | undefined> => limit.at(key).entry(name);
  for (const [lower, upper, reported] of ORDERS) {
    const [low, high] = [of(lower).value, of(upper).value];
    if (low && high && compareQuantities(low, high) > 0)
      of(reported).invalid(`${lower} value ${low} is greater than ${upper} value ${high}`);
  }
  const [min, max] = [of('min').value, of('max').value];
  const [request, preset] = [of('defaultRequest').value, of('default').value];
  if (request && preset && !canOvercommit(name) && compareQuantities(request, preset) !== 0) {
    of('defaultRequest').invalid(`must be equal to the default value ${preset}`);
  }
  const ratio = of('maxLimitRequestRatio');
  if (!ratio.value) return;
  if (compareQuantities(ratio.value, 1) < 0) ratio.invalid('must be at least 1');
  if (min && max && quantityMillis(ratio.value) / 1000 > quantityMillis(max) / quantityMillis(min)) {
    ratio.invalid('must not be greater than max divided by min');
  }
}
