// The standard functions that order values. The library's know no bigint, sort numbers as text, and order text by locale.
import { isNumber, type JsonNumber } from '../../manifest/numbers.ts';
import { define, type Functions } from './signature.ts';

type KeyOf = (item: unknown) => unknown;

const identity: KeyOf = (item) => item;

/** In ascending order of their keys, or with `direction` -1 in descending order. Equal items keep their order. */
function sorted(items: readonly unknown[], keyOf: KeyOf, direction: 1 | -1 = 1): unknown[] {
  const keyed = items.map((item) => ({ item, key: keyOf(item) as string | JsonNumber }));
  if (!keyed.every(({ key }) => isNumber(key)) && !keyed.every(({ key }) => typeof key === 'string'))
    throw new Error('it orders either numbers or strings');
  return keyed.sort((a, b) => direction * (Number(a.key > b.key) - Number(a.key < b.key))).map(({ item }) => item);
}

export const ORDERING: Functions = {
  sort: define(['array'], ([items]) => sorted(items, identity)),
  min: define(['array'], ([items]) => sorted(items, identity)[0]),
  max: define(['array'], ([items]) => sorted(items, identity, -1)[0]),
  sort_by: define(['array', 'function'], ([items, keyOf]) => sorted(items, keyOf)),
  min_by: define(['array', 'function'], ([items, keyOf]) => sorted(items, keyOf)[0]),
  max_by: define(['array', 'function'], ([items, keyOf]) => sorted(items, keyOf, -1)[0]),
};
