import { LxpodError } from '../base/errors.ts';
import { stringifyJson } from '../kube/manifest/json-text.ts';
import { isNumber, type JsonNumber } from '../kube/manifest/numbers.ts';
import { sortKeys } from '../kube/manifest/sort-keys.ts';
import type { Expression, Operator, Step, Template } from './jsonpath-parser.ts';

export function renderTemplate(template: Template, root: unknown, current = root): string {
  const parts = template.map(({ expression, body }) => {
    const values = evaluate(expression, root, current);
    if (body) return values.map((value) => renderTemplate(body, root, value)).join('');
    return values.map(textOf).join(' ');
  });
  return parts.join('');
}

/** Text as it is, and anything else as JSON. */
export function textOf(value: unknown): string {
  return typeof value === 'string' ? value : stringifyJson(sortKeys(value));
}

/** Every value that the expression selects. A missing field selects nothing, but an index past the end is an error. */
export function evaluate(expression: Expression, root: unknown, current = root): unknown[] {
  if ('literal' in expression) return [expression.literal];
  let values = [expression.fromRoot ? root : current];
  for (const step of expression.steps) values = follow(step, values, root);
  return values;
}

function follow(step: Step, values: unknown[], root: unknown): unknown[] {
  const lists = values.filter((value) => Array.isArray(value));
  switch (step.type) {
    case 'field':
      return values.flatMap((value) => (isMap(value) && Object.hasOwn(value, step.name) ? [value[step.name]] : []));
    case 'wildcard':
      return values.flatMap(childrenOf);
    case 'descend':
      return values.flatMap(withDescendants);
    case 'union':
      return step.steps.flatMap((member) => follow(member, values, root));
    case 'index':
      return lists.map((list) => itemAt(list, step.index));
    case 'slice':
      return lists.flatMap((list: unknown[]) =>
        list.slice(step.start, step.end).filter((_, at) => at % step.step === 0),
      );
    case 'filter':
      return lists.flat().filter((item) => {
        const [left] = evaluate(step.left, root, item);
        if (!step.operator || !step.right) return left !== undefined;
        return holds(left, step.operator, evaluate(step.right, root, item)[0]);
      });
  }
}

function holds(left: unknown, operator: Operator, right: unknown): boolean {
  if (left === undefined || right === undefined) return false;
  if (isNumber(left) ? !isNumber(right) : typeof left !== typeof right || typeof left === 'object') {
    throw new LxpodError('invalid', `a filter cannot compare ${stringifyJson(left)} with ${stringifyJson(right)}`);
  }
  const [a, b] = [left, right] as [string | JsonNumber, string | JsonNumber];
  return { '==': a === b, '!=': a !== b, '<': a < b, '<=': a <= b, '>': a > b, '>=': a >= b }[operator];
}

function itemAt(list: unknown[], index: number): unknown {
  if (index >= -list.length && index < list.length) return list.at(index);
  throw new LxpodError('not-found', `array index out of bounds: index ${index}, length ${list.length}`);
}

function childrenOf(value: unknown): unknown[] {
  if (Array.isArray(value)) return value;
  if (!isMap(value)) return [];
  return Object.keys(value)
    .sort()
    .map((key) => value[key]);
}

function withDescendants(value: unknown): unknown[] {
  return [value, ...childrenOf(value).flatMap(withDescendants)];
}

function isMap(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
