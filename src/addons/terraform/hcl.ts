// Writes HCL in the layout of `tofu fmt`.
import { stringifyJson } from '../../base/json.ts';
import { isValues, type Value } from './plugin/values.ts';

export interface HclBlock {
  /** The block's type, followed by its quoted labels. */
  readonly header: string;
  readonly attributes: readonly (readonly [name: string, value: Value])[];
  readonly blocks: readonly HclBlock[];
}

const ESCAPES: Readonly<Record<string, string>> = { '"': '\\"', '\\': '\\\\', '\n': '\\n', '\r': '\\r', '\t': '\\t' };

export function renderBlock({ header, attributes, blocks }: HclBlock): string[] {
  const maps = attributes.filter(([, value]) => isValues(value));
  const paragraphs = [
    assignments(attributes.filter(([, value]) => !isValues(value))),
    ...maps.map(([name, map]) => {
      const entries = Object.entries(map ?? {}).map(([key, value]) => [keyOf(key), value as Value] as const);
      return [`${name} = {`, ...indent(assignments(entries)), '}'];
    }),
    ...blocks.map(renderBlock),
  ].filter((lines) => lines.length > 0);
  if (paragraphs.length === 0) return [`${header} {}`];
  return [`${header} {`, ...indent(paragraphs.flatMap((lines) => ['', ...lines]).slice(1)), '}'];
}

/** Quotes a string literal, escaping template sequences and all invisible or control characters. */
export function quote(text: string): string {
  // HCL misreads the escape `$${` after another `$`, so in that case the brace is escaped instead.
  const escaped = text.replace(/["\\\p{Cc}\p{Cf}]|(?! )\p{Z}|(?<=[$%]{2})\{|(?<![$%])[$%]\{/gu, (found) => {
    if (/^[$%]/.test(found)) return found[0] + found;
    const code = (found.codePointAt(0) ?? 0).toString(16);
    return ESCAPES[found] ?? (code.length > 4 ? `\\U${code.padStart(8, '0')}` : `\\u${code.padStart(4, '0')}`);
  });
  return `"${escaped}"`;
}

function assignments(pairs: HclBlock['attributes']): string[] {
  const width = pairs.reduce((most, [name]) => Math.max(most, name.length), 0);
  return pairs.map(([name, value]) => `${name.padEnd(width)} = ${expression(value)}`);
}

function expression(value: Value): string {
  if (Array.isArray(value)) return `[${value.map(expression).join(', ')}]`;
  return typeof value === 'string' ? quote(value) : stringifyJson(value);
}

/** Quotes a map key unless it is a plain identifier. An unquoted `for` would start a `for` expression. */
function keyOf(key: string): string {
  return /^[A-Za-z_][\w-]*$/.test(key) && !['for', 'null', 'true', 'false'].includes(key) ? key : quote(key);
}

function indent(lines: readonly string[]): string[] {
  return lines.map((line) => line && `  ${line}`);
}
