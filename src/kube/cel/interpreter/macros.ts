// CEL's macros, such as `has()`, `all()` and `map()`, and the evaluation state that they share with the planner.
import type { Expression } from '../parser/ast.ts';
import { compare } from '../types/compare.ts';
import { charge } from '../types/cost.ts';
import { CelError, CelMap, fail, isList, NONE, noOverload, Optional, typeOf, type Value } from '../types/values.ts';
import { findMember, unwrap } from './operators.ts';

/** The values of an expression's variables. A function is a lazy value: it is called whenever its variable is read. */
export type Activation = Readonly<Record<string, Value | (() => Value) | undefined>>;

/** The state of one evaluation. */
export interface Frame {
  activation: Activation;
  /** The variables that macros declare, indexed by the slots that the planner assigned. */
  locals: (Value | (() => Value))[];
}

/** A compiled node of the syntax tree. */
export type Interpretable = (frame: Frame) => Value;

/** The part of the planner that macros use to compile their arguments. */
export interface MacroHelper {
  compile(expression: Expression): Interpretable;
  /**
   * Runs `compile` with additional local variables, which take the slots from `slot` on. `cost` is the cost of
   * evaluating the body once.
   */
  withLocals<T>(names: readonly Expression[], compile: () => T): { body: T; slot: number; cost: number };
  reject(cause: string): never;
}

/** Compiles a call that decides when to evaluate its arguments. A method's receiver is the first argument. */
type Macro = (helper: MacroHelper, ...args: Expression[]) => Interpretable;

export function asBool(value: Value): boolean {
  return typeof value === 'boolean' ? value : fail(`no such overload: expected a bool, but found ${typeOf(value)}`);
}

/**
 * Evaluates `||` (`shortCircuit` is true) or `&&` (false). One term equal to `shortCircuit` decides the result, even if
 * other terms fail.
 */
export function evaluateLogical(count: number, term: (index: number) => Value, shortCircuit: boolean): boolean {
  let failure: CelError | undefined;
  for (let index = 0; index < count; index++) {
    try {
      if (asBool(term(index)) === shortCircuit) return shortCircuit;
    } catch (error) {
      if (!(error instanceof CelError)) throw error;
      charge(50);
      failure ??= error;
    }
  }
  if (failure) throw failure;
  return !shortCircuit;
}

/** The state of a running comprehension. */
interface Loop {
  count: number;
  /** Binds the loop variables for one iteration, and returns the value of the first. */
  enter(index: number): Value;
  /** Evaluates the macro's last argument in the current iteration. */
  result(): Value;
  /** Whether the current iteration passes the macro's filter. True if there is no filter. */
  passesFilter(): boolean;
}

/** A macro over a list or a map. With two variables, the first is the index or the key. */
function comprehension(variables: 1 | 2, finish: (loop: Loop) => Value): Macro {
  return (helper, target, ...args) => {
    const range = helper.compile(target);
    const { body, slot, cost } = helper.withLocals(args.slice(0, variables), () =>
      args.slice(variables).map((each) => helper.compile(each)),
    );
    const [last = range, filter] = body.toReversed();
    return (frame) => {
      const over = range(frame);
      const items = isList(over)
        ? over
        : over instanceof CelMap
          ? over.keys()
          : fail(`can't iterate over ${typeOf(over)}`);
      if (items !== over) charge(items.length);
      return finish({
        count: items.length,
        enter(index) {
          charge(cost);
          const item = items[index] ?? null;
          if (variables === 1) return (frame.locals[slot] = item);
          frame.locals[slot + 1] = over instanceof CelMap ? (over.get(item) ?? null) : item;
          return (frame.locals[slot] = over instanceof CelMap ? item : BigInt(index));
        },
        result: () => last(frame),
        passesFilter: () => !filter || asBool(filter(frame)),
      });
    };
  };
}

/** Returns the first loop variable and the result of each iteration that passes the filter. */
function iterate(loop: Loop): [Value, Value][] {
  const pairs: [Value, Value][] = [];
  for (let index = 0; index < loop.count; index++) {
    const first = loop.enter(index);
    if (loop.passesFilter()) pairs.push([first, loop.result()]);
  }
  return pairs;
}

const quantifier =
  (shortCircuit: boolean) =>
  (loop: Loop): Value => {
    const round = (index: number): Value => {
      loop.enter(index);
      return loop.result();
    };
    return evaluateLogical(loop.count, round, shortCircuit);
  };
