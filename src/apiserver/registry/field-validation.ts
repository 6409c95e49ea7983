// Server-side field validation: the unknown and duplicate fields of a body, in kube-apiserver's words and order.
import { getOwn, type JsonObject } from '../../base/json.ts';
import { type FieldError, formatPath, type PathSegment } from '../../kube/machinery/field.ts';
import type { DuplicateKey } from '../../kube/manifest/read.ts';

/** A parsed request body. Of a key that it repeats, `value` has the last. */
export interface Body {
  readonly value: unknown;
  readonly duplicates?: readonly DuplicateKey[];
  readonly isYaml?: boolean;
}

/** Returns a message for each duplicate field of the body, and for each of the `unknown` fields that decoding found. */
export function describeFields(body: Body, unknown: readonly FieldError[], { inBodyOrder = false } = {}): string[] {
  const { value, duplicates = [], isYaml } = body;
  const fields = [
    ...duplicates.map(({ path, line }) => ({
      path,
      message: isYaml
        ? `line ${line}: key ${JSON.stringify(path.at(-1))} already set in map`
        : `duplicate field "${formatPath(path)}"`,
    })),
    ...unknown.map(({ path, field }) => ({ path, message: `unknown field "${field}"` })),
  ];
  if (inBodyOrder && !isYaml && duplicates.length > 0) {
    const indexes = new Map<object, Map<string, number>>();
    const positions = new Map(fields.map((field) => [field, positionOf(value, field.path, indexes)]));
    fields.sort((a, b) => (positions.get(a) ?? '').localeCompare(positions.get(b) ?? '', 'en', { numeric: true }));
  }
  return [...new Set(fields.map(({ message }) => message))];
}

/** Joins the messages of `describeFields` for a refusal. */
export function joinMessages(messages: readonly string[]): string {
  const lines = messages.filter((message) => message.startsWith('line '));
  const yaml = lines.length > 0 ? [['yaml: unmarshal errors:', ...lines].join('\n  ')] : [];
  return [...yaml, ...messages.slice(lines.length)].join(', ');
}

/** The index of each step among its siblings, such as `3.0.1`. `indexes` caches those of each parent's keys. */
function positionOf(
  parent: unknown,
  [step, ...rest]: readonly PathSegment[],
  indexes: Map<object, Map<string, number>>,
): string {
  if (step === undefined || typeof parent !== 'object' || parent === null) return '';
  const byKey = indexes.get(parent) ?? new Map(Object.keys(parent).map((key, index) => [key, index]));
  indexes.set(parent, byKey);
  return `${byKey.get(String(step))}.${positionOf(getOwn(parent as JsonObject, String(step)), rest, indexes)}`;
}
