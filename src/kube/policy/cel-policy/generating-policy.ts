// Kyverno's GeneratingPolicy. It generates objects with `generator.Apply()`, or from a YAML `template` whose values have
// `(( expression ))` placeholders.
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { isObject } from '../../../base/json.ts';
import { toJson } from '../../cel/types/json.ts';
import { fail } from '../../cel/types/values.ts';
import type { Field } from '../../machinery/field.ts';
import type { AnyObject, Policy, RuleOutcome } from '../engine/types.ts';
import { parseYamlText } from '../jmespath/strings.ts';
import { checkExpression, type Evaluator } from './evaluator.ts';
import { checkPolicySpec, createPhase } from './kyverno-policy.ts';
import { generate } from './lookup-library.ts';
import type { CelPolicySpec, Generation } from './spec.ts';
import { success } from './validations.ts';

function compileGeneration(generation: Field<Generation>): (evaluator: Evaluator) => unknown {
  const { expression = '' } = generation.value;
  const template = generation.get('template');
  if (Boolean(expression) === Boolean(template)) generation.invalid('must have either an expression or a template');
  if (!template) {
    if (expression) checkExpression(generation.at('expression'));
    return (evaluator) => evaluator.evaluate(expression);
  }
  const render = compileTemplate(template);
  return (evaluator) => {
    for (const object of render(evaluator)) {
      const namespace = isObject(object) && isObject(object.metadata) ? object.metadata.namespace : undefined;
      generate(evaluator.state, typeof namespace === 'string' ? namespace : '', [object]);
    }
  };
}

export function compileGeneratingPolicy(field: Field<CelPolicySpec>, source: AnyObject): Policy {
  const spec = checkPolicySpec(field);
  const generations = field.list('generate').map(compileGeneration);
  const synchronize = spec.evaluation?.synchronize?.enabled ?? false;
  const body = (evaluator: Evaluator): RuleOutcome[] => {
    for (const run of generations) run(evaluator);
    return [{ ...success(evaluator, spec.auditAnnotations), generated: evaluator.state.generated, synchronize }];
  };
  return { source, generate: createPhase({ source, spec, body }) };
}

type Render = (evaluator: Evaluator) => unknown;

/** Matches string literals and parentheses, so that a parenthesis inside a string doesn't end a placeholder. */
const INSIDE = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|[()]/gs;

function endOfPlaceholder(text: string): number {
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(INSIDE)) {
    if (depth === 0 && text.startsWith('))', index)) return index;
    depth += token === '(' ? 1 : token === ')' ? -1 : 0;
  }
  throw new LxpodError('invalid', 'a placeholder has no closing ))');
}

function split(text: string): (string | { expression: string })[] {
  const parts: ReturnType<typeof split> = [];
  let rest = text;
  for (let start; (start = rest.search(/(?<!\\)\(\(/)) >= 0;) {
    const end = start + 2 + endOfPlaceholder(rest.slice(start + 2));
    parts.push(rest.slice(0, start), { expression: rest.slice(start + 2, end).trim() });
    rest = rest.slice(end + 2);
  }
  return [...parts, rest]
    .filter(Boolean)
    .map((part) => (typeof part === 'string' ? part.replaceAll('\\((', '((') : part));
}

function compileText(text: string, field: Field<string>): Render {
  const parts = split(text);
  for (const part of parts) if (typeof part !== 'string') checkExpression(field, part.expression);
  return (evaluator) => {
    const values = parts.map((part) => (typeof part === 'string' ? part : toJson(evaluator.evaluate(part.expression))));
    if (values.length === 1) return values[0];
    return values.some((value) => typeof value === 'object')
      ? fail('a placeholder inside a text must give a simple value')
      : values.join('');
  };
}

function compileValue(value: unknown, field: Field<string>): Render {
  if (typeof value === 'string') return compileText(value, field);
  if (Array.isArray(value)) {
    const items = value.map((item) => compileValue(item, field));
    return (evaluator) => items.map((item) => item(evaluator));
  }
  if (!isObject(value)) return () => value;
  if (Object.keys(value).some((key) => key.includes('((')))
    throw new LxpodError('invalid', 'a key may not hold a placeholder; make the whole map one');
  const entries = Object.entries(value).map(([key, item]) => [key, compileValue(item, field)] as const);
  return (evaluator) => Object.fromEntries(entries.map(([key, item]) => [key, item(evaluator)]));
}

/** Compiles a template to a function that returns one object for each YAML document. */
function compileTemplate(template: Field<NonNullable<Generation['template']>>): (evaluator: Evaluator) => unknown[] {
  const field = template.at('value');
  try {
    const documents = field.value
      .split(/^---[ \t]*$/m)
      .map(parseYamlText)
      .filter((document) => document !== null);
    if (template.value.interpolate !== 'cel') return () => documents;
    const renders = documents.map((document) => compileValue(document, field));
    return (evaluator) => renders.map((render) => render(evaluator));
  } catch (error) {
    field.invalid(errorMessage(error));
    return () => [];
  }
}
