// Evaluates JMESPath as Kyverno does. It extends the library's interpreter with Kyverno's functions, its errors for
// missing keys, 64-bit integers and a step limit.
import { compile, type JSONValue, TreeInterpreter } from '@jmespath-community/jmespath';

import { errorMessage, LxpodError } from '../../../base/errors.ts';
import {
  formatValue,
  getOwn,
  isNumber,
  isObject,
  type JsonNumber,
  type JsonObject,
  parseJson,
  withBigintsHidden,
} from '../../../base/json.ts';
import { findClosest } from '../../machinery/suggest.ts';
import { MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH, memoize } from '../engine/limits.ts';
import { FUNCTIONS, STANDARD_FUNCTIONS } from './functions.ts';
import { type FunctionContext, typeName } from './signature.ts';

/** A map whose values are computed on first read. */
export abstract class LazyMap {
  /** Returns `undefined` for a missing key. */
  abstract read(key: string): unknown;
  abstract readAll(): JsonObject;
}

type Library = typeof TreeInterpreter;
type Value = Parameters<Library['visit']>[1];
type Visited = ReturnType<Library['visit']>;

/** Replaces the library's comparisons, which don't accept bigints. */
const ORDERS: Readonly<Record<string, (a: JsonNumber, b: JsonNumber) => boolean>> = {
  GT: (a, b) => a > b,
  GTE: (a, b) => a >= b,
  LT: (a, b) => a < b,
  LTE: (a, b) => a <= b,
};

// The library exports an instance of its interpreter, but not the class.
class Interpreter extends (TreeInterpreter.constructor as new () => Library) {
  context!: FunctionContext;

  override visit(node: Expression, value: Value): Visited {
    this.context.budget.spend(1);
    switch (node.type) {
      case 'Field':
        return (getField(value, node.name) ?? null) as JSONValue;
      case 'Current':
      case 'Identity':
        return value instanceof LazyMap ? (value.readAll() as JSONValue) : value;
      case 'MultiSelectList':
      case 'MultiSelectHash': {
        const selected = value === null ? null : super.visit(node, value);
        this.context.budget.spendOn(selected);
        return selected;
      }
      case 'Flatten':
        return super.visit({ ...node, child: this.#forgiving(node.child, value) }, null);
      case 'FilterProjection':
      case 'ValueProjection':
        return super.visit({ ...node, left: this.#forgiving(node.left, value) }, null);
      case 'Comparator': {
        const order = getOwn(ORDERS, node.name);
        if (!order) return super.visit(node, value);
        const [left, right]: unknown[] = [this.visit(node.left, value), this.visit(node.right, value)];
        return isNumber(left) && isNumber(right) ? order(left, right) : null;
      }
      case 'Function': {
        const isKyvernoFunction = Object.hasOwn(FUNCTIONS, node.name);
        const values = node.children.map((child) =>
          isKyvernoFunction && child.type === 'ExpressionReference'
            ? (item: Value) => this.visit(child.child, item)
            : this.visit(child, value),
        );
        return this.#call(node.name, values) as JSONValue;
      }
      default:
        return super.visit(node, value);
    }
  }

  /**
   * Evaluates with a missing key as an error. That holds only along a plain path: operators, projections and functions
   * see null.
   */
  evaluateStrict(node: Expression, value: unknown): unknown {
    if (node.type === 'Subexpression' || node.type === 'IndexExpression') {
      return this.evaluateStrict(node.right, this.evaluateStrict(node.left, value));
    }
    if (node.type !== 'Field' || !isObject(value)) return this.visit(node, value as Value);
    const found = getField(value, node.name);
    if (found === undefined) throw new MissingKeyError(`unknown key ${formatValue(node.name)}`);
    return found;
  }

  /** Evaluates a node to a literal, or to null if it fails. Policies rely on `keys(missing)[?…]` being null. */
  #forgiving(node: Expression, value: Value): Expression {
    try {
      return { type: 'Literal', value: this.visit(node, value) as JSONValue };
    } catch (error) {
      if (error instanceof ExpressionError) return { type: 'Literal', value: null };
      throw error;
    }
  }

  #call(name: string, values: unknown[]): unknown {
    const { context } = this;
    for (const value of values) {
      if (typeof value === 'string') context.budget.spendOn(value);
      else if (Array.isArray(value)) context.budget.spend(value.length);
    }
    try {
      const known = getOwn(FUNCTIONS, name);
      if (!known) return this.runtime.callFunction(name, values as JSONValue[]) ?? null;
      for (const [at, wanted] of known.parameters.entries()) {
        const found = typeName(values[at]);
        if (wanted !== 'any' && !wanted.includes(found))
          throw new Error(`argument ${at + 1} is ${found}, not ${wanted}`);
      }
      const result = known.call(values, context) ?? null;
      context.budget.spendOn(result);
      return result;
    } catch (cause) {
      if (cause instanceof LxpodError || cause instanceof ExpressionError) throw cause;
      throw new ExpressionError(`${name}(): ${errorMessage(cause).replace(/^Invalid \w+: \w+\(\) /, '')}`, { cause });
    }
  }
}

function getField(value: unknown, key: string): unknown {
  if (value instanceof LazyMap) return value.read(key);
  return isObject(value) ? getOwn(value, key) : undefined;
}

const interpreter = new Interpreter();

/** Evaluates an expression on `data`, which may be a `LazyMap`. A plain path's missing key is a `MissingKeyError`. */
export function search(expression: string, data: unknown, context: FunctionContext): unknown {
  const outer = interpreter.context;
  interpreter.context = context;
  try {
    return interpreter.evaluateStrict(parseExpression(expression), data);
  } catch (error) {
    if (error instanceof MissingKeyError) error.message += ` in ${formatValue(expression)}`;
    throw error;
  } finally {
    interpreter.context = outer;
  }
}

/**
 * An expression failed for this input. In some places Kyverno ignores this error, but never an exceeded limit or a
 * failed lookup.
 */
export class ExpressionError extends Error {}

/** A path names a key that the map lacks. */
export class MissingKeyError extends ExpressionError {}

type Expression = ReturnType<typeof compile>;

/**
 * Node types of a later JMESPath dialect that the library also parses. They are rejected, or `a-b` would silently be a
 * subtraction.
 */
const LATER_SYNTAX = new Set(['Arithmetic', 'Unary', 'Ternary', 'LetExpression', 'Binding', 'Variable', 'Root']);
const QUOTED = /"(?:\\.|[^"\\])*"|`(?:\\.|[^`\\])*`|'(?:\\'|[^'])*'|['"`]/gs;

/** Parses an expression. Throws an `ExpressionError` for syntax or a function call that Kyverno would reject. */
export const parseExpression = memoize((text: string): Expression => {
  try {
    if (text.length > MAX_EXPRESSION_LENGTH) throw new Error(`it has more than ${MAX_EXPRESSION_LENGTH} characters`);
    const expression = compileExactly(text.replace(QUOTED, keepBackslashes));
    checkNode(expression, 0);
    return expression;
  } catch (cause) {
    const reason = cause instanceof RangeError ? 'it is nested too deeply' : errorMessage(cause);
    throw new ExpressionError(
      `${formatValue(text)} is not valid JMESPath: ${reason.replace(/^Syntax error[:,] /, '')}`,
    );
  }
});

/** Compiles with exact integer literals. The library parses literals with `JSON.parse`, which rounds large integers. */
function compileExactly(text: string): Expression {
  const literals = (text.match(QUOTED) ?? []).map(parseLiteral);
  return withBigintsHidden(literals, (hidden) =>
    compile(
      text.replace(QUOTED, (quoted) => {
        const literal = hidden.shift();
        return literal === null ? quoted : `\`${JSON.stringify(literal).replaceAll('`', '\\u0060')}\``;
      }),
    ),
  ) as Expression;
}

