import { stringifyJson } from './json-text.ts';

/** A JSON object. Its keys are users' text, so read and write unknown ones with `own` and `put`. */
export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** The value under `key`, never an inherited one such as `constructor`. */
export function getOwn<T>(record: Readonly<Record<string, T>> | undefined, key: string): T | undefined {
  return record !== undefined && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Sets `key` as an ordinary key, even if it is `__proto__`. */
export function setOwn<T>(record: Record<string, T>, key: string, value: T): void {
  if (key !== '__proto__') record[key] = value;
  else Object.defineProperty(record, key, { value, enumerable: true, configurable: true, writable: true });
}

/** A value as a message shows it: JSON, cut short. */
export function formatValue(value: unknown): string {
  const text = stringifyJson(value) ?? 'null';
  return text.length > 100 ? `${text.slice(0, 96)}...${typeof value === 'string' ? '"' : ''}` : text;
}
