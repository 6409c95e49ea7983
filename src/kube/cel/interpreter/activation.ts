import type { Expression } from '../parser/ast.ts';
import type { Value } from '../types/values.ts';

/** The values of an expression's variables. A function is called when its variable is read. */
export type Activation = Readonly<Record<string, Value | (() => Value) | undefined>>;

/** The state of one evaluation. */
export interface Frame {
  activation: Activation;
  /** The variables that macros declare, in the slots that they were given when compiled. */
  locals: (Value | (() => Value))[];
}

export type Interpretable = (frame: Frame) => Value;

/** What a macro needs of the compiler. */
export interface MacroHelper {
  compile(expression: Expression): Interpretable;
  /** Compiles with further variables, which take the slots from `slot` on. `cost` is that of one pass through the body. */
  withLocals<T>(names: readonly Expression[], compile: () => T): { body: T; slot: number; cost: number };
  reject(cause: string): never;
}
