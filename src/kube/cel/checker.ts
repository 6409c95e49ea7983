// Finds what the schemas of an expression's variables reveal about it: a field that doesn't exist, an operator between
// values of different types, and the cost of its loops. Whatever has no evident type is `dyn`, which is never a mistake
// and costs nothing, so Kubernetes' checker finds at least as much.
import { getOwn } from '../../base/json.ts';
import { MAX_OBJECT_BYTES } from '../machinery/limits.ts';
import { ENVELOPE, resolveRef, type Schema } from '../machinery/schema/schema.ts';
import type { Call, Expression } from './parser/ast.ts';
import { parse } from './parser/parser.ts';
import { typeOf } from './types/values.ts';

/** A type is the schema of its values. The empty schema is `dyn`. */
type Scope = Readonly<Record<string, Schema>>;

const DYN: Schema = {};
const BOOL: Schema = { type: 'boolean' };
const SCALARS: Readonly<Record<string, string>> = {
  boolean: 'bool',
  integer: 'int',
  number: 'double',
  string: 'string',
};
const ARITHMETIC = ['+', '-', '*', '/', '%'];
/** The macros that loop over their receiver, with the least that a turn costs besides its expression. */
const LOOPS: Readonly<Record<string, number>> = { all: 3, exists: 3, exists_one: 1, filter: 1, map: 1 };

/**
 * The errors are cel-go's, which people search for. `cost` is that of the worst case, counting only variables and loops.
 * `type` is the result's in a schema's words, if it is evident.
 */
export function checkExpression(source: string, variables: Scope): { errors: string[]; cost: number; type?: string } {
  const errors = new Set<string>();
  let cost = 0;

  /** Checks expressions, and returns their cost instead of adding it. */
  function costOf(expressions: Expression[], scope: Scope): number {
    const before = cost;
    cost = 0;
    for (const expression of expressions) infer(expression, scope);
    const own = cost;
    cost = before;
    return own;
  }

  function infer(expression: Expression, scope: Scope): Schema {
    const inferAll = (...children: Expression[]): Schema[] => children.map((child) => infer(child, scope));
    switch (expression.kind) {
      case 'literal':
        return { type: Object.keys(SCALARS).find((type) => SCALARS[type] === typeOf(expression.value)) };
      case 'name':
        if (getOwn(scope, expression.name)) cost++;
        return resolveRef(getOwn(scope, expression.name) ?? DYN);
      case 'select': {
        const type = select(infer(expression.operand, scope), expression.field);
        return expression.optional ? DYN : type;
      }
      case 'index': {
        const [operand = DYN] = inferAll(expression.operand, expression.index);
        return expression.optional ? DYN : resolveRef(operand.items ?? valuesOf(operand));
      }
      case 'binary':
        return binary(expression.operator, inferAll(expression.left, expression.right));
      case 'conditional': {
        const branch = Math.max(costOf([expression.ifTrue], scope), costOf([expression.ifFalse], scope));
        infer(expression.condition, scope);
        cost += branch;
        return DYN;
      }
      case 'call':
        return call(expression, scope);
      default:
        inferAll(...childrenOf(expression));
        return expression.kind === 'logical' ? BOOL : DYN;
    }
  }

  function select(operand: Schema, field: string): Schema {
    // A name with `__` is the escaped form of another.
    const isClosed = operand.properties && !operand['x-kubernetes-preserve-unknown-fields'] && !field.includes('__');
    const schema =
      (operand['x-kubernetes-embedded-resource'] && getOwn(ENVELOPE, field)) || getOwn(operand.properties, field);
    if (!schema && isClosed) errors.add(`undefined field '${field}'`);
    return resolveRef(schema ?? valuesOf(operand));
  }

  function binary(operator: string, operands: Schema[]): Schema {
    const [left, right] = operands.map(scalarName);
    const isArithmetic = ARITHMETIC.includes(operator);
    const comparesNumbers = !isArithmetic && [left, right].every((name) => name === 'int' || name === 'double');
    if (left && right && left !== right && !comparesNumbers)
      errors.add(`found no matching overload for '_${operator}_' applied to '(${left}, ${right})'`);
    return !isArithmetic ? BOOL : left && left === right ? (operands[0] ?? DYN) : DYN;
  }

  function call({ name, target, args }: Call, scope: Scope): Schema {
    const receiver = target ? infer(target, scope) : DYN;
    // Leading names may be a macro's variables, which hide others. A single one takes a list's items.
    const names = args.slice(0, -1).flatMap((each) => (each.kind === 'name' ? each.name : []));
    const turn = names.length === 1 ? getOwn(LOOPS, name) : undefined;
    const item = (turn && receiver.items) || DYN;
    const inner = { ...scope, ...Object.fromEntries(names.map((variable) => [variable, item])) };
    const inside = costOf(
      args.filter((each, index) => each.kind !== 'name' || index === args.length - 1),
      inner,
    );
    cost += turn ? maxMembers(receiver) * (turn + inside) : inside;
    return name === 'size' ? { type: 'integer' } : DYN;
  }

  const { type } = infer(parse(source), variables);
  return { errors: [...errors], cost, type };
}

function valuesOf({ additionalProperties }: Schema): Schema {
  return typeof additionalProperties === 'object' ? additionalProperties : DYN;
}

/** A string with a format may be a timestamp, a duration or bytes. */
function scalarName({ type = '', format }: Schema): string | undefined {
  return type === 'string' && format ? undefined : getOwn(SCALARS, type);
}

function childrenOf(expression: Expression): Expression[] {
  switch (expression.kind) {
    case 'unary':
      return [expression.operand];
    case 'logical':
      return expression.terms;
    case 'list':
      return expression.items.map(({ value }) => value);
    case 'map':
      return expression.entries.flatMap(({ key, value }) => [key, value]);
    default:
      return [];
  }
}

/** The most items or entries that a value can have. Without a limit of its own, that is as many as fit in an object. */
function maxMembers(schema: Schema): number {
  const member = schema.items ?? schema.additionalProperties;
  if (typeof member !== 'object') return 0;
  return Number(schema.maxItems ?? schema.maxProperties ?? maxOccurrences(member, schema.items ? ',' : ',"k": '));
}

/** How many values fit in one object, each as small as its schema allows, and with this much text around it. */
export function maxOccurrences(schema: Schema, separator = ','): number {
  return Math.floor((MAX_OBJECT_BYTES - 2) / (minBytes(schema) + separator.length));
}

/** The size of the smallest value as JSON. A string with a format is given the size of a `date-time`. */
function minBytes({ type, format, properties, required = [] }: Schema): number {
  if (type === 'string' && format) return 21;
  if (type === 'boolean') return 4;
  if (type === 'integer' || type === 'number') return 1;
  return required.reduce((total, key) => {
    const field = getOwn(properties, key);
    return !field || field.default != null ? total : total + key.length + 4 + minBytes(field);
  }, 2);
}