const filterItems = (loop: Loop): Value[] =>
  iterate(loop)
    .filter(([, keep]) => asBool(keep))
    .map(([item]) => item);
const exactlyOne = (loop: Loop): Value => filterItems(loop).length === 1;
const toList = (loop: Loop): Value => iterate(loop).map(([, result]) => result);
const mapFromEntries = (entries: [Value, Value][]): Value =>
  entries.reduce((map, [key, value]) => map.add(key, value), new CelMap());
const toMap = (loop: Loop): Value => mapFromEntries(iterate(loop));

function mergeEntries(loop: Loop): Value {
  return mapFromEntries(
    iterate(loop).flatMap(([, entries]) => {
      if (!(entries instanceof CelMap)) return noOverload('transformMapEntry', entries);
      charge(entries.size * 4);
      return entries.entries();
    }),
  );
}

function sortByResult(loop: Loop): Value {
  charge(loop.count * Math.log2(loop.count + 1));
  return iterate(loop)
    .sort(([, a], [, b]) => compare(a, b))
    .map(([item]) => item);
}

const has: Macro = (helper, argument) => {
  if (argument.kind !== 'select') return helper.reject('has() takes a field, such as has(object.spec)');
  const operand = helper.compile(argument.operand);
  return (frame) => findMember(operand(frame), argument.field) !== undefined;
};

const bind: Macro = (helper, name, initial, result) => {
  const compute = helper.compile(initial);
  const { body, slot } = helper.withLocals([name], () => helper.compile(result));
  return (frame) => {
    // The value is computed on first read. By then, inner macros may occupy the slots that its own macros need, so it
    // gets a separate frame.
    const outer: Frame = { activation: frame.activation, locals: frame.locals.slice(0, slot) };
    let value: Value | undefined;
    frame.locals[slot] = () => (value === undefined ? (value = compute(outer)) : value);
    return body(frame);
  };
};

const mapOptional =
  (wrap: (result: Value) => Value): Macro =>
  (helper, target, name, result) => {
    const optional = helper.compile(target);
    const { body, slot } = helper.withLocals([name], () => helper.compile(result));
    return (frame) => {
      const value = unwrap(optional(frame));
      if (value === undefined) return NONE;
      frame.locals[slot] = value;
      return wrap(body(frame));
    };
  };

/**
 * `or` and `orValue`. A receiver that is not an optional counts as present. Kubernetes 1.34 allows that, and published
 * policies rely on it.
 */
const orElse =
  (unwrapped: boolean): Macro =>
  (helper, target, alternative) => {
    const [first, second] = [helper.compile(target), helper.compile(alternative)];
    return (frame) => {
      const value = first(frame);
      if (!(value instanceof Optional)) return value;
      return value.value === undefined ? second(frame) : unwrapped ? value.value : value;
    };
  };

/** Macros by name and argument count. A method's name starts with `#`, and its receiver is not counted. */
export const MACROS: ReadonlyMap<string, Macro> = new Map(
  Object.entries({
    'has/1': has,
    'cel.bind/3': bind,
    '#all/2': comprehension(1, quantifier(false)),
    '#all/3': comprehension(2, quantifier(false)),
    '#exists/2': comprehension(1, quantifier(true)),
    '#exists/3': comprehension(2, quantifier(true)),
    '#exists_one/2': comprehension(1, exactlyOne),
    '#exists_one/3': comprehension(2, exactlyOne),
    '#existsOne/2': comprehension(1, exactlyOne),
    '#existsOne/3': comprehension(2, exactlyOne),
    '#filter/2': comprehension(1, filterItems),
    '#map/2': comprehension(1, toList),
    '#map/3': comprehension(1, toList),
    '#sortBy/2': comprehension(1, sortByResult),
    '#transformList/3': comprehension(2, toList),
    '#transformList/4': comprehension(2, toList),
    '#transformMap/3': comprehension(2, toMap),
    '#transformMap/4': comprehension(2, toMap),
    '#transformMapEntry/3': comprehension(2, mergeEntries),
    '#transformMapEntry/4': comprehension(2, mergeEntries),
    '#optMap/2': mapOptional((result) => new Optional(result)),
    '#optFlatMap/2': mapOptional((result) => result),
    '#or/1': orElse(false),
    '#orValue/1': orElse(true),
  }),
);