/** Parses a JSON literal in backticks. Returns null for any other token, which is left to the library. */
function parseLiteral(quoted: string): unknown {
  try {
    return quoted.startsWith('`') ? parseJson(quoted.slice(1, -1).replaceAll('\\`', '`')) : null;
  } catch {
    return null;
  }
}

/**
 * Doubles the backslashes in a raw string. In Kyverno a backslash escapes only a quote, but in the library it also
 * escapes itself.
 */
function keepBackslashes(quoted: string): string {
  if (quoted.length === 1) throw new Error(`a ${quoted} is not closed`);
  return quoted.startsWith("'") ? quoted.replace(/\\(?!')/g, '\\\\') : quoted;
}

function checkNode(node: Expression, depth: number): void {
  if (depth > MAX_EXPRESSION_DEPTH) throw new RangeError();
  if (LATER_SYNTAX.has(node.type)) {
    throw new Error('it has no arithmetic or variables, and a key with - or / in it needs double quotes');
  }
  if (node.type === 'Literal') return;
  if (node.type === 'Function') checkCall(node.name, node.children.length);
  for (const child of Object.values(node).flat())
    if (isObject(child)) checkNode(child as unknown as Expression, depth + 1);
}

function checkCall(name: string, count: number): void {
  const wanted = getOwn(FUNCTIONS, name)?.parameters.length;
  if (wanted === undefined && !STANDARD_FUNCTIONS.includes(name)) {
    const suggestion = findClosest(name, [...Object.keys(FUNCTIONS), ...STANDARD_FUNCTIONS]);
    throw new Error(`there is no function ${name}()${suggestion ? `, but there is ${suggestion}()` : ''}`);
  }
  if (wanted !== undefined && wanted !== count) throw new Error(`${name}() takes ${wanted} arguments, not ${count}`);
}
