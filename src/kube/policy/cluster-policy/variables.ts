// Substitutes `{{ variables }}` and `$(references)` in a rule's values.
import { errorMessage } from '../../../base/errors.ts';
import { formatValue, isNumber, isObject, type JsonObject, setOwn } from '../../../base/json.ts';
import { Field, type PathSegment } from '../../machinery/field.ts';
import { checkTextLength } from '../engine/limits.ts';
import { ExpressionError, parseExpression } from '../jmespath/search.ts';
import { toText } from '../jmespath/strings.ts';
import { parseAnchor } from './pattern.ts';
import type { Scope } from './scope.ts';

export type Template<T = unknown> = (scope: Scope) => T;

const INNERMOST = /(?<!\\)\{\{(?:\{[^{}]*\}|[^{}])*\}\}/g;
const MAX_NESTING = 10;

interface Span {
  start: number;
  end: number;
}

/**
 * Compiles a value that may contain variables. Parts without variables are shared with the source. A variable's result
 * is never scanned for further variables, so an object can't inject expressions.
 */
export function compileTemplate<T = unknown>(field: Field): Template<T> {
  const compiled = compile(field, field);
  return (compiled ?? (() => field.value)) as Template<T>;
}

/** Compiles a template whose result is converted to a string. */
export function compileText(field: Field<string | undefined>): Template<string> {
  const template = compileTemplate(field);
  return (scope) => toText(template(scope) ?? '');
}

/** Compiles a bare JMESPath expression, such as `list` or `jmesPath`, which may itself contain variables. */
export function compileExpression(field: Field<string | undefined>): Template<string> {
  if (field.value && !field.value.includes('{{')) checkSyntax(field.value, field);
  return compileText(field);
}

function checkSyntax(expression: string, field: Field): void {
  try {
    parseExpression(expression);
  } catch (error) {
    field.report('Invalid', `Invalid value: ${errorMessage(error)}`);
  }
}

/** Returns `undefined` for a value with nothing to substitute. */
function compile(field: Field, root: Field): Template | undefined {
  const { value } = field;
  if (typeof value === 'string') return compileString(value, field, root);
  if (typeof value !== 'object' || value === null) return undefined;
  const parts = Object.entries(value as JsonObject).map(([name, each]) => {
    const child = new Field(each, field, Array.isArray(value) ? Number(name) : name);
    return { name, each, key: compileString(name, child, root), value: compile(child, root) };
  });
  if (!parts.some((part) => part.key ?? part.value)) return undefined;
  if (!isObject(value)) return (scope) => parts.map((part) => (part.value ? part.value(scope) : part.each));
  return (scope) => {
    const object: JsonObject = {};
    for (const part of parts) {
      const key = part.key?.(scope) ?? part.name;
      if (typeof key !== 'string')
        throw new ExpressionError(`the key ${formatValue(part.name)} became ${formatValue(key)}, which is no text`);
      setOwn(object, key, part.value ? part.value(scope) : part.each);
    }
    return object;
  };
}

function compileString(written: string, field: Field, root: Field): Template | undefined {
  const text = written.includes('$(') ? resolveReferences(written, field, root) : written;
  if (!text.includes('{{')) return text === written ? undefined : () => text;
  // Find nested variables from the inside out: masking the innermost ones exposes those around them.
  const spans: Span[] = [];
  let masked = text;
  for (let depth = 0, found = -1; found < spans.length; depth++) {
    if (depth > MAX_NESTING) {
      field.invalid(`variables may be nested ${MAX_NESTING} deep at most`);
      return undefined;
    }
    found = spans.length;
    masked = masked.replace(INNERMOST, (variable, start: number) => {
      spans.push({ start, end: start + variable.length });
      return '_'.repeat(variable.length);
    });
  }
  spans.sort((a, b) => a.start - b.start);
  const parts = splitParts({ text, spans: spans.reverse(), field }, { start: 0, end: text.length });
  const [only] = parts;
  return parts.length === 1 && typeof only === 'function' ? only : concatenate(parts);
}

