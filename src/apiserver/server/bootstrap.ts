// What the API server sets up once at each start, like kube-apiserver's post-start hooks.
import { isDeepStrictEqual } from 'node:util';
import { clusterNetwork, findStack } from '../../base/cluster-network.ts';
import { LxpodError } from '../../base/errors.ts';
import { addressAt, familyOf } from '../../base/ip.ts';
import type { LoopbackClient } from '../../client/controller/loopback.ts';
import { describeLostFamily } from '../../kube/admission/cluster-ips.ts';
import { withPriority } from '../../kube/admission/scheduling.ts';
import { AUTO_UPDATE, type Role, type RoleBinding } from '../../kube/types/auth.ts';
import { getClusterIps, isApiService, isDnsService, type Pod, type Service } from '../../kube/types/core.ts';
import { CLUSTER_ROLE_BINDINGS, CLUSTER_ROLES, namespaceKey, ROLES } from '../../kube/types/object-key.ts';
import { PRIORITY_CLASSES, type PriorityClass, SYSTEM_PRIORITY_CLASSES } from '../../kube/types/scheduling.ts';
import { SYSTEM_NAMESPACES } from '../admission/namespace-lifecycle.ts';
import {
  asDefaultRole,
  DEFAULT_CLUSTER_ROLE_BINDINGS,
  DEFAULT_CLUSTER_ROLES,
  DEFAULT_ROLES,
} from '../authz/bootstrap-policy.ts';
import type { Store } from '../storage/store.ts';

type RoleOrBinding = Role & Partial<RoleBinding>;

/** Creates the system Namespaces, and restores the default roles and bindings. A failure with a role is only logged. */
export async function bootstrap(
  client: LoopbackClient,
  addonRoles: readonly Role[],
  onWarning: (error: unknown) => void,
): Promise<void> {
  await Promise.all(SYSTEM_NAMESPACES.map((name) => client.ensure(namespaceKey(name))));
  const restoreAll = (resource: string, namespace: string, objects: readonly RoleOrBinding[]): Promise<void>[] =>
    objects.map((object) => restore(client, { resource, namespace }, object).catch(onWarning));
  await Promise.all([
    ...restoreAll(CLUSTER_ROLES, '', [...DEFAULT_CLUSTER_ROLES, ...addonRoles.map(asDefaultRole)]),
    ...restoreAll(ROLES, 'kube-system', DEFAULT_ROLES),
    ...restoreAll(CLUSTER_ROLE_BINDINGS, '', DEFAULT_CLUSTER_ROLE_BINDINGS),
  ]);
}

/**
 * Creates the system PriorityClasses. Version 0.2.0 stored any class under their names, and Pods that name a class but
 * lack its priority. No update may change these fields, so they are corrected in the store.
 */
export async function bootstrapPriorities(store: Store, client: LoopbackClient): Promise<void> {
  const ensure = async (desired: PriorityClass): Promise<void> => {
    const key = { resource: PRIORITY_CLASSES, namespace: '', name: desired.metadata?.name ?? '' };
    const stored = store.get(key)?.object as PriorityClass | undefined;
    if (stored && stored.value !== desired.value) await store.transact(key, (transaction) => transaction.remove());
    await client.ensure(key, desired);
  };
  await Promise.all(SYSTEM_PRIORITY_CLASSES.map(ensure));
  const classes = store.objects(PRIORITY_CLASSES) as PriorityClass[];
  for (const { key, object } of store.entries('pods')) {
    const { spec }: Pod = object;
    const resolved = spec?.priorityClassName && spec.priority === undefined && withPriority(object, classes);
    if (typeof resolved === 'object') await store.transact(key, (transaction) => transaction.put(resolved));
  }
}

/** Logs each Service whose family has been taken from the ranges. A controller replaces the built-in ones. */
export function reportLostFamilies(client: LoopbackClient, onWarning: (error: unknown) => void): void {
  for (const { key, object } of client.list('services')) {
    const problem = !isApiService(object) && !isDnsService(object) && describeLostFamily(object);
    if (problem) onWarning(new LxpodError('invalid', `the Service ${key.namespace}/${key.name}: ${problem}`));
  }
}

/** Creates a default role or binding, or adds the rules or subjects that it has lost. What a user added is kept. */
async function restore(
  client: LoopbackClient,
  scope: { resource: string; namespace: string },
  desired: RoleOrBinding,
): Promise<void> {
  const key = { ...scope, name: desired.metadata?.name ?? '' };
  const current = client.get(key);
  if (!current) return client.ensure(key, desired);
  const stored: RoleOrBinding = current.object;
  if (stored.metadata?.annotations?.[AUTO_UPDATE] !== 'true') return;
  const field = desired.roleRef ? 'subjects' : 'rules';
  const present: readonly object[] = stored[field] ?? [];
  const missing = [...(desired[field] ?? [])].filter((item) => !present.some((each) => isDeepStrictEqual(each, item)));
  if (missing.length > 0) await client.update(current, () => ({ ...stored, [field]: [...present, ...missing] }));
}

/**
 * Returns the `kubernetes` Service's cluster IP, which running Pods know. If there is none in a family that the host has,
 * it is the primary range's first free address.
 */
export function chooseServiceIp(client: LoopbackClient): string {
  const services = client.list('services').map(({ object }): Service => object);
  const [stored] = services.filter(isApiService).flatMap(getClusterIps);
  if (stored && findStack(familyOf(stored))) return stored;
  const [{ services: range, dns }] = clusterNetwork().stacks;
  const taken = new Set([...services.flatMap(getClusterIps), dns]);
  let free = 1;
  while (taken.has(addressAt(range, free))) free++;
  return addressAt(range, free);
}
