// How JMESPath functions are declared.
import { isNumber, type JsonNumber, type JsonObject } from '../../../base/json.ts';
import type { Budget } from '../engine/limits.ts';

interface Types {
  string: string;
  number: JsonNumber;
  object: JsonObject;
  array: unknown[];
  'string or number': string | JsonNumber;
  'object or array': JsonObject | unknown[];
  /** An expression such as `&name`. */
  function: (item: unknown) => unknown;
  any: unknown;
}

/** What a function may use besides its arguments. */
export interface FunctionContext {
  readonly budget: Budget;
  now(): number;
}

export interface PolicyFunction {
  readonly parameters: readonly (keyof Types)[];
  call(values: unknown[], context: FunctionContext): unknown;
}

export type Functions = Readonly<Record<string, PolicyFunction>>;

/** Declares a function. Its arguments are checked against `parameters` before it is called. */
export function define<const Parameters extends readonly (keyof Types)[]>(
  parameters: Parameters,
  call: (values: { -readonly [At in keyof Parameters]: Types[Parameters[At]] }, context: FunctionContext) => unknown,
): PolicyFunction {
  return { parameters, call: call as PolicyFunction['call'] };
}

export function typeName(value: unknown): string {
  if (value == null) return 'null';
  return Array.isArray(value) ? 'array' : isNumber(value) ? 'number' : typeof value;
}
