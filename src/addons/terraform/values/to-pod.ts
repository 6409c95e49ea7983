// From Terraform's values to a Pod.
import { type JsonObject, show } from '../../../kube/manifest/json.ts';
import type { Pod } from '../../../kube/manifest/kinds.ts';
import { fromDecimal } from '../../../kube/manifest/numbers.ts';
import type { Diagnostic } from '../plugin/provider.ts';
import { hasUnknown, isUnknown, isValues, type Path, type Value, type Values } from '../plugin/values.ts';
import { type Leaf, type Part, RESOURCE_PARTS } from './model.ts';

export interface Conversion {
  /** Without defaults, and without what is unknown or at fault. It shares nothing with the values. */
  readonly pod: Pod;
  /** The attributes and lists of blocks that are not wholly known. */
  readonly unknown: Path[];
  /** Values that no Pod can hold. */
  readonly problems: (Pick<Diagnostic, 'severity'> & { path: Path; message: string })[];
}

type Notes = Omit<Conversion, 'pod'>;

export function toPod(values: Values): Conversion {
  const notes: Notes = { unknown: [], problems: [] };
  return { pod: { apiVersion: 'v1', kind: 'Pod', ...objectOf(RESOURCE_PARTS, values, [], notes) }, ...notes };
}

function objectOf(parts: readonly Part[], values: Values, above: Path, notes: Notes): JsonObject {
  const object: JsonObject = {};
  for (const part of parts) {
    const value = values[part.name] ?? part.preset ?? null;
    if (value === null || part.isComputed || (Array.isArray(value) && value.length === 0)) continue;
    const path = [...above, part.name];
    const blocks = part.parts && Array.isArray(value) && value.every(isValues) ? value : undefined;
    if (!blocks && hasUnknown(value)) notes.unknown.push(path);
    if (isUnknown(value) || (part.parts && !blocks)) continue;
    if (part.key === undefined) {
      if (value) notes.problems.push(strayProblem(part, path));
    } else if (part.parts) {
      const objects = (blocks ?? []).map((each, at) => objectOf(part.parts, each, [...path, at], notes));
      object[part.key] = part.isList ? objects : objects[0];
    } else {
      const field = fieldOf(part, value, (message) => void notes.problems.push({ severity: 'error', path, message }));
      if (field !== undefined) object[part.key] = field;
    }
  }
  return object;
}

/** HashiCorp's provider drops all of these. But a volume without its source is an empty folder, which loses data. */
function strayProblem(part: Part, path: Path): Conversion['problems'][number] {
  return part.parts
    ? { severity: 'error', path, message: 'A Pod has no such volume. Use host_path, or a claim on a PersistentVolume.' }
    : { severity: 'warning', path, message: "This has no effect: a Pod's Secrets are in its own namespace." };
}

function fieldOf(leaf: Leaf, value: Value, refuse: (message: string) => undefined): unknown {
  const { type, spelling } = leaf;
  if (typeof type !== 'string') {
    // An unknown item keeps its place.
    const item = (each: Value): unknown => scalarOf(each === null || isUnknown(each) ? '' : each, type[1] === 'number');
    if (Array.isArray(value)) return value.map(item);
    const entries = Object.entries(value as Values).filter(([, each]) => each !== null);
    return entries.length > 0 ? Object.fromEntries(entries.map(([key, each]) => [key, item(each)])) : undefined;
  }
  if (!value && leaf.zeroIsUnset) return leaf.preset;
  if (typeof value !== 'string') return value;
  if (spelling === 'octal') {
    if (/^0[0-7]*$/.test(value)) return parseInt(value, 8);
    return refuse(`${show(value)} is not a mode. Write it in octal, in quotes and with a leading 0, as in "0644".`);
  }
  const isInteger = /^[+-]?\d+$/.test(value);
  if (spelling === 'digits' && !isInteger) return refuse(`${show(value)} is not a whole number.`);
  return scalarOf(value, type === 'number' || spelling === 'digits' || (leaf.isPort === true && isInteger));
}

/** Terraform sends a number as text if neither an int64 nor a float holds it exactly. */
function scalarOf(value: Value, isNumeric: boolean): unknown {
  return isNumeric && typeof value === 'string' ? fromDecimal(value) : value;
}
