import { LxpodError } from '../../../base/errors.ts';
import { evaluate, parsePath, textOf } from '../../../client/jsonpath.ts';
import { parseQuantity } from '../../../kube/machinery/quantity.ts';

type Sorter = <T>(items: readonly T[], objectOf: (item: T) => unknown) => T[];

/**
 * The sorter for `--sort-by`. Numbers and quantities are compared by size, and objects without the field come first.
 */
export function createSorter(pathText: string | undefined): Sorter {
  if (pathText === undefined) return (items) => [...items];
  const path = parsePath(pathText);
  const compare = (a: unknown, b: unknown): number => {
    if (a == null || b == null) return Number(a != null) - Number(b != null);
    // A bare `m` or `k` is a valid quantity too, but here it is more likely to be a name.
    const [first, second] = [a, b].map(textOf).map((text) => (/\d/.test(text) ? parseQuantity(text) : undefined));
    return first && second
      ? Number(first.nanos - second.nanos)
      : Number(textOf(a) > textOf(b)) - Number(textOf(a) < textOf(b));
  };
  return (items, objectOf) => {
    const keyed = items.map((item) => ({ item, key: evaluate(path, objectOf(item))[0] }));
    if (keyed.length > 0 && keyed.every(({ key }) => key === undefined)) {
      throw new LxpodError('not-found', `couldn't find any field with path "${pathText}" in the list of objects`);
    }
    return keyed.sort((a, b) => compare(a.key, b.key)).map(({ item }) => item);
  };
}
