// Passes a request through the plugins that `plugins.ts` lists: each one's mutating phase, then each one's validating phase.
import { formatFieldErrors } from '../../kube/machinery/field.ts';
import type { Resource } from '../../kube/machinery/schema/schema.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import { badRequest } from '../errors.ts';
import type { AdmissionPlugin, AdmissionRequest } from './admission-plugin.ts';
import type { Operation } from './operation.ts';
import { decodeObject } from './strategies/custom-resource.ts';

/** The type of a request's object. */
export type ObjectType = Pick<Resource, 'apiVersion' | 'kind' | 'schema'>;

/** What an `Operation` leaves open about its request. */
type AdmissionAttributes<T> = Pick<AdmissionRequest, 'operation' | 'old'> & { readonly object: T };

/** The mutating phase. What a plugin adds gets its defaults too. Returns the same object if no plugin changes it. */
export async function mutate<T extends KubeObject | undefined>(
  operation: Operation,
  attributes: AdmissionAttributes<T>,
  type: ObjectType = operation.kind,
): Promise<T> {
  let request = { ...operation, ...attributes };
  /** Returns whether the plugin changed the object. */
  const invoke = async (plugin: AdmissionPlugin): Promise<boolean> => {
    const mutated = await plugin.mutate?.(request);
    if (!mutated || !request.object || mutated === request.object) return false;
    request = { ...request, object: decodeMutated(mutated, type) as T };
    return true;
  };
  const plugins = operation.registry.admission.filter((plugin) => plugin.mutate !== undefined);
  let lastToChange = 0;
  for (const [index, plugin] of plugins.entries()) if (await invoke(plugin)) lastToChange = index;
  for (const plugin of plugins.slice(0, lastToChange)) if (plugin.reinvoke) await invoke(plugin);
  return request.object;
}

function decodeMutated(mutated: KubeObject, type: ObjectType): KubeObject {
  // Later plugins know an object by these two, so a Pod under another kind would escape Pod Security.
  if (mutated.apiVersion !== type.apiVersion || mutated.kind !== type.kind)
    throw badRequest("admission may not change an object's apiVersion or kind");
  const { object, errors: faults } = decodeObject(mutated, type);
  if (faults.length > 0) throw badRequest(`admission made the object unreadable: ${formatFieldErrors(faults)}`);
  return object;
}

/** The validating phase. Returns the request, for `afterCommit`. */
export async function validate(
  operation: Operation,
  attributes: AdmissionAttributes<KubeObject | undefined>,
): Promise<AdmissionRequest> {
  const request = { ...operation, ...attributes };
  for (const plugin of operation.registry.admission) if (plugin.validate) await plugin.validate(request);
  return request;
}

/** Both phases, for a request whose object isn't stored, such as an Eviction. Returns the request as mutated. */
export async function admit<T extends KubeObject>(
  operation: Operation,
  attributes: AdmissionAttributes<T>,
  type: ObjectType,
): Promise<AdmissionRequest & { object: T }> {
  const object = await mutate(operation, attributes, type);
  return (await validate(operation, { ...attributes, object })) as AdmissionRequest & { object: T };
}

/** Tells the plugins that a request has been carried out. */
export async function afterCommit({ registry, dryRun }: Operation, request?: AdmissionRequest): Promise<void> {
  if (!request || dryRun) return;
  for (const plugin of registry.admission) if (plugin.afterCommit) await plugin.afterCommit(request);
}

/** For a write that is part of a request which has been admitted already. Only `afterCommit` hears of it. */
export function alreadyAdmitted(operation: Operation): Operation {
  const { registry } = operation;
  const admission = registry.admission.map((plugin) => ({ afterCommit: plugin.afterCommit?.bind(plugin) }));
  return { ...operation, registry: { ...registry, admission } };
}
