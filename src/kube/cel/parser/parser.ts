import { formatValue } from '../../../base/json.ts';
import { MAX_NESTING, MAX_SOURCE_LENGTH } from '../types/cost.ts';
import { compileError, Uint, type Value } from '../types/values.ts';
import { type BinaryOperator, dottedName, type Expression, type Item } from './ast.ts';
import { type Token, tokenize } from './lexer.ts';

/** Binary operators, from the lowest precedence to the highest. */
const PRECEDENCE: readonly (readonly BinaryOperator[])[] = [
  ['==', '!=', '<', '<=', '>', '>=', 'in'],
  ['+', '-'],
  ['*', '/', '%'],
];
const CONSTANTS = new Map<string, Value>([
  ['true', true],
  ['false', false],
  ['null', null],
]);
export const RESERVED_WORDS: ReadonlySet<string> = new Set(
  `true false null in as break const continue else for function if import let loop package namespace return var void
  while`.split(/\s+/),
);

export function parse(source: string): Expression {
  if (source.length > MAX_SOURCE_LENGTH)
    throw compileError(source, 0, `an expression may have ${MAX_SOURCE_LENGTH} characters at most`);
  return new Parser(source).parse();
}

/** A recursive-descent parser, with one method for each level of CEL's grammar. */
class Parser {
  readonly #source: string;
  readonly #tokens: Token[];
  #position = 0;
  #depth = 0;

  constructor(source: string) {
    this.#source = source;
    this.#tokens = tokenize(source);
  }

  parse(): Expression {
    const expression = this.#expression();
    return this.#next.kind === 'end' ? expression : this.#unexpected('an operator');
  }

