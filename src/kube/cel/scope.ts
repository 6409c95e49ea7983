import type { Expression } from './syntax/tree.ts';
import type { Value } from './values.ts';

/** The values of an expression's variables. A function is called when its variable is read. */
export type Bindings = Readonly<Record<string, Value | (() => Value) | undefined>>;

/** The state of one evaluation. */
export interface Frame {
  bindings: Bindings;
  /** The variables that macros declare, in the slots that they were given when compiled. */
  locals: (Value | (() => Value))[];
}

export type Evaluate = (frame: Frame) => Value;

/** What a macro needs of the compiler. */
export interface Scope {
  compile(expression: Expression): Evaluate;
  /** Compiles with further variables, which take the slots from `slot` on. `cost` is that of one pass through the body. */
  declaring<T>(names: readonly Expression[], compile: () => T): { body: T; slot: number; cost: number };
  refuse(cause: string): never;
}
