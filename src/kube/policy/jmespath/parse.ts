import { compile } from '@jmespath-community/jmespath';

import { errorMessage } from '../../../base/errors.ts';
import { formatValue, getOwn, isObject, parseJson, withBigintsHidden } from '../../../base/json.ts';
import { findClosest } from '../../machinery/suggest.ts';
import { MAX_EXPRESSION_DEPTH, MAX_EXPRESSION_LENGTH, memoize } from '../engine/limits.ts';
import { FUNCTIONS, STANDARD_FUNCTIONS } from './functions.ts';

/**
 * An expression failed for this input. In some places Kyverno ignores this error, but never an exceeded limit or a
 * failed lookup.
 */
export class ExpressionError extends Error {}

/** A path names a key that the map lacks. */
export class MissingKeyError extends ExpressionError {}

export type Expression = ReturnType<typeof compile>;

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
    check(expression, 0);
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

function check(node: Expression, depth: number): void {
  if (depth > MAX_EXPRESSION_DEPTH) throw new RangeError();
  if (LATER_SYNTAX.has(node.type)) {
    throw new Error('it has no arithmetic or variables, and a key with - or / in it needs double quotes');
  }
  if (node.type === 'Literal') return;
  if (node.type === 'Function') checkCall(node.name, node.children.length);
  for (const child of Object.values(node).flat()) if (isObject(child)) check(child as unknown as Expression, depth + 1);
}

function checkCall(name: string, count: number): void {
  const wanted = getOwn(FUNCTIONS, name)?.parameters.length;
  if (wanted === undefined && !STANDARD_FUNCTIONS.includes(name)) {
    const suggestion = findClosest(name, [...Object.keys(FUNCTIONS), ...STANDARD_FUNCTIONS]);
    throw new Error(`there is no function ${name}()${suggestion ? `, but there is ${suggestion}()` : ''}`);
  }
  if (wanted !== undefined && wanted !== count) throw new Error(`${name}() takes ${wanted} arguments, not ${count}`);
}
