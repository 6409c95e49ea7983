// Creates a backup's objects. The Namespace must be on hold, so that no controller acts on a partial restore.
import { errorMessage, hasCode, ignoring, LxpodError } from '../../../base/errors.ts';
import type { Client, Resource } from '../../../client/client.ts';
import type { Service, ServiceSpec } from '../../../kube/types/core.ts';
import type { KubeObject, ResourceType, Stored } from '../../../kube/types/meta.ts';
import { isNetworkPolicy } from '../../../kube/types/networking.ts';
import { CRD_TYPE, displayName, filterByType, groupKindOf, groupOf } from './kinds.ts';
import { prepareForCreate, statusToRestore } from './prepare.ts';

export interface RestoreItem {
  readonly type: ResourceType;
  readonly object: Stored;
}

interface CreateContext {
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly warn: (message: string) => void;
}

/** Accepts a misspelt annotation, which an earlier release allowed and which can't be corrected in an archive. */
export const AS_SAVED = { fieldValidation: 'Ignore' } as const;

/** Finds each object's resource type, among those that the server has and those that the backup's CRDs will add. */
export function resolveTypes(objects: readonly Stored[], served: readonly ResourceType[]): RestoreItem[] {
  const defined = filterByType(objects, CRD_TYPE).flatMap(({ spec: { group, names, scope, versions } }) => {
    const type = { kind: names.kind, plural: names.plural, namespaced: scope === 'Namespaced' };
    const isPresent = served.some((each) => groupKindOf(each) === `${names.kind}.${group}`);
    return isPresent ? [] : versions.map(({ name }) => ({ ...type, apiVersion: `${group}/${name}` }));
  });
  const types = [...served, ...defined];
  return objects.map((object) => {
    const type = types.find(({ apiVersion, kind }) => apiVersion === object.apiVersion && kind === object.kind);
    if (type?.namespaced === (object.metadata.namespace !== undefined)) {
      const { apiVersion, kind, plural, namespaced } = type;
      return { object, type: { apiVersion, kind, plural, namespaced } };
    }
    const why = type
      ? 'its namespace is wrong for its kind'
      : `this machine has no kind ${object.kind} in ${object.apiVersion}`;
    throw new LxpodError('unsupported', `cannot restore ${displayName(object)}: ${why}`);
  });
}

/**
 * Puts each object after its owners, its dependencies and the NetworkPolicies. Admission policies go last, as they may
 * reject objects older than them.
 */
export function sortForRestore(items: readonly RestoreItem[]): RestoreItem[] {
  const rankOf = ({ type, object }: RestoreItem): number => {
    if (groupKindOf(object) === groupKindOf(CRD_TYPE)) return 0;
    if (/(^|\.)kyverno\.io$|^admissionregistration\./.test(groupOf(object))) return 5;
    if (isNetworkPolicy(object)) return 2;
    return type.namespaced ? ({ ServiceAccount: 2, Pod: 4 }[groupKindOf(object)] ?? 3) : 1;
  };
  const byUid = new Map(items.map((each) => [each.object.metadata.uid, each]));
  const seen = new Set<RestoreItem>();
  const ordered: RestoreItem[] = [];
  const visit = (each: RestoreItem | undefined): void => {
    if (!each || seen.has(each)) return;
    seen.add(each);
    for (const { uid } of each.object.metadata.ownerReferences ?? []) visit(byUid.get(uid));
    ordered.push(each);
  };
  for (const each of items.toSorted((a, b) => rankOf(a) - rankOf(b))) visit(each);
  return ordered;
}

