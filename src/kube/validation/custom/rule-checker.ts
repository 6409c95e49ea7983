// Finds the mistakes in a CRD's CEL rules that show without an object: a field that the schema lacks, and a cost that is
// over Kubernetes' budget. It is no type checker. It counts only loops and field accesses, and takes what it can't follow
// to be fine and free, so it refuses no rule that Kubernetes accepts.
import { getOwn } from '../../../base/json.ts';
import type { Call, Expression } from '../../cel/parser/ast.ts';
import { parse } from '../../cel/parser/parser.ts';
import { MAX_COST } from '../../cel/types/cost.ts';
import { Field, type FieldError } from '../../machinery/field.ts';
import { MAX_OBJECT_BYTES } from '../../machinery/limits.ts';
import { ENVELOPE, type Schema, type ValidationRule } from '../../machinery/schema/schema.ts';
import { didYouMean } from '../../machinery/suggest.ts';
import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import { CEL, celNamesOf } from './cel-rules.ts';
import { schemasOf } from './crd.ts';

/** What is known about an expression: the schema of its value, and the least that its worst case costs. */
interface Estimate {
  readonly schema?: Schema;
  readonly cost: number;
}

interface Scope {
  readonly variables: ReadonlyMap<string, Schema | undefined>;
  readonly source: Field<string | undefined>;
}

/** The macros that loop over their receiver, with what each turn costs besides its expression. */
const LOOPS: Readonly<Record<string, number>> = { all: 3, exists: 3, exists_one: 1, filter: 1, map: 1 };
/** The other macros that declare variables. */
const BINDERS = /^(bind|existsOne|optFlatMap|optMap|sortBy|transform(List|Map|MapEntry))$/;

/** Pass a decoded CRD. */
export function checkRules(crd: CustomResourceDefinition): FieldError[] {
  const root = new Field(crd);
  for (const schema of schemasOf(root))
    checkSchema(schema.with({ ...schema.value, 'x-kubernetes-embedded-resource': true }), 1);
  return root.errors;
}

/** `count` is how often the schema's value can occur in one object. */
function checkSchema(field: Field<Schema>, count: number): void {
  const schema = field.value;
  for (const rule of field.list('x-kubernetes-validations'))
    checkRule(rule, schema, Number.isFinite(count) ? count : Math.floor(MAX_OBJECT_BYTES / (minBytes(schema) + 1)));
  for (const child of field.at('properties').entries()) checkSchema(child, count);
  const member = field.get('items') ?? field.get('additionalProperties');
  const members = schema.maxItems ?? schema.maxProperties ?? Infinity;
  if (typeof member?.value === 'object')
    checkSchema(member as Field<Schema>, count && members && count * Number(members));
}

function checkRule(rule: Field<ValidationRule>, self: Schema, count: number): void {
  const variables = new Map([
    ['self', self],
    ['oldSelf', rule.value.optionalOldSelf ? undefined : self],
  ]);
  // What doesn't compile is reported by `validateRuleDefinition`.
  const costOf = (source: Field<string | undefined>): number =>
    source.value && !CEL.check(source.value) ? estimate(parse(source.value), { variables, source }).cost : 0;
  const factor = (count * costOf(rule.at('rule'))) / MAX_COST;
  costOf(rule.at('messageExpression'));
  if (factor <= 1) return;
  rule
    .at('rule')
    .forbidden(
      `estimated rule cost exceeds budget by factor of more than ${Math.min(Math.floor(factor), 100)}x (try simplifying the rule, or adding maxItems, maxProperties, and maxLength where arrays, maps, and strings are declared)`,
    );
}

function estimate(expression: Expression, scope: Scope): Estimate {
  const sum = (...parts: Expression[]): Estimate => ({ cost: totalCost(parts, scope) });
  switch (expression.kind) {
    case 'name':
      return { schema: scope.variables.get(expression.name), cost: scope.variables.has(expression.name) ? 1 : 0 };
    case 'select': {
      const { schema, cost } = estimate(expression.operand, scope);
      const selected = schema && selectField(schema, expression.field, scope);
      return { schema: expression.optional ? undefined : selected, cost };
    }
    case 'index': {
      const { schema, cost } = estimate(expression.operand, scope);
      return { schema: expression.optional ? undefined : memberOf(schema), cost: cost + sum(expression.index).cost };
    }
    case 'call':
      return estimateCall(expression, scope);
    case 'unary':
      return sum(expression.operand);
    case 'binary':
      return sum(expression.left, expression.right);
    case 'logical':
      return { cost: totalCost(expression.terms, scope) };
    case 'conditional':
      return {
        cost: sum(expression.condition).cost + Math.max(sum(expression.ifTrue).cost, sum(expression.ifFalse).cost),
      };
    default:
      return { cost: 0 };
  }
}

function estimateCall({ name, target, args }: Call, scope: Scope): Estimate {
  const { schema, cost } = target ? estimate(target, scope) : { schema: undefined, cost: 0 };
  const [variable, ...body] = args;
  const turn = target && getOwn(LOOPS, name);
  if (!turn) return { cost: BINDERS.test(name) ? cost : cost + totalCost(args, scope) };
  if (variable?.kind !== 'name' || body.length !== 1) return { cost };
  const variables = new Map(scope.variables).set(variable.name, schema?.items);
  return { cost: cost + maxMembers(schema) * (turn + totalCost(body, { ...scope, variables })) };
}

function totalCost(parts: readonly Expression[], scope: Scope): number {
  return parts.reduce((total, part) => total + estimate(part, scope).cost, 0);
}

/** Returns the schema of a field, and reports one that no object can have. */
function selectField(schema: Schema, name: string, { source }: Scope): Schema | undefined {
  if (schema.type !== 'object' || schema.additionalProperties) return memberOf(schema);
  if (schema['x-kubernetes-embedded-resource'] && getOwn(ENVELOPE, name)) return undefined;
  const fields = Object.entries(schema.properties ?? {});
  const [, found] = fields.find(([key]) => celNamesOf(key).includes(name)) ?? [];
  if (!found && !schema['x-kubernetes-preserve-unknown-fields'])
    source.invalid(
      `compilation failed: undefined field '${name}'`,
      didYouMean(
        name,
        fields.map(([key]) => key),
      ),
    );
  return found;
}

function memberOf(schema: Schema | undefined): Schema | undefined {
  const member = schema?.items ?? schema?.additionalProperties;
  return typeof member === 'object' ? member : undefined;
}

/** The most items or entries that a value can have. Without a limit of its own, that is as many as fit in an object. */
function maxMembers(schema: Schema | undefined): number {
  const member = memberOf(schema);
  if (!schema || !member) return 0;
  const fitting = Math.floor((MAX_OBJECT_BYTES - 2) / (minBytes(member) + (schema.items ? 1 : 6)));
  return Number(schema.maxItems ?? schema.maxProperties ?? fitting);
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
