// From a Pod to Terraform's values.
import type { JsonObject } from '../../../kube/manifest/json.ts';
import type { Value, Values } from '../plugin/values.ts';
import type { Branch, Leaf, Part } from './model.ts';

/**
 * What stands for a field that isn't set. In `data`, its type's zero. In `state`, what Kubernetes then does, or a zero
 * where that means the same. In `config`, null.
 */
export type View = 'data' | 'state' | 'config';

export function toValues(parts: readonly Part[], object: object, view: View): Values {
  const values: Values = {};
  for (const part of parts) {
    const field = fieldOf(object, part);
    if (part.parts) values[part.name] = objectsOf(part, field, view).map((each) => toValues(part.parts, each, view));
    else values[part.name] = field === undefined ? unset(part, view) : spell(part, field);
  }
  return values;
}

function fieldOf(object: object, part: Part): unknown {
  const field = part.key === undefined ? undefined : (object as JsonObject)[part.key];
  return field === null || (field === '' && part.zeroIsUnset) ? undefined : field;
}

function objectsOf({ isList, ifEmpty, parts }: Branch, field: unknown, view: View): object[] {
  if (isList) return (field ?? []) as object[];
  if (ifEmpty === 'always' && view === 'data') return [field ?? {}];
  if (!field) return [];
  const isHidden = ifEmpty && ifEmpty !== 'idle' && parts.every((part) => fieldOf(field, part) === undefined);
  return isHidden ? [] : [field];
}

function unset({ type, shown, implied, isNullable }: Leaf, view: View): Value {
  if (view === 'config') return null;
  if (view === 'state' && (implied !== undefined || isNullable)) return implied ?? null;
  if (typeof type !== 'string') return type[0] === 'map' ? {} : [];
  return shown ?? { string: '', number: 0, bool: false }[type];
}

function spell({ spelling, isPort, isSet }: Leaf, field: unknown): Value {
  if (spelling === 'octal') return `0${(field as number).toString(8)}`;
  if (spelling === 'digits' || isPort) return (field as number | string).toString();
  if (spelling === 'addresses') return (field as { ip: string }[]).map(({ ip }) => ip);
  // One order, so that equal sets look equal.
  if (isSet) return [...new Set(field as string[])].sort();
  return field as Value;
}
