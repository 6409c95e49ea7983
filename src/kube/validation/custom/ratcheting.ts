// Validation ratcheting: a schema that has become stricter must not block changes to other values, or deletion.
import { isDeepStrictEqual } from 'node:util';
import { getOwn, isObject, stringifyJson } from '../../../base/json.ts';
import { Field, type FieldError, type PathSegment } from '../../machinery/field.ts';
import { getFieldSchema, type Schema } from '../../machinery/schema/schema.ts';
import { validateAgainstSchema } from './schema.ts';

interface Update {
  readonly value: unknown;
  readonly old: unknown;
  readonly schema: Schema | undefined;
}

/** Drops the errors about values that an update leaves as they were. For a missing field, that value is its parent. */
export function withoutRatcheted(errors: readonly FieldError[], update: Update): FieldError[] {
  const old = new Field(update.old);
  if (errors.some(isDuplicate)) validateAgainstSchema(old, update.schema ?? {});
  // Items with the same key can't be told apart, so an object that has had such items may have any.
  const remaining = old.errors.some(isDuplicate) ? errors.filter((error) => !isDuplicate(error)) : errors;
  const isUnchanged = unchangedPaths(update);
  return remaining.filter(
    (error) => isDuplicate(error) || !isUnchanged(error.type === 'Required' ? error.path.slice(0, -1) : error.path),
  );
}

const isDuplicate = ({ type }: FieldError): boolean => type === 'Duplicate';

/** Returns a function that finds an item's old value. Only in a list with keys can an item have one. */
export function oldItemFinder(schema: Schema | undefined, old: unknown): (item: unknown) => unknown {
  const keys = schema?.['x-kubernetes-list-map-keys'];
  if (!keys || !Array.isArray(old)) return () => undefined;
  const keyOf = (item: unknown): string =>
    stringifyJson(keys.map((key) => (isObject(item) ? getOwn(item, key) : null)));
  const byKey = new Map(old.map((item: unknown) => [keyOf(item), item]));
  return (item) => byKey.get(keyOf(item));
}

/**
 * Returns a function that says whether the value at a path is as it was. Inside a list without keys, that is so only if
 * the whole list is. Each value is compared once, however many errors are below it.
 */
function unchangedPaths({ value, old, schema }: Update): (path: readonly PathSegment[]) => boolean {
  const children = new Map<PathSegment, ReturnType<typeof unchangedPaths>>();
  const findOld = oldItemFinder(schema, old);
  const childAt = (step: PathSegment | undefined): Update | undefined => {
    if (typeof step === 'string' && isObject(value) && isObject(old))
      return { value: getOwn(value, step), old: getOwn(old, step), schema: schema && getFieldSchema(schema, step) };
    if (typeof step !== 'number' || !Array.isArray(value) || !schema?.['x-kubernetes-list-map-keys']) return undefined;
    return { value: value[step], old: findOld(value[step]), schema: schema.items };
  };
  let isEqual: boolean | undefined;
  return ([step, ...rest]) => {
    const child = childAt(step);
    if (step === undefined || !child) return (isEqual ??= old !== undefined && isDeepStrictEqual(value, old));
    const isUnchanged = children.get(step) ?? unchangedPaths(child);
    children.set(step, isUnchanged);
    return isUnchanged(rest);
  };
}
