import { annotationFaults } from '../../manifest/annotations.ts';
import type { Fault } from '../../manifest/fault.ts';
import { copyJson } from '../../manifest/json-text.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import type { Admitter, AdmissionRequest, User } from '../guards.ts';
import type { Kind, Kinds } from '../kinds/served.ts';
import { badRequest, invalid, notFound } from '../refusals.ts';
import type { ObjectKey } from '../store/history.ts';
import type { Store } from '../store/store.ts';
import { decodeObject } from './decode-object.ts';

/** What every operation works on. */
export interface Backend {
  readonly store: Store;
  readonly kinds: Kinds;
  readonly admission: readonly Admitter[];
}

/** One request to change an object, whether it came over HTTP or from the collector. */
export interface Operation {
  readonly backend: Backend;
  readonly kind: Kind;
  /** Empty for a kind that has none. */
  readonly namespace: string;
  readonly name: string;
  readonly subresource?: string;
  readonly user: User;
  readonly dryRun: boolean;
  /** What becomes of an unknown field. The default is a warning. */
  readonly fieldValidation?: string;
  /** Who comes to own the fields that it sets. The default is the API itself. */
  readonly manager?: string;
  /** Whether its object comes with the owners worked out, as that of a server-side apply does. */
  readonly hasManagers?: boolean;
  readonly warn: (message: string) => void;
}

export function keyOf({ kind, namespace, name }: Pick<Operation, 'kind' | 'namespace' | 'name'>): ObjectKey {
  return { resource: kind.name, namespace, name };
}

export function getObject(operation: Pick<Operation, 'backend' | 'kind' | 'namespace' | 'name'>): KubeObject {
  const entry = operation.backend.store.get(keyOf(operation));
  if (!entry) throw notFound(operation.kind, operation.name);
  return entry.object;
}

/** Passes an object through each step that may change it. What a step adds gets its defaults too. */
export async function mutate(
  operation: Operation,
  request: Pick<AdmissionRequest, 'operation' | 'old'> & { object: KubeObject },
): Promise<KubeObject> {
  let { object } = request;
  for (const admitter of operation.backend.admission) {
    const mutated = (await admitter.mutate?.({ ...operation, ...request, object })) ?? object;
    if (mutated === object) continue;
    const decoded = decodeObject(mutated, operation.kind);
    if (decoded.faults.length > 0)
      throw badRequest(`admission made the object unreadable: ${listFaults(decoded.faults)}`);
    object = decoded.object;
  }
  return object;
}

export async function admit(
  operation: Operation,
  request: Pick<AdmissionRequest, 'operation' | 'object' | 'old' | 'options'>,
): Promise<void> {
  for (const admitter of operation.backend.admission) await admitter.validate?.({ ...operation, ...request });
}

/** Tells each step of a write that has been stored. */
export async function follow(
  operation: Operation,
  request: Pick<AdmissionRequest, 'operation' | 'object' | 'old'> | undefined,
): Promise<void> {
  if (!request || operation.dryRun) return;
  for (const admitter of operation.backend.admission) await admitter.follow?.({ ...operation, ...request });
}

/** Refuses an object that has faults, by Kubernetes' rules or by this machine's, and gives its kind's warnings. */
export function judge(
  operation: Operation,
  { object, old }: { object: KubeObject; old?: KubeObject },
  faults: Fault[],
): void {
  const { kind, name, subresource, warn } = operation;
  const all = [...faults, ...(kind.behaviour.refuse?.(object, old) ?? [])];
  if (operation.fieldValidation !== 'Ignore') all.push(...annotationFaults(object, old));
  if (all.length > 0) throw invalid(kind, name, all);
  if (subresource !== 'status') for (const warning of kind.behaviour.warnings?.(object) ?? []) warn(warning);
}

export function listFaults(faults: readonly Fault[]): string {
  return faults.map(({ field, message }) => (field ? `${field}: ${message}` : message)).join(', ');
}

/** A copy without the keys that hold `undefined`, as it would come back from the store. */
export function plain(object: KubeObject): KubeObject {
  return copyJson(object);
}
