// From a Pod to Terraform's values.
import type { JsonObject } from '../../../base/json.ts';
import type { Value, Values } from '../plugin/values.ts';
import type { BlockMapping, AttributeMapping, Mapping } from './mapping.ts';

/**
 * What stands for a field that isn't set. In `data`, its type's zero. In `state`, what Kubernetes then does, or a zero
 * where that means the same. In `config`, null.
 */
export type View = 'data' | 'state' | 'config';

export function flatten(mappings: readonly Mapping[], object: object, view: View): Values {
  const values: Values = {};
  for (const mapping of mappings) {
    const field = fieldOf(object, mapping);
    if (mapping.children)
      values[mapping.name] = objectsOf(mapping, field, view).map((each) => flatten(mapping.children, each, view));
    else values[mapping.name] = field === undefined ? unsetValue(mapping, view) : flattenAttribute(mapping, field);
  }
  return values;
}

function fieldOf(object: object, mapping: Mapping): unknown {
  const field = mapping.key === undefined ? undefined : (object as JsonObject)[mapping.key];
  return field === null || (field === '' && mapping.zeroIsUnset) ? undefined : field;
}

function objectsOf({ isList, ifEmpty, children: mappings }: BlockMapping, field: unknown, view: View): object[] {
  if (isList) return (field ?? []) as object[];
  if (ifEmpty === 'always' && view === 'data') return [field ?? {}];
  if (!field) return [];
  const isHidden = ifEmpty && ifEmpty !== 'idle' && mappings.every((mapping) => fieldOf(field, mapping) === undefined);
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
  // One order, so that equal sets look equal.
  if (isSet) return [...new Set(field as string[])].sort();
  return field as Value;
}