/** `uids` maps saved UIDs to new ones. It must hold the objects that already exist, and gains the others. */
export async function createObjects(
  context: CreateContext,
  items: readonly RestoreItem[],
  uids: Map<string, string>,
): Promise<void> {
  const { client, signal, warn } = context;
  const forEach = async (work: (resource: Resource, saved: Stored) => Promise<void>): Promise<void> => {
    for (const { type, object } of items) {
      signal.throwIfAborted();
      await work(client.resource(type, object.metadata.namespace), object).catch((cause: unknown) => {
        throw new LxpodError('failed', `cannot restore ${displayName(object)}: ${errorMessage(cause)}`, { cause });
      });
    }
  };

  await forEach(async (resource, saved) => {
    for (const owner of saved.metadata.ownerReferences?.filter(({ uid }) => !uids.has(uid)) ?? []) {
      warn(`${displayName(saved)} loses its owner, the ${owner.kind} ${owner.name}, which is not in the backup`);
    }
    const object = prepareForCreate(saved, uids);
    const isService = groupKindOf(saved) === 'Service';
    const created = await (isService ? createService(resource, object, warn) : createOrReplace(resource, object));
    uids.set(saved.metadata.uid, created.metadata?.uid ?? '');
  });

  const { items: definitions } = await client.resource(CRD_TYPE).list();
  const custom = new Set(definitions.map(({ spec }) => `${spec.names.kind}.${spec.group}`));
  await forEach(async (resource, saved) => {
    const { name, managedFields = [{}] } = saved.metadata;
    const status = statusToRestore(saved, uids, { isCustom: custom.has(groupKindOf(saved)) });
    if (status) await restoreStatus(resource, name, status);
    // Creating it made this command the manager of every field, which would make Helm's next upgrade conflict.
    await resource.patch(name, { metadata: { managedFields } });
  });
}

/** A saved object replaces one that every new Namespace gets, such as the default ServiceAccount. */
async function createOrReplace(resource: Resource, object: KubeObject): Promise<KubeObject> {
  return resource.create(object, AS_SAVED).catch((error: unknown) => {
    if (hasCode(error, 'exists') && resource.type.namespaced) return resource.update(object, AS_SAVED);
    throw error;
  });
}

/** A Service keeps its IP families if the host has them. */
async function createService(resource: Resource, service: Service, warn: CreateContext['warn']): Promise<KubeObject> {
  const asSaved = await createWithFreeAddresses(resource, service, warn).catch(ignoring('invalid'));
  if (asSaved) return asSaved;
  const { spec = {} } = service;
  const ipFamilyPolicy = spec.ipFamilyPolicy === 'RequireDualStack' ? 'PreferDualStack' : spec.ipFamilyPolicy;
  const anyFamily = { ...withAnyAddress(spec), ipFamilies: undefined, ipFamilyPolicy };
  const created: Service = await createWithFreeAddresses(resource, { ...service, spec: anyFamily }, warn);
  const [now, before] = [created.spec, spec].map((each) => each?.ipFamilies?.join(' and '));
  warn(`${displayName(service)} gets ${now} in place of ${before}, as this host has other IP families`);
  return created;
}

function withAnyAddress(spec: ServiceSpec): ServiceSpec {
  return spec.clusterIP === 'None' ? spec : { ...spec, clusterIP: undefined, clusterIPs: undefined };
}

/** A Service keeps its cluster IPs and node ports if they are free. */
async function createWithFreeAddresses(
  resource: Resource,
  service: Service,
  warn: CreateContext['warn'],
): Promise<KubeObject> {
  const { spec = {} } = service;
  const anyAddress = withAnyAddress(spec);
  const ports = spec.ports?.map((port) => ({ ...port, nodePort: undefined }));
  const attempt = (changed: Service['spec']): Promise<KubeObject> =>
    createOrReplace(resource, { ...service, spec: changed } as Service);
  const created =
    (await attempt(spec).catch(ignoring('invalid'))) ?? (await attempt(anyAddress).catch(ignoring('invalid')));
  if (created) return created;
  const renumbered = await attempt({ ...anyAddress, ports, healthCheckNodePort: undefined });
  warn(`${displayName(service)} gets other node ports, as its own are taken`);
  return renumbered;
}

/** A custom resource may have no status subresource. */
async function restoreStatus(resource: Resource, name: string, status: unknown): Promise<void> {
  const patched = await resource.patch(name, { status }, { subresource: 'status' }).catch(ignoring('not-found'));
  if (!patched) await resource.patch(name, { status });
}
