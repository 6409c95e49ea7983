// The conditions in `preconditions`, `deny` and exceptions.
import type { Field } from '../../machinery/field.ts';
import { ANY, validateShape, listOf, record, STRING } from '../engine/shape.ts';
import { OPERATORS } from './operators.ts';
import type { Scope } from './scope.ts';
import { compileTemplate, compileText, type Template } from './variables.ts';

interface Condition {
  key?: unknown;
  operator: string;
  value?: unknown;
  message?: string;
}

export interface ConditionResult {
  readonly holds: boolean;
  /** The messages of the conditions that decided the result. */
  readonly messages: readonly Template<string>[];
}

export type Conditions = (scope: Scope) => ConditionResult;

const LIST = listOf(record({ key: ANY, operator: STRING, value: ANY, message: STRING }, 'operator'));
const ANY_AND_ALL = record({ any: LIST, all: LIST });
const HOLDS: ConditionResult = { holds: true, messages: [] };

/** Compiles `any` and `all`, or a plain list, which means `all`. Absent conditions always hold. */
export function compileConditions(field: Field): Conditions {
  if (field.value == null) return () => HOLDS;
  if (Array.isArray(field.value)) return compileList(validateShape<Condition[]>(field, LIST), false);
  const lists = validateShape<{ any?: Condition[]; all?: Condition[] }>(field, ANY_AND_ALL);
  const [any, all] = [compileList(lists?.get('any'), true), compileList(lists?.get('all'), false)];
  return (scope) => {
    const first = any(scope);
    if (!first.holds) return first;
    const second = all(scope);
    return second.holds ? { holds: true, messages: [...first.messages, ...second.messages] } : second;
  };
}

/** Evaluation stops at the first condition whose result equals `decisive`: true for `any`, and false for `all`. */
function compileList(list: Field<Condition[]> | undefined, decisive: boolean): Conditions {
  if (!list) return () => HOLDS;
  const conditions = list.items().map(compileCondition);
  const undecided = { holds: !decisive, messages: conditions.flatMap(({ messages }) => messages) };
  return (scope) => {
    const decisiveCondition = conditions.find(({ test }) => test(scope) === decisive);
    return decisiveCondition ? { holds: decisive, messages: decisiveCondition.messages } : undecided;
  };
}

function compileCondition(field: Field<Condition>): { test: Template<boolean>; messages: Template<string>[] } {
  const wanted = field.value.operator.toLowerCase();
  const [, operator] = Object.entries(OPERATORS).find(([name]) => name.toLowerCase() === wanted) ?? [];
  if (!operator) field.at('operator').oneOf(Object.keys(OPERATORS));
  const [key, value] = [compileTemplate(field.at('key')), compileTemplate(field.at('value'))];
  const sizeOf = (operand: unknown): number => (Array.isArray(operand) ? operand.length : 1);
  return {
    messages: field.value.message ? [compileText(field.at('message'))] : [],
    test(scope) {
      const [left, right] = [key(scope) ?? null, value(scope) ?? null];
      scope.run.budget.spend(sizeOf(left) * sizeOf(right));
      return operator?.(left, right) ?? false;
    },
  };
}
