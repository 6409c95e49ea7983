import { getOwn } from '../../../base/json.ts';
import { type Call, dottedName, type Expression, type Item } from '../parser/ast.ts';
import { CelMap, compileError, fail, typeValue, type Value } from '../types/values.ts';
import type { Dispatcher } from './dispatcher.ts';
import { asBool, evaluateLogical, type Frame, type Interpretable, type MacroHelper, MACROS } from './macros.ts';
import { BINARY, selectMember, UNARY, unwrap } from './operators.ts';

const TYPES = new Set(
  `bool bytes double int list map null_type optional_type string type uint google.protobuf.Duration
  google.protobuf.Timestamp net.CIDR net.IP`.split(/\s+/),
);

export interface Declarations {
  functions: Dispatcher;
  variables: readonly string[];
  /** Which types may be built with `Name{…}`. */
  objectTypes?: RegExp;
}

/** Compiles a syntax tree to closures, so that names, macros and overloads are resolved only once. */
export class Planner implements MacroHelper {
  /** The declared variables that the expression reads. */
  readonly referencedVariables = new Set<string>();
  /** The number of nodes compiled so far. This is the cost of evaluating each of them once. */
  size = 0;
  readonly #source: string;
  readonly #declared: Declarations;
  readonly #locals: string[] = [];
  #offset = 0;

  constructor(source: string, declared: Declarations) {
    this.#source = source;
    this.#declared = declared;
  }

  reject(cause: string): never {
    throw compileError(this.#source, this.#offset, cause);
  }

  withLocals<T>(names: readonly Expression[], compile: () => T): { body: T; slot: number; cost: number } {
    const [slot, before] = [this.#locals.length, this.size];
    for (const each of names)
      this.#locals.push(each.kind === 'name' ? each.name : this.reject("a macro's variable must be a simple name"));
    const body = compile();
    this.#locals.length = slot;
    return { body, slot, cost: this.size - before + 1 };
  }

  compile(node: Expression): Interpretable {
    this.size++;
    if ('offset' in node) this.#offset = node.offset;
    switch (node.kind) {
      case 'literal':
        return () => node.value;
      case 'name':
        return this.#local(node.name) ?? this.#global(node.name) ?? this.reject(`undeclared reference to ${node.name}`);
      case 'select': {
        const qualified = this.#global(this.#qualifiedName(node));
        if (qualified) return qualified;
        const { field, optional } = node;
        const operand = this.compile(node.operand);
        return (frame) => selectMember(operand(frame), field, optional);
      }
      case 'index': {
        const [operand, index] = [this.compile(node.operand), this.compile(node.index)];
        return (frame) => selectMember(operand(frame), index(frame), node.optional);
      }
      case 'unary': {
        const [operate, operand] = [UNARY[node.operator], this.compile(node.operand)];
        return (frame) => operate(operand(frame));
      }
      case 'binary': {
        const [operate, left, right] = [BINARY[node.operator], this.compile(node.left), this.compile(node.right)];
        return (frame) => operate(left(frame), right(frame));
      }
      case 'logical': {
        const terms = node.terms.map((term) => this.compile(term));
        const shortCircuit = node.operator === '||';
        return (frame) => evaluateLogical(terms.length, (index) => terms[index]?.(frame) ?? null, shortCircuit);
      }
      case 'conditional': {
        const condition = this.compile(node.condition);
        const [ifTrue, ifFalse] = [this.compile(node.ifTrue), this.compile(node.ifFalse)];
        return (frame) => (asBool(condition(frame)) ? ifTrue(frame) : ifFalse(frame));
      }
      case 'list': {
        const items = node.items.map((item) => this.#item(item));
        return (frame) => items.map((item) => item(frame)).filter((value) => value !== undefined);
      }
      case 'map':
        return this.#map('map', node.entries);
      case 'object':
        if (!this.#declared.objectTypes?.test(node.type)) return this.reject(`undeclared type ${node.type}`);
        return this.#map(node.type, node.entries);
      case 'call':
        return this.#call(node);
    }
  }

  /** Returns the dotted name `a.b.c`, or '' if a macro's local variable shadows `a`. */
  #qualifiedName(node: Expression): string {
    const name = dottedName(node) ?? '';
    return this.#locals.includes(name.split('.', 1).join()) ? '' : name;
  }

  #local(name: string): Interpretable | undefined {
    const slot = this.#locals.lastIndexOf(name);
    if (slot < 0) return undefined;
    return ({ locals }) => {
      const value = locals[slot] ?? null;
      return typeof value === 'function' ? value() : value;
    };
  }

  #global(name: string): Interpretable | undefined {
    if (!this.#declared.variables.includes(name)) return TYPES.has(name) ? () => typeValue(name) : undefined;
    this.referencedVariables.add(name);
    return ({ activation }) => {
      const value = getOwn(activation, name);
      return typeof value === 'function' ? value() : value === undefined ? fail(`no such attribute: ${name}`) : value;
    };
  }

  #item({ value, optional }: Item): (frame: Frame) => Value | undefined {
    const evaluate = this.compile(value);
    return optional ? (frame) => unwrap(evaluate(frame)) : evaluate;
  }

  #map(type: string, entries: (Item & { key: Expression })[]): Interpretable {
    const compiled = entries.map((entry) => [this.compile(entry.key), this.#item(entry)] as const);
    // Building a map costs far more than any other single operation.
    this.size += 10;
    return (frame) => {
      const map = new CelMap(type);
      for (const [key, item] of compiled) {
        const [name, value] = [key(frame), item(frame)];
        if (value !== undefined) map.add(name, value);
      }
      return map;
    };
  }

  #call({ name: last, target, args }: Call): Interpretable {
    const { functions } = this.#declared;
    const qualified = target ? `${dottedName(target) ?? ''}.${last}` : last;
    const method = target && !functions.has(qualified) && !MACROS.has(`${qualified}/${args.length}`);
    const [name, operands] = method ? [`#${last}`, [target, ...args]] : [qualified, args];
    const macro = MACROS.get(`${name}/${args.length}`);
    if (macro) return macro(this, ...operands);
    const run = functions.find(name, operands.length);
    if (!run) {
      const cause = functions.has(name) ? `does not take ${args.length} arguments` : 'is not a known function';
      return this.reject(`${method ? last : name}() ${cause}`);
    }
    const compiled = operands.map((operand) => this.compile(operand));
    return (frame) => run(compiled.map((operand) => operand(frame)));
  }
}
