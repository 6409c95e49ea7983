// Parses and evaluates kubectl's JSONPath. It is a template language of its own, with text, ranges and paths in braces,
// and no npm package implements it.
import { LxpodError } from '../base/errors.ts';
import { fromDecimal, isNumber, isObject, type JsonNumber, sortKeys, stringifyJson } from '../base/json.ts';

type Step =
  | { type: 'field'; name: string }
  | { type: 'wildcard' }
  | { type: 'descend' }
  | { type: 'index'; index: number }
  | { type: 'slice'; start?: number; end?: number; step: number }
  | { type: 'union'; steps: Step[] }
  | { type: 'filter'; left: Expression; operator?: Operator; right?: Expression };

type Operator = '==' | '!=' | '<=' | '>=' | '<' | '>';

/** A path starts at the current value, or with `$` at the whole object. */
type Expression = { literal: string | JsonNumber | boolean } | { steps: Step[]; fromRoot: boolean };

/** With a `body`, the part is a range: the body repeats for each value. */
type Template = { expression: Expression; body?: Template }[];

const MAX_NESTING = 32;
const ESCAPES: Readonly<Record<string, string>> = { n: '\n', t: '\t', r: '\r', '\\': '\\', '"': '"', "'": "'" };

export function parseTemplate(text: string): Template {
  return new Parser(text).template(0);
}

/** Parses a single path, whose braces and first dot are optional, as in `--sort-by` and custom columns. */
export function parsePath(text: string): Expression {
  const bare = /^\{(.*)\}$/s.exec(text)?.[1] ?? text;
  const [first, ...rest] = parseTemplate(`{${/^[.$@[]/.test(bare) ? '' : '.'}${bare}}`);
  if (!first || !bare || rest.length > 0)
    throw new LxpodError('usage', `"${text}" is not a path such as .metadata.name`);
  return first.expression;
}

class Parser {
  readonly #text: string;
  #position = 0;

  constructor(text: string) {
    this.#text = text;
  }

  template(depth: number): Template {
    const parts: Template = [];
    while (this.#position < this.#text.length) {
      const literal = this.#take(/[^{]+/y)?.[0];
      if (literal) parts.push({ expression: { literal } });
      else if (this.#take(/\{\s*end\s*\}/y)) return depth > 0 ? parts : this.#fail('{end} has no {range}');
      else {
        const isRange = this.#expect(/\{\s*(range\b)?/y, '{')[1] !== undefined;
        const expression = this.#expression(depth);
        this.#expect(/\s*\}/y, '}');
        parts.push({ expression, body: isRange ? this.template(depth + 1) : undefined });
      }
    }
    return parts;
  }

  #expression(depth: number): Expression {
    if (depth > MAX_NESTING) this.#fail(`it nests more than ${MAX_NESTING} deep`);
    this.#take(/\s*/y);
    const word = this.#take(/-?\d+(\.\d+)?|true\b|false\b/y)?.[0];
    const literal = word === undefined ? this.#string() : /\d/.test(word) ? fromDecimal(word) : word === 'true';
    if (literal !== undefined) return { literal };
    const fromRoot = this.#take(/[$@]/y)?.[0] === '$';
    const steps: Step[] = [];
    for (;;) {
      if (this.#take(/\.(?=\.)/y)) steps.push({ type: 'descend' });
      else if (this.#take(/\.\*/y)) steps.push({ type: 'wildcard' });
      else if (this.#take(/\[/y)) steps.push(this.#bracket(depth));
      else {
        const name = this.#take(/\.((?:\\.|[^\s.,[\]{}()$@=!<>\\])*)/y)?.[1];
        if (name === undefined) return { steps, fromRoot };
        if (name) steps.push({ type: 'field', name: name.replace(/\\(.)/g, '$1') });
      }
    }
  }

  #bracket(depth: number): Step {
    if (this.#take(/\s*\?\(/y)) {
      const left = this.#expression(depth + 1);
      const operator = this.#take(/\s*(==|!=|<=|>=|<|>)/y)?.[1] as Operator | undefined;
      const right = operator && this.#expression(depth + 1);
      this.#expect(/\s*\)\s*\]/y, ')]');
      return { type: 'filter', left, operator, right };
    }
    const steps = [this.#subscript()];
    while (this.#take(/\s*,/y)) steps.push(this.#subscript());
    this.#expect(/\s*\]/y, ']');
    return { type: 'union', steps };
  }

  #subscript(): Step {
    this.#take(/\s*/y);
    const name = this.#string();
    if (name !== undefined) return { type: 'field', name };
    if (this.#take(/\*/y)) return { type: 'wildcard' };
    const slice = this.#take(/(-?\d+)?:(-?\d+)?(?::(-?\d+)?)?/y);
    if (!slice)
      return { type: 'index', index: Number(this.#expect(/-?\d+/y, 'an index, a slice or a quoted name')[0]) };
    const [start, end, step = 1] = slice.slice(1).map((part) => (part ? Number(part) : undefined));
    return step > 0 ? { type: 'slice', start, end, step } : this.#fail('a step must be above 0');
  }

  #string(): string | undefined {
    const match = this.#take(/"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'/sy);
    return (match?.[1] ?? match?.[2])?.replace(/\\(.)/gs, (_, char: string) => ESCAPES[char] ?? char);
  }

  #take(pattern: RegExp): RegExpExecArray | undefined {
    pattern.lastIndex = this.#position;
    const match = pattern.exec(this.#text);
    if (match) this.#position = pattern.lastIndex;
    return match ?? undefined;
  }

  #expect(pattern: RegExp, expected: string): RegExpExecArray {
    return this.#take(pattern) ?? this.#fail(`expected ${expected} at character ${this.#position + 1}`);
  }

  #fail(reason: string): never {
    throw new LxpodError('usage', `error parsing jsonpath ${this.#text}: ${reason}`);
  }
}

export function renderTemplate(template: Template, root: unknown, current = root): string {
  const parts = template.map(({ expression, body }) => {
    const values = evaluate(expression, root, current);
    if (body) return values.map((value) => renderTemplate(body, root, value)).join('');
    return values.map(textOf).join(' ');
  });
  return parts.join('');
}

/** Formats a result: a string as it is, and anything else as JSON. */
export function textOf(value: unknown): string {
  return typeof value === 'string' ? value : stringifyJson(sortKeys(value));
}

/** Every value that the expression selects. A missing field selects nothing, but an index past the end is an error. */
export function evaluate(expression: Expression, root: unknown, current = root): unknown[] {
  if ('literal' in expression) return [expression.literal];
  let values = [expression.fromRoot ? root : current];
  for (const step of expression.steps) values = applyStep(step, values, root);
  return values;
}

function applyStep(step: Step, values: unknown[], root: unknown): unknown[] {
  const lists = values.filter((value) => Array.isArray(value));
  switch (step.type) {
    case 'field':
      return values.flatMap((value) => (isObject(value) && Object.hasOwn(value, step.name) ? [value[step.name]] : []));
    case 'wildcard':
      return values.flatMap(childrenOf);
    case 'descend':
      return values.flatMap(withDescendants);
    case 'union':
      return step.steps.flatMap((member) => applyStep(member, values, root));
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
        return compare(left, step.operator, evaluate(step.right, root, item)[0]);
      });
  }
}

function compare(left: unknown, operator: Operator, right: unknown): boolean {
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
  if (!isObject(value)) return [];
  return Object.keys(value)
    .sort()
    .map((key) => value[key]);
}

function withDescendants(value: unknown): unknown[] {
  return [value, ...childrenOf(value).flatMap(withDescendants)];
}
