import type { RuleResponse } from '../types.ts';
import type { Scope } from './scope.ts';
import type { Exclusion } from './spec.ts';

export type Outcome = Omit<RuleResponse, 'rule' | 'action'>;

/** What a rule does once it matches and its preconditions hold. `excused` are the controls that exceptions waive. */
export type RuleHandler = (scope: Scope, exclusions: readonly Exclusion[]) => Outcome[];
