// Flattens a Pod into Terraform's values. expand.ts is the inverse.
import type { JsonObject } from '../../../base/json.ts';
import type { Value, Values } from '../plugin/values.ts';
import type { AttributeMapping, BlockMapping, Mapping } from './mapping.ts';

/**
 * Decides how an unset field is shown: in `data` as its type's zero value, in `config` as null, and in `state` as the
 * value that Kubernetes assumes (or the zero value, where that means the same).
 */
export type View = 'data' | 'state' | 'config';

export function flatten(mappings: readonly Mapping[], object: object, view: View): Values {
  const values: Values = {};
  for (const mapping of mappings) {
    const { name, children } = mapping;
    const field = fieldOf(object, mapping);
    if (children) values[name] = objectsOf(mapping, field, view).map((item) => flatten(children, item, view));
    else values[name] = field === undefined ? unsetValue(mapping, view) : flattenAttribute(mapping, field);
  }
  return values;
}

function fieldOf(object: object, mapping: Mapping): unknown {
  const field = mapping.key === undefined ? undefined : (object as JsonObject)[mapping.key];
  return field === null || (field === '' && mapping.zeroIsUnset) ? undefined : field;
}

function objectsOf({ isList, ifEmpty, children }: BlockMapping, field: unknown, view: View): object[] {
  if (isList) return (field ?? []) as object[];
  if (ifEmpty === 'always' && view === 'data') return [field ?? {}];
  if (!field) return [];
  const isHidden = ifEmpty && ifEmpty !== 'idle' && children.every((child) => fieldOf(field, child) === undefined);
  return isHidden ? [] : [field];
}

function unsetValue({ type, dataSourceDefault, implied, isNullable }: AttributeMapping, view: View): Value {
  if (view === 'config') return null;
  if (view === 'state' && (implied !== undefined || isNullable)) return implied ?? null;
  if (typeof type !== 'string') return type[0] === 'map' ? {} : [];
  return dataSourceDefault ?? { string: '', number: 0, bool: false }[type];
}

function flattenAttribute({ encoding, isPort, isSet }: AttributeMapping, field: unknown): Value {
  if (encoding === 'octal') return `0${(field as number).toString(8)}`;
  if (encoding === 'digits' || isPort) return (field as number | string).toString();
  if (encoding === 'addresses') return (field as { ip: string }[]).map(({ ip }) => ip);
  // Sorted, so that equal sets compare equal.
  if (isSet) return [...new Set(field as string[])].sort();
  return field as Value;
}
