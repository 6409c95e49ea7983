import { formatValue } from '../../../base/json.ts';
import { compileError } from '../types/values.ts';

export interface Token {
  /** A `quoted` token is a name in backticks. */
  kind: 'symbol' | 'name' | 'quoted' | 'int' | 'uint' | 'double' | 'string' | 'bytes' | 'end';
  /** For a string or bytes literal, the content with escapes resolved. Each byte is one character. */
  text: string;
  offset: number;
}

const BLANK = /(?:[ \t\r\n\f]+|\/\/[^\n]*)*/y;
const OPENING_QUOTE = /([bB]?)([rR]?)("""|'''|"|')/y;
const PATTERNS: [Token['kind'], RegExp][] = [
  ['name', /[A-Za-z_]\w*/y],
  ['double', /\d*\.\d+(?:[eE][+-]?\d+)?|\d+[eE][+-]?\d+/y],
  ['uint', /(?:0x[\da-fA-F]+|\d+)[uU]/y],
  ['int', /0x[\da-fA-F]+|\d+/y],
  ['symbol', /[=!<>]=|&&|\|\||[-+*/%<>!?:.,()[\]{}]/y],
  ['quoted', /`[\w./ -]+`/y],
];
const ESCAPE = /\\(?:([abfnrtv\\?"'`])|[xX]([\da-fA-F]{2})|([0-3][0-7]{2})|u([\da-fA-F]{4})|U([\da-fA-F]{8})|)|[^\\]+/g;
const CONTROLS: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

function matchAt(pattern: RegExp, source: string, offset: number): RegExpExecArray | null {
  pattern.lastIndex = offset;
  return pattern.exec(source);
}

export function tokenize(source: string): Token[] {
  const tokens: Token[] = [];
  for (let offset = 0; ;) {
    offset += matchAt(BLANK, source, offset)?.[0].length ?? 0;
    if (offset >= source.length) return tokens;
    const [token, end] = readQuoted(source, offset) ?? readPlain(source, offset);
    tokens.push(token);
    offset = end;
  }
}

function readPlain(source: string, offset: number): [Token, number] {
  for (const [kind, pattern] of PATTERNS) {
    const text = matchAt(pattern, source, offset)?.[0];
    if (text) return [{ kind, text, offset }, offset + text.length];
  }
  throw compileError(
    source,
    offset,
    `Syntax error: unexpected character ${formatValue(String.fromCodePoint(source.codePointAt(offset) ?? 0))}`,
  );
}

function readQuoted(source: string, offset: number): [Token, number] | undefined {
  const [opening, bytes, raw, quote = ''] = matchAt(OPENING_QUOTE, source, offset) ?? [];
  if (!opening) return undefined;
  const start = offset + opening.length;
  let end = start;
  for (; !source.startsWith(quote, end); end += !raw && source[end] === '\\' ? 2 : 1) {
    if (end >= source.length || (quote.length === 1 && (source[end] === '\n' || source[end] === '\r')))
      throw compileError(source, offset, 'the string has no closing quote');
  }
  const body = source.slice(start, end).replace(/\r\n?/g, '\n');
  const literally = (text: string): string => (bytes ? Buffer.from(text).toString('latin1') : text);
  const resolve = (part: string, ...[simple, hex, octal, short, long]: (string | undefined)[]): string => {
    if (!part.startsWith('\\')) return literally(part);
    if (simple) return CONTROLS[simple] ?? simple;
    const code = octal ? parseInt(octal, 8) : parseInt(hex ?? (bytes ? '' : (short ?? long ?? '')), 16);
    if (code <= 0x10ffff && (code < 0xd800 || code > 0xdfff)) return String.fromCodePoint(code);
    throw compileError(
      source,
      offset,
      "the string has an unknown escape; write a backslash as \\\\, or use a raw string: r'…'",
    );
  };
  const text = raw ? literally(body) : body.replace(ESCAPE, resolve);
  return [{ kind: bytes ? 'bytes' : 'string', text, offset }, end + quote.length];
}
