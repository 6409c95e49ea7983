// The parts of a `foreach`: its elements, and its `context` and `preconditions`. Rules and mutation targets have the
// latter two as well.
import type { Field } from '../../machinery/field.ts';
import { compileConditions } from './conditions.ts';
import { compileContextLoader } from './context-loader.ts';
import type { Scope } from './scope.ts';
import type { WithPreconditions, ForEach } from './spec.ts';
import { compileExpression } from './variables.ts';

/** Returns the scope extended with the `context` variables, or `undefined` if the preconditions don't hold. */
export type Preconditions = (scope: Scope) => Scope | undefined;

export function compilePreconditions(field: Field<WithPreconditions>): Preconditions {
  const [extend, preconditions] = [
    compileContextLoader(field.at('context')),
    compileConditions(field.at('preconditions')),
  ];
  return (outer) => {
    const scope = extend(outer);
    return preconditions(scope).holds ? scope : undefined;
  };
}

export interface Element {
  readonly value: unknown;
  /** The scope with `element` and `elementIndex`, but without the loop's own `context`. */
  readonly scope: Scope;
}

/** Compiles a `foreach` list. A value that is not a list counts as one element, and null as none. */
export function compileElements(field: Field<ForEach>, depth: number): (scope: Scope) => Element[] {
  const list = compileExpression(field.at('list'));
  return (outer) => {
    const found = outer.query(list(outer));
    const values: unknown[] = Array.isArray(found) ? found : [found];
    outer.run.budget.spend(values.length * 4);
    return values.flatMap((value, index) => {
      if (value === null) return [];
      const scope = outer
        .forElement(index)
        .with(`element${depth}`, value)
        .with(`elementIndex${depth}`, index)
        .with('element', value)
        .with('elementIndex', index);
      return [{ value, scope }];
    });
  };
}
