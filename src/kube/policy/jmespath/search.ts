// Evaluates JMESPath as Kyverno does. It extends the library's interpreter with Kyverno's functions, its errors for
// missing keys, 64-bit integers and a step limit.
import { type JSONValue, TreeInterpreter } from '@jmespath-community/jmespath';
import { LxpodError, errorMessage } from '../../../base/errors.ts';
import { formatValue, getOwn, isNumber, isObject, type JsonNumber, type JsonObject } from '../../../base/json.ts';
import { FUNCTIONS } from './functions.ts';
import { type Expression, ExpressionError, MissingKeyError, parseExpression } from './parse.ts';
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

  /**
   * Evaluates a node to a literal, which is null if evaluation fails. Policies rely on `keys(missing)[?…]` being null.
   */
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

/**
 * Evaluates an expression on `data`, which may be a `LazyMap`. Throws `MissingKeyError` if a plain path names a missing
 * key.
 */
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