/** Splits `within` into literal text and variables. It pops the spans that it uses from `source.spans`. */
function splitParts(source: { text: string; spans: Span[]; field: Field }, within: Span): (string | Template)[] {
  const { text, spans, field } = source;
  const parts: (string | Template)[] = [];
  let done = within.start;
  const takeText = (end: number): void => {
    if (end > done) parts.push(text.slice(done, end).replaceAll('\\{{', '{{'));
  };
  for (let span = spans.at(-1); span && span.start < within.end; span = spans.at(-1)) {
    spans.pop();
    takeText(span.start);
    parts.push(compileVariable(splitParts(source, { start: span.start + 2, end: span.end - 2 }), field));
    done = span.end;
  }
  takeText(within.end);
  return parts;
}

function concatenate(parts: readonly (string | Template)[]): Template<string> {
  return (scope) => {
    let text = '';
    for (const part of parts) {
      text += typeof part === 'string' ? part : toText(part(scope));
      checkTextLength(text.length);
    }
    scope.run.budget.spendOn(text);
    return text;
  };
}

function compileVariable(parts: (string | Template)[], field: Field): Template {
  // `{{- x }}` turns off nested substitution, which is always off here.
  const trimExpression = (text: string): string => text.trim().replace(/^-\s*/, '');
  const fixed = parts.every((part) => typeof part === 'string') ? trimExpression(parts.join('')) : undefined;
  if (fixed === '@') return compileCurrent(field.path);
  if (fixed !== undefined) checkSyntax(fixed, field);
  const dynamic = concatenate(parts);
  return (scope) => {
    const expression = fixed ?? trimExpression(dynamic(scope));
    const isDeletion = scope.run.context.request.operation === 'DELETE';
    return scope.query(isDeletion ? expression.replaceAll('request.object', 'request.oldObject') : expression);
  };
}

/** `{{ @ }}` is the object's value at the current position in a pattern or a patch. */
function compileCurrent(path: readonly PathSegment[]): Template {
  const start = path.findLastIndex((step) => step === 'pattern' || step === 'patchStrategicMerge');
  const steps = path
    .slice(start + 1)
    .map((step) => (typeof step === 'number' ? `[${step}]` : `.${JSON.stringify(parseAnchor(step).key)}`));
  return (scope) => scope.query((scope.read('target') ? 'target' : 'request.object') + steps.join(''));
}

const REFERENCE = /(\\?)\$\(([<>]=?|!|)([^\s()]+)\)/g;

/** Replaces each `$(./../path)` with the pattern's value at that path. Kubernetes' own `$(NAME)` is left alone. */
function resolveReferences(text: string, field: Field, root: Field): string {
  return text.replace(REFERENCE, (written, escape: string, operator: string, path: string) => {
    if (escape) return written.slice(1);
    if (!/^\.{0,2}\//.test(path)) return written;
    const steps = path.startsWith('/')
      ? []
      : field.path.slice(root.path.length).map((step) => parseAnchor(String(step)).key);
    for (const step of path.split('/')) {
      if (step === '..') steps.pop();
      else if (step !== '.' && step !== '') steps.push(step);
    }
    const found = steps.reduce(childOf, root.value);
    if (typeof found === 'string' || isNumber(found)) return `${operator}${found}`;
    // A message may refer to a path in the pattern beside it. It stays readable if unresolved, so that is not an error.
    if (field !== root) field.invalid(`${written} leads to no text or number in the pattern`);
    return written;
  });
}

function childOf(parent: unknown, step: string): unknown {
  if (Array.isArray(parent)) return parent[Number(step)];
  return isObject(parent) ? Object.entries(parent).find(([key]) => parseAnchor(key).key === step)?.[1] : undefined;
}
