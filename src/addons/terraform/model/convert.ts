// Converts between Terraform's values and a Pod. As in other providers, the directions are "expand" and "flatten".
import { formatValue, fromDecimal, type JsonObject } from '../../../base/json.ts';
import type { Pod } from '../../../kube/types/core.ts';
import type { Diagnostic } from '../plugin/provider.ts';
import { hasUnknown, isUnknown, isValues, type Path, type Value, type Values } from '../plugin/values.ts';
import { type AttributeMapping, type BlockMapping, type Mapping, RESOURCE_MAPPINGS } from './mapping.ts';

interface Expansion {
  /** The Pod, without defaults and without unknown or invalid values. It shares no objects with the input. */
  readonly pod: Pod;
  /** The attributes and block lists that are wholly or partly unknown. */
  readonly unknown: Path[];
  /** Values that can't be represented in a Pod. */
  readonly problems: (Pick<Diagnostic, 'severity'> & { path: Path; message: string })[];
}

type Issues = Omit<Expansion, 'pod'>;

export function expandPod(values: Values): Expansion {
  const issues: Issues = { unknown: [], problems: [] };
  return { pod: { apiVersion: 'v1', kind: 'Pod', ...expandBlock(RESOURCE_MAPPINGS, values, [], issues) }, ...issues };
}

function expandBlock(mappings: readonly Mapping[], values: Values, parentPath: Path, issues: Issues): JsonObject {
  const object: JsonObject = {};
  for (const mapping of mappings) {
    const value = values[mapping.name] ?? mapping.preset ?? null;
    if (value === null || mapping.isComputed || (Array.isArray(value) && value.length === 0)) continue;
    const path = [...parentPath, mapping.name];
    const blocks = mapping.children && Array.isArray(value) && value.every(isValues) ? value : undefined;
    if (!blocks && hasUnknown(value)) issues.unknown.push(path);
    if (isUnknown(value) || (mapping.children && !blocks)) continue;
    if (mapping.key === undefined) {
      if (value) issues.problems.push(extraAttributeProblem(mapping, path));
    } else if (mapping.children) {
      const objects = (blocks ?? []).map((each, at) => expandBlock(mapping.children, each, [...path, at], issues));
      object[mapping.key] = mapping.isList ? objects : objects[0];
    } else {
      const report = (message: string): undefined => void issues.problems.push({ severity: 'error', path, message });
      const field = expandAttribute(mapping, value, report);
      if (field !== undefined) object[mapping.key] = field;
    }
  }
  return object;
}

/** HashiCorp's provider drops these silently. Here a dropped volume source is an error: an emptyDir would lose data. */
function extraAttributeProblem(mapping: Mapping, path: Path): Expansion['problems'][number] {
  return mapping.children
    ? { severity: 'error', path, message: 'A Pod has no such volume. Use host_path, or a claim on a PersistentVolume.' }
    : { severity: 'warning', path, message: "This has no effect: a Pod's Secrets are in its own namespace." };
}

function expandAttribute(attribute: AttributeMapping, value: Value, report: (message: string) => undefined): unknown {
  const { type, encoding } = attribute;
  if (typeof type !== 'string') {
    // An unknown item becomes a placeholder, so that the other items keep their indexes.
    const item = (each: Value): unknown =>
      expandScalar(each === null || isUnknown(each) ? '' : each, type[1] === 'number');
    if (Array.isArray(value)) return value.map(item);
    const entries = Object.entries(value as Values).filter(([, each]) => each !== null);
    return entries.length > 0 ? Object.fromEntries(entries.map(([key, each]) => [key, item(each)])) : undefined;
  }
  if (!value && attribute.zeroIsUnset) return attribute.preset;
  if (typeof value !== 'string') return value;
  if (encoding === 'octal') {
    if (/^0[0-7]*$/.test(value)) return parseInt(value, 8);
    return report(
      `${formatValue(value)} is not a mode. Write it in octal, in quotes and with a leading 0, as in "0644".`,
    );
  }
  const isInteger = /^[+-]?\d+$/.test(value);
  if (encoding === 'digits' && !isInteger) return report(`${formatValue(value)} is not a whole number.`);
  return expandScalar(value, type === 'number' || encoding === 'digits' || (attribute.isPort === true && isInteger));
}

/** Terraform sends a number as a string if neither an int64 nor a float holds it exactly. */
function expandScalar(value: Value, isNumeric: boolean): unknown {
  return isNumeric && typeof value === 'string' ? fromDecimal(value) : value;
}

/**
 * Decides how an unset field is shown: in `data` as its type's zero value, in `config` as null, and in `state` as the
 * value that Kubernetes assumes (or the zero value, where that means the same).
 */
type View = 'data' | 'state' | 'config';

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
