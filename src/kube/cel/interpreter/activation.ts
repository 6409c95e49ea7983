import type { Expression } from '../parser/ast.ts';
import type { Value } from '../types/values.ts';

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
