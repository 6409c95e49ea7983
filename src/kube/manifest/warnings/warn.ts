import type { Field } from '../field.ts';

export interface Warning {
  /** Names the kind of warning, for SARIF. */
  rule: string;
  message: string;
  hint?: string | undefined;
}

export type Warn = (field: Field, warning: Warning) => void;