  get #next(): Token {
    return this.#tokens[this.#position] ?? { kind: 'end', text: '', offset: this.#source.length };
  }

  #refuse(cause: string, { offset } = this.#next): never {
    throw compileError(this.#source, offset, cause);
  }

  #unexpected(wanted: string): never {
    const { kind, text } = this.#next;
    return this.#refuse(
      `Syntax error: expected ${wanted}, but found ${kind === 'end' ? 'the end' : formatValue(text)}`,
    );
  }

  #take(symbol: string): boolean {
    const { kind, text } = this.#next;
    if (text !== symbol || (kind !== 'symbol' && kind !== 'name')) return false;
    this.#position++;
    return true;
  }

  #expect(symbol: string): void {
    if (!this.#take(symbol)) this.#unexpected(`"${symbol}"`);
  }

  /** Enters one more level of the tree. The caller restores the depth when the subtree is complete. */
  #descend(): void {
    if (++this.#depth > MAX_NESTING) this.#refuse(`the expression is nested more than ${MAX_NESTING} levels deep`);
  }

  #expression(): Expression {
    this.#descend();
    let expression = this.#logical('||');
    if (this.#take('?')) {
      const ifTrue = this.#logical('||');
      this.#expect(':');
      expression = { kind: 'conditional', condition: expression, ifTrue, ifFalse: this.#expression() };
    }
    this.#depth--;
    return expression;
  }

  #logical(operator: '||' | '&&'): Expression {
    const term = (): Expression => (operator === '||' ? this.#logical('&&') : this.#binary(0));
    const first = term();
    const terms = [first];
    while (this.#take(operator)) terms.push(term());
    return terms.length === 1 ? first : { kind: 'logical', operator, terms };
  }

  #binary(level: number): Expression {
    const operators = PRECEDENCE[level];
    if (!operators) return this.#unary();
    const depth = this.#depth;
    let left = this.#binary(level + 1);
    for (let operator; (operator = operators.find((each) => this.#take(each)));) {
      this.#descend();
      left = { kind: 'binary', operator, left, right: this.#binary(level + 1) };
    }
    this.#depth = depth;
    return left;
  }

  #unary(): Expression {
    const operator = this.#take('!') ? '!' : this.#take('-') ? '-' : undefined;
    if (!operator) return this.#members(this.#primary());
    // Parse the sign with the digits, because the smallest int64 has no positive counterpart.
    if (operator === '-' && this.#next.kind === 'int') return this.#members(this.#integer(-1n));
    this.#descend();
    const operand = this.#unary();
    this.#depth--;
    return { kind: 'unary', operator, operand };
  }

  #members(start: Expression): Expression {
    const depth = this.#depth;
    for (let operand = start; ; this.#descend()) {
      const { offset } = this.#next;
      if (this.#take('.')) {
        const optional = this.#take('?');
        const field = this.#field();
        operand =
          !optional && this.#take('(')
            ? { kind: 'call', name: field, target: operand, args: this.#arguments(), offset: offset + 1 }
            : { kind: 'select', operand, field, optional };
      } else if (this.#take('[')) {
        const optional = this.#take('?');
        operand = { kind: 'index', operand, index: this.#expression(), optional };
        this.#expect(']');
      } else if (this.#take('{')) {
        const type = dottedName(operand) ?? this.#refuse('only the name of a type can stand before "{"');
        const entries = this.#entries(() => ({ kind: 'literal', value: this.#field() }));
        operand = { kind: 'object', type, entries, offset };
      } else {
        this.#depth = depth;
        return operand;
      }
    }
  }

  #field(): string {
    const { kind, text } = this.#next;
    if (kind !== 'quoted' && (kind !== 'name' || CONSTANTS.has(text) || text === 'in')) this.#unexpected('a name');
    this.#position++;
    return kind === 'quoted' ? text.slice(1, -1) : text;
  }

  #arguments(): Expression[] {
    if (this.#take(')')) return [];
    const args = [this.#expression()];
    while (this.#take(',')) args.push(this.#expression());
    this.#expect(')');
    return args;
  }

  /** Parses comma-separated items up to `closing`. A trailing comma is allowed. */
  #sequence<T>(closing: string, item: () => T): T[] {
    const items: T[] = [];
    while (!this.#take(closing)) {
      items.push(item());
      if (this.#take(',')) continue;
      this.#expect(closing);
      break;
    }
    return items;
  }

  #entries(readKey: () => Expression): (Item & { key: Expression })[] {
    return this.#sequence('}', () => {
      const optional = this.#take('?');
      const key = readKey();
      this.#expect(':');
      return { key, value: this.#expression(), optional };
    });
  }

  #primary(): Expression {
    if (this.#take('(')) {
      const inner = this.#expression();
      this.#expect(')');
      return inner;
    }
    if (this.#take('['))
      return {
        kind: 'list',
        items: this.#sequence(']', () => ({ optional: this.#take('?'), value: this.#expression() })),
      };
    if (this.#take('{')) return { kind: 'map', entries: this.#entries(() => this.#expression()) };
    const { kind, text } = this.#next;
    if (kind === 'int' || kind === 'uint') return this.#integer(1n);
    if (kind === 'double') return this.#literal(Number(text));
    if (kind === 'string') return this.#literal(text);
    if (kind === 'bytes') return this.#literal(Buffer.from(text, 'latin1'));
    if (kind === 'name' && CONSTANTS.has(text)) return this.#literal(CONSTANTS.get(text) ?? null);
    return this.#named();
  }

  #named(): Expression {
    this.#take('.');
    const { kind, text: name, offset } = this.#next;
    if (kind !== 'name') this.#unexpected('a value');
    if (RESERVED_WORDS.has(name)) this.#refuse(`${name} is a reserved word`);
    this.#position++;
    if (!this.#take('(')) return { kind: 'name', name, offset };
    return { kind: 'call', name, target: undefined, args: this.#arguments(), offset };
  }

  #integer(sign: bigint): Expression {
    const { kind, text } = this.#next;
    const value = sign * BigInt(kind === 'uint' ? text.slice(0, -1) : text);
    if (value !== (kind === 'uint' ? BigInt.asUintN(64, value) : BigInt.asIntN(64, value)))
      this.#refuse(`${formatValue(text)} does not fit in 64 bits`);
    return this.#literal(kind === 'uint' ? new Uint(value) : value);
  }

  #literal(value: Value): Expression {
    this.#position++;
    return { kind: 'literal', value };
  }
}
