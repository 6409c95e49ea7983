// Makes a backup's objects in a Namespace that is held, so that no controller acts on a part of them.
import { hasCode, ignoring, LxpodError, messageOf } from '../../../base/errors.ts';
import type { Client, Resource } from '../../../client/client.ts';
import type { KubeObject, Service } from '../../../kube/manifest/kinds.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import type { ResourceType } from '../../../kube/types/types.ts';
import { allOf, DEFINITIONS, groupOf, kindOf, labelOf } from './kinds.ts';
import { lastingStatus, renewed } from './renew.ts';

export interface Placed {
  readonly type: ResourceType;
  readonly object: Stored;
}

export interface Creation {
  readonly client: Client;
  readonly signal: AbortSignal;
  readonly warn: (message: string) => void;
}

/** Lets a mistyped annotation pass: an earlier release accepted it, and nobody can correct it in an archive. */
export const AS_SAVED = { fieldValidation: 'Ignore' } as const;

/** Finds each object's kind, among the server's and those that the backup's own CRDs will add. */
export function placeObjects(objects: readonly Stored[], served: readonly ResourceType[]): Placed[] {
  const defined = allOf(objects, DEFINITIONS).flatMap(({ spec: { group, names, scope, versions } }) => {
    const type = { kind: names.kind, plural: names.plural, namespaced: scope === 'Namespaced' };
    const isPresent = served.some((each) => kindOf(each) === `${names.kind}.${group}`);
    return isPresent ? [] : versions.map(({ name }) => ({ ...type, apiVersion: `${group}/${name}` }));
  });
  const types = [...served, ...defined];
  return objects.map((object) => {
    const type = types.find(({ apiVersion, kind }) => apiVersion === object.apiVersion && kind === object.kind);
    if (type?.namespaced === (object.metadata.namespace !== undefined)) {
      return {
        object,
        type: { apiVersion: type.apiVersion, kind: type.kind, plural: type.plural, namespaced: type.namespaced },
      };
    }
    const why = type
      ? 'its namespace is wrong for its kind'
      : `this machine has no kind ${object.kind} in ${object.apiVersion}`;
    throw new LxpodError('unsupported', `cannot restore ${labelOf(object)}: ${why}`);
  });
}

/** Each after its owners and what it needs. Policies come last, as they may be younger than what they would refuse. */
export function inOrder(placed: readonly Placed[]): Placed[] {
  const rankOf = ({ type, object }: Placed): number => {
    if (kindOf(object) === kindOf(DEFINITIONS)) return 0;
    if (/(^|\.)kyverno\.io$|^admissionregistration\./.test(groupOf(object))) return 5;
    return type.namespaced ? ({ ServiceAccount: 2, Pod: 4 }[kindOf(object)] ?? 3) : 1;
  };
  const byUid = new Map(placed.map((each) => [each.object.metadata.uid, each]));
  const seen = new Set<Placed>();
  const ordered: Placed[] = [];
  const visit = (each: Placed | undefined): void => {
    if (!each || seen.has(each)) return;
    seen.add(each);
    for (const { uid } of each.object.metadata.ownerReferences ?? []) visit(byUid.get(uid));
    ordered.push(each);
  };
  for (const each of placed.toSorted((a, b) => rankOf(a) - rankOf(b))) visit(each);
  return ordered;
}

/** `uids` has those of the objects that are there already, and gets the others'. */
export async function createObjects(
  creation: Creation,
  placed: readonly Placed[],
  uids: Map<string, string>,
): Promise<void> {
  const { client, signal, warn } = creation;
  const forEach = async (work: (resource: Resource, saved: Stored) => Promise<void>): Promise<void> => {
    for (const { type, object } of placed) {
      signal.throwIfAborted();
      await work(client.resource(type, object.metadata.namespace), object).catch((cause: unknown) => {
        throw new LxpodError('failed', `cannot restore ${labelOf(object)}: ${messageOf(cause)}`, { cause });
      });
    }
  };

  await forEach(async (resource, saved) => {
    for (const owner of saved.metadata.ownerReferences?.filter(({ uid }) => !uids.has(uid)) ?? []) {
      warn(`${labelOf(saved)} loses its owner, the ${owner.kind} ${owner.name}, which is not in the backup`);
    }
    const object = renewed(saved, uids);
    const made = await (kindOf(saved) === 'Service' ? putService(resource, object, warn) : put(resource, object));
    uids.set(saved.metadata.uid, made.metadata?.uid ?? '');
  });

  const { items: definitions } = await client.resource(DEFINITIONS).list();
  const custom = new Set(definitions.map(({ spec }) => `${spec.names.kind}.${spec.group}`));
  await forEach(async (resource, saved) => {
    const { name, managedFields = [{}] } = saved.metadata;
    const status = lastingStatus(saved, uids, { isCustom: custom.has(kindOf(saved)) });
    if (status) await restoreStatus(resource, name, status);
    // Its creator has just become the manager of every field, which would make Helm's next upgrade a conflict.
    await resource.patch(name, { metadata: { managedFields } });
  });
}

/** What is made for every new Namespace, such as its default account, gives way to the saved one. */
async function put(resource: Resource, object: KubeObject): Promise<KubeObject> {
  return resource.create(object, AS_SAVED).catch((error: unknown) => {
    if (hasCode(error, 'exists') && resource.type.namespaced) return resource.update(object, AS_SAVED);
    throw error;
  });
}

/** A Service keeps its address and its node ports, as far as they are free. */
async function putService(resource: Resource, service: Service, warn: Creation['warn']): Promise<KubeObject> {
  const { spec = {} } = service;
  const anyAddress = spec.clusterIP === 'None' ? spec : { ...spec, clusterIP: undefined, clusterIPs: undefined };
  const ports = spec.ports?.map((port) => ({ ...port, nodePort: undefined }));
  const attempt = (changed: Service['spec']): Promise<KubeObject> =>
    put(resource, { ...service, spec: changed } as Service);
  const made =
    (await attempt(spec).catch(ignoring('invalid'))) ?? (await attempt(anyAddress).catch(ignoring('invalid')));
  if (made) return made;
  const renumbered = await attempt({ ...anyAddress, ports, healthCheckNodePort: undefined });
  warn(`${labelOf(service)} gets other node ports, as its own are taken`);
  return renumbered;
}

/** A custom kind need not have the subresource. */
async function restoreStatus(resource: Resource, name: string, status: unknown): Promise<void> {
  const patched = await resource.patch(name, { status }, { subresource: 'status' }).catch(ignoring('not-found'));
  if (!patched) await resource.patch(name, { status });
}
