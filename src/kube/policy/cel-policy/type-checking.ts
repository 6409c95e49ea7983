// Finds the mistakes in a policy's expressions that the schemas of its matched kinds reveal: a field that doesn't exist,
// or an operator between values of different types. Whatever has no evident type is `dyn`, and is never reported.
import { getOwn } from '../../../base/json.ts';
import type { Call, Expression } from '../../cel/parser/ast.ts';
import { parse } from '../../cel/parser/parser.ts';
import { typeOf } from '../../cel/types/values.ts';
import { ENVELOPE, type Resource, resolveRef, type Schema } from '../../machinery/schema/schema.ts';
import type { CelPolicySpec } from './spec.ts';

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
const OVER_ITEMS = ['all', 'exists', 'exists_one', 'filter', 'map'];

/** Returns a ValidatingAdmissionPolicy's `status.typeChecking.expressionWarnings`. A wildcard matches no kind here. */
export function checkPolicyTypes(
  { matchConstraints, validations = [] }: CelPolicySpec,
  served: readonly Resource[],
): { fieldRef: string; warning: string }[] {
  const matched = served.filter(({ group, version, plural }) =>
    matchConstraints?.resourceRules?.some(
      (rule) =>
        rule.apiGroups?.includes(group) && rule.apiVersions?.includes(version) && rule.resources?.includes(plural),
    ),
  );
  const describeErrors = (source: string): string[] =>
    matched.flatMap(({ group, version, kind, schema }) => {
      const object = schema.properties ? { ...schema, properties: { ...schema.properties, ...ENVELOPE } } : schema;
      const errors = findTypeErrors(source, { object, oldObject: object });
      return errors.map((error) => `${group}/${version}, Kind=${kind}: ${error}`);
    });
  return validations.flatMap((validation, index) =>
    (['expression', 'messageExpression'] as const).flatMap((key) => {
      const warning = validation[key] && describeErrors(validation[key]).join('\n');
      return warning ? { fieldRef: `spec.validations[${index}].${key}`, warning } : [];
    }),
  );
}

/** The messages are cel-go's, which people search for. */
export function findTypeErrors(source: string, variables: Scope): string[] {
  const errors = new Set<string>();

  function infer(expression: Expression, scope: Scope): Schema {
    const inferAll = (...children: Expression[]): Schema[] => children.map((child) => infer(child, scope));
    switch (expression.kind) {
      case 'literal':
        return { type: Object.keys(SCALARS).find((type) => SCALARS[type] === typeOf(expression.value)) };
      case 'name':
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
      getOwn(operand.properties, field) ?? (operand['x-kubernetes-embedded-resource'] && getOwn(ENVELOPE, field));
    if (!schema && isClosed) errors.add(`undefined field '${field}'`);
    return resolveRef(schema || valuesOf(operand));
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
    const item = (names.length === 1 && OVER_ITEMS.includes(name) && receiver.items) || DYN;
    const inner = { ...scope, ...Object.fromEntries(names.map((variable) => [variable, item])) };
    for (const argument of args) infer(argument, inner);
    return name === 'size' ? { type: 'integer' } : DYN;
  }

  infer(parse(source), variables);
  return [...errors];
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
    case 'conditional':
      return [expression.condition, expression.ifTrue, expression.ifFalse];
    case 'list':
      return expression.items.map(({ value }) => value);
    case 'map':
      return expression.entries.flatMap(({ key, value }) => [key, value]);
    default:
      return [];
  }
}
