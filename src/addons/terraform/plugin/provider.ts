// The interfaces that a provider implements, modelled on terraform-plugin-framework. An error that one of these methods
// throws is reported to the user as a diagnostic.
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import type { Block } from './schema.ts';
import type { Path, Values } from './values.ts';

export interface Diagnostic {
  readonly severity: 'error' | 'warning';
  readonly summary: string;
  readonly detail?: string;
  /** The attribute or block in the configuration that Terraform points to. */
  readonly path?: Path;
}

/** The context of one RPC. */
export interface CallContext {
  /** Aborted when the user interrupts Terraform. */
  readonly signal: AbortSignal;
  report(diagnostic: Diagnostic): void;
}

/** One resource instance in the state file. */
export interface ResourceState {
  readonly values: Values;
  /** JSON that Terraform stores for the provider and never shows to the user. */
  readonly privateState?: unknown;
}

export interface Plan {
  readonly values: Values;
  /** The changed attributes that can't be updated in place. */
  readonly requiresReplace?: readonly Path[];
}

interface Configurable {
  /** Few RPCs need the schema, so a large one should be a getter. */
  readonly schema: Block;
  /** Runs before the provider is configured. Any value may still be unknown. */
  validate(config: Values, call: CallContext): void;
}

export interface DataSource extends Configurable {
  read(config: Values, call: CallContext): Promise<Values>;
}

export interface Resource extends Configurable {
  /** The schema version. State of this or an earlier version is fitted to the schema before `read` gets it. */
  readonly version: number;
  /** Returns just enough state for `read` to find the object. */
  import(id: string): Values;
  /** Returns `undefined` if the object no longer exists. */
  read(state: ResourceState, call: CallContext): Promise<ResourceState | undefined>;
  plan(change: { config: Values; prior?: ResourceState }, call: CallContext): Promise<Plan>;
  /** Throws only if nothing was created. After a later failure it reports an error, and Terraform taints the result. */
  create(change: { config: Values; planned: Values }, call: CallContext): Promise<ResourceState>;
  /** If `update` or `delete` throws, the prior state is kept. */
  update(change: { config: Values; planned: Values; prior: ResourceState }, call: CallContext): Promise<ResourceState>;
  delete(prior: ResourceState, call: CallContext): Promise<void>;
}

export interface Provider extends Configurable {
  configure(config: Values, call: CallContext): Promise<void>;
  readonly resources: Readonly<Record<string, Resource>>;
  readonly dataSources: Readonly<Record<string, DataSource>>;
}

export function attributeError(path: Path, summary: string, detail: string): Diagnostic {
  return { severity: 'error', summary, detail, path };
}

export function toDiagnostic(error: unknown): Diagnostic {
  const detail = error instanceof LxpodError ? error.hint : error instanceof Error ? error.stack : undefined;
  return { severity: 'error', summary: errorMessage(error), detail };
}
