// What the plugin server asks of a provider. Whatever one of these functions throws becomes an error for the user.
import { LxpodError, errorMessage } from '../../../base/errors.ts';
import type { Block } from './schema.ts';
import type { Path, Values } from './values.ts';

export interface Diagnostic {
  readonly severity: 'error' | 'warning';
  readonly summary: string;
  readonly detail?: string;
  /** The place in the configuration that Terraform shows. */
  readonly path?: Path;
}

export interface CallContext {
  /** Aborted when the user interrupts Terraform. */
  readonly signal: AbortSignal;
  report(diagnostic: Diagnostic): void;
}

/** One resource, as the state file has it. */
export interface ResourceState {
  readonly values: Values;
  /** JSON that Terraform keeps for the provider, and shows to nobody. */
  readonly privateState?: unknown;
}

export interface Plan {
  readonly values: Values;
  /** The changes that can't be made in place. */
  readonly requiresReplace?: readonly Path[];
}

interface Configurable {
  /** Few calls read it, so a large one is best made on demand. */
  readonly schema: Block;
  /** Any value may be unknown, and the provider is not configured yet. */
  validate(config: Values, call: CallContext): void;
}

export interface DataSource extends Configurable {
  read(config: Values, call: CallContext): Promise<Values>;
}

export interface Resource extends Configurable {
  /** Of the schema. State of this or an earlier version is fitted to the schema, and then read. */
  readonly version: number;
  /** Enough of a state for `read` to find the object by. */
  import(id: string): Values;
  /** Returns nothing if the object is gone. */
  read(state: ResourceState, call: CallContext): Promise<ResourceState | undefined>;
  plan(change: { config: Values; prior?: ResourceState }, call: CallContext): Promise<Plan>;
  /** Throws only if nothing was made. Otherwise it reports the failure, and Terraform marks the result as tainted. */
  create(change: { config: Values; planned: Values }, call: CallContext): Promise<ResourceState>;
  /** If this or `delete` throws, the prior state stays. */
  update(change: { config: Values; planned: Values; prior: ResourceState }, call: CallContext): Promise<ResourceState>;
  delete(prior: ResourceState, call: CallContext): Promise<void>;
}

export interface Provider extends Configurable {
  configure(config: Values, call: CallContext): Promise<void>;
  readonly resources: Readonly<Record<string, Resource>>;
  readonly dataSources: Readonly<Record<string, DataSource>>;
}

export function toDiagnostic(error: unknown): Diagnostic {
  const detail = error instanceof LxpodError ? error.hint : error instanceof Error ? error.stack : undefined;
  return { severity: 'error', summary: errorMessage(error), detail };
}
