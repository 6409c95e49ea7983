import type { Value } from '../types/values.ts';

/** A list item or a map value. An optional one, written with `?`, is omitted if it has no value. */
export interface Item {
  value: Expression;
  optional: boolean;
}

export interface Call {
  kind: 'call';
  name: string;
  /** The expression before the dot: a receiver, or a function's namespace. */
  target: Expression | undefined;
  args: Expression[];
  offset: number;
}

interface Select {
  kind: 'select';
  operand: Expression;
  field: string;
  optional: boolean;
}

export type BinaryOperator = '==' | '!=' | '<' | '<=' | '>' | '>=' | 'in' | '+' | '-' | '*' | '/' | '%';

export type Expression =
  | Call
  | Select
  | { kind: 'literal'; value: Value }
  | { kind: 'name'; name: string; offset: number }
  | { kind: 'index'; operand: Expression; index: Expression; optional: boolean }
  | { kind: 'unary'; operator: '!' | '-'; operand: Expression }
  | { kind: 'binary'; operator: BinaryOperator; left: Expression; right: Expression }
  | { kind: 'logical'; operator: '&&' | '||'; terms: Expression[] }
  | { kind: 'conditional'; condition: Expression; ifTrue: Expression; ifFalse: Expression }
  | { kind: 'list'; items: Item[] }
  | { kind: 'map'; entries: (Item & { key: Expression })[] }
  | { kind: 'object'; type: string; entries: (Item & { key: Expression })[]; offset: number };

/** Returns `a.b.c` if the expression consists only of such a dotted name. */
export function dottedName(expression: Expression): string | undefined {
  let [rest, suffix] = [expression, ''];
  for (; rest.kind === 'select' && !rest.optional; rest = rest.operand) suffix = `.${rest.field}${suffix}`;
  return rest.kind === 'name' ? rest.name + suffix : undefined;
}
