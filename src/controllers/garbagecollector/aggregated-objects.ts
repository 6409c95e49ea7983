// Shows the garbage collector and the namespace controller the objects that extension servers store, beside the store's.
import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '../../base/errors.ts';
import { type Change, Informer } from '../../client/cache/informer.ts';
import type { Resource } from '../../client/client.ts';
import type { LoopbackClient } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import {
  API_SERVICES_RESOURCE,
  type ApiResourceList,
  apiServiceName,
  isAvailable,
  isRemote,
  type RemoteApiService,
} from '../../kube/types/apiregistration.ts';
import { groupOf, splitApiVersion, withGroup } from '../../kube/types/group-version.ts';
import type { KubeObject, OwnerReference, ResourceType } from '../../kube/types/meta.ts';
import { type KeyedObject, namespaceKey, type ObjectKey, storageKey } from '../../kube/types/object-key.ts';

/** One kind of an extension server, which an informer copies into `objects`. */
interface Mirror {
  /** The name of the APIService. */
  readonly apiService: string;
  readonly type: ResourceType;
  readonly stop: AbortController;
  /** By storage key. */
  readonly objects: Map<string, KeyedObject>;
}

const VERBS = ['delete', 'list', 'watch'];
const DISCOVERY_INTERVAL_MS = 60_000;
const MAX_ABSENT_OWNERS = 10_000;

/**
 * Returns a client that also reads and writes aggregated objects. While a server is down, the last that was seen of its
 * objects stays, so a deletion waits for that server only if it has something to delete.
 */
export function withAggregatedObjects(manager: Manager, local: LoopbackClient): LoopbackClient {
  const remote = new AggregatedObjects(manager, local);
  const list = (resource?: string): KeyedObject[] =>
    resource ? local.list(resource) : [...local.list(), ...remote.list()];
  return {
    ...local,
    list,
    get: (key) => local.get(key) ?? remote.get(key),
    getOwner(reference, namespace) {
      const owner = local.getOwner(reference, namespace);
      // An extension server may have taken over a CRD's group version. The store's lack of an owner then says nothing.
      const isElsewhere = owner === 'unknown' || (!owner && remote.serves(reference.apiVersion));
      return isElsewhere ? remote.getOwner(reference, namespace) : owner;
    },
    source: (resource) =>
      resource
        ? local.source(resource)
        : {
            list,
            subscribe(handler) {
              const unsubscribes = [local.source().subscribe(handler), remote.subscribe(handler)];
              return () => unsubscribes.forEach((unsubscribe) => unsubscribe());
            },
          },
    async update(current, change, subresource) {
      const resource = remote.resourceOf(current);
      await (resource ? resource.update(change(current.object)) : local.update(current, change, subresource));
    },
    async delete(current, propagationPolicy) {
      const { uid, resourceVersion } = current.object.metadata ?? {};
      const options = { propagationPolicy, preconditions: { uid, resourceVersion } };
      const resource = remote.resourceOf(current);
      await (resource
        ? resource.delete(current.key.name, options, manager.signal)
        : local.delete(current, propagationPolicy));
    },
  };
}

class AggregatedObjects {
  readonly #manager: Manager;
  readonly #local: LoopbackClient;
  /** By resource, such as `flunders.wardle.example.com`. Only one version of a kind is watched. */
  readonly #mirrors = new Map<string, Mirror>();
  readonly #handlers = new Set<(change: Change<KeyedObject>) => void>();
  /** By key and UID: true if the server has said that the owner doesn't exist, and false while it is being asked. */
  readonly #absentOwners = new Map<string, boolean>();

  constructor(manager: Manager, local: LoopbackClient) {
    this.#manager = manager;
    this.#local = local;
    manager
      .controller({ subject: 'the kinds of APIService', reconcile: (name) => this.#reconcile(name) })
      .watches(local.source(API_SERVICES_RESOURCE), ({ key, object }) => (isRemote(object) ? [key.name] : []));
    manager.signal.addEventListener('abort', () => this.#mirrors.forEach(({ stop }) => stop.abort()));
  }

  get(key: ObjectKey): KeyedObject | undefined {
    const item = this.#mirrors.get(key.resource)?.objects.get(storageKey(key));
    return item && this.#isVisible(item) ? item : undefined;
  }

  list(): KeyedObject[] {
    return [...this.#mirrors.values()]
      .flatMap(({ objects }) => [...objects.values()])
      .filter((item) => this.#isVisible(item));
  }

  subscribe(handler: (change: Change<KeyedObject>) => void): () => void {
    this.#handlers.add(handler);
    return () => void this.#handlers.delete(handler);
  }

  /** Whether an APIService hands this group version to an extension server, be that up or down. */
  serves(apiVersion: string): boolean {
    const apiService = this.#getApiService(apiServiceName(splitApiVersion(apiVersion)));
    return apiService !== undefined && isRemote(apiService);
  }

  resourceOf(item: KeyedObject): Resource | undefined {
    const mirror = this.#local.get(item.key) ? undefined : this.#mirrors.get(item.key.resource);
    return mirror && this.#manager.client.resource(mirror.type, item.key.namespace);
  }

  /** A watch can lag, so an owner that it hasn't shown is `unknown` until the server confirms that it is gone. */
  getOwner({ apiVersion, kind, name, uid }: OwnerReference, namespace: string): KeyedObject | 'unknown' | undefined {
    const [resource, mirror] =
      [...this.#mirrors].find(([, { type }]) => type.kind === kind && groupOf(type) === groupOf({ apiVersion })) ?? [];
    if (!resource || !mirror || (mirror.type.namespaced && !namespace)) return 'unknown';
    const key = { resource, namespace: mirror.type.namespaced ? namespace : '', name };
    const owner = mirror.objects.get(storageKey(key));
    if (owner?.object.metadata?.uid === uid) return owner;
    const id = `${storageKey(key)} ${uid}`;
    if (!this.#absentOwners.has(id))
      void this.#confirmAbsence(mirror, { key, object: { metadata: { namespace: key.namespace, uid } } }, id);
    return this.#absentOwners.get(id) ? undefined : 'unknown';
  }

  async #confirmAbsence({ type, stop: { signal } }: Mirror, owner: KeyedObject, id: string): Promise<void> {
    if (this.#absentOwners.size >= MAX_ABSENT_OWNERS) this.#absentOwners.clear();
    this.#absentOwners.set(id, false);
    const { namespace, name } = owner.key;
    try {
      const live = await this.#manager.client
        .resource(type, namespace)
        .get(name, { signal })
        .catch(ignoring('not-found'));
      if (signal.aborted || live?.metadata?.uid === owner.object.metadata?.uid)
        return void this.#absentOwners.delete(id);
      this.#absentOwners.set(id, true);
      this.#emit({ before: owner });
    } catch {
      // The dependents are kept, and the next reconcile asks again.
      this.#absentOwners.delete(id);
    }
  }

  /** A server may show objects of Namespaces that never existed here. No deletion of a Namespace has named those. */
  #isVisible({ key: { namespace } }: KeyedObject): boolean {
    return !namespace || this.#local.get(namespaceKey(namespace)) !== undefined;
  }

  #getApiService(name: string): KubeObject | undefined {
    return this.#local.get({ resource: API_SERVICES_RESOURCE, namespace: '', name })?.object;
  }

  #emit(change: Change<KeyedObject>): void {
    for (const handler of this.#handlers) handler(change);
  }

  async #reconcile(name: string): Promise<Result | void> {
    const apiService = this.#getApiService(name);
    const isServed =
      apiService && isRemote(apiService) && this.#local.get({ resource: 'services', ...apiService.spec.service });
    if (isServed && !isAvailable(apiService)) return;
    const types = isServed ? await this.#discover(apiService) : [];
    for (const [resource, mirror] of this.#mirrors) {
      if (mirror.apiService !== name || types.some((type) => isDeepStrictEqual(type, mirror.type))) continue;
      mirror.stop.abort();
      this.#mirrors.delete(resource);
      for (const before of mirror.objects.values()) this.#emit({ before });
    }
    await Promise.all(types.map((type) => this.#startMirror(name, type)));
    // An owner may have gone while nothing was watching it. Looking it up finds that out.
    for (const { key, object } of types.length > 0 ? this.#local.list() : [])
      for (const reference of object.metadata?.ownerReferences ?? []) this.getOwner(reference, key.namespace);
    return isServed ? { requeueAfterMs: DISCOVERY_INTERVAL_MS } : undefined;
  }

  async #discover({ spec: { group, version } }: RemoteApiService): Promise<ResourceType[]> {
    const apiVersion = `${group}/${version}`;
    const request = { path: `/apis/${apiVersion}`, signal: this.#manager.signal };
    const { resources } = await this.#manager.client.json<Partial<ApiResourceList>>(request);
    return (resources ?? [])
      .filter(({ name, verbs }) => !name.includes('/') && VERBS.every((verb) => verbs?.includes(verb)))
      .map(({ name, kind, namespaced }) => ({ apiVersion, kind, plural: name, namespaced }));
  }

  async #startMirror(apiService: string, type: ResourceType): Promise<void> {
    const resource = withGroup(type.plural, type);
    if (this.#mirrors.has(resource) || this.#manager.signal.aborted) return;
    const mirror: Mirror = { apiService, type, stop: new AbortController(), objects: new Map() };
    this.#mirrors.set(resource, mirror);
    const apply = ({ before, after }: Change<KubeObject>): void => {
      const { namespace = '', name = '' } = (after ?? before).metadata ?? {};
      const key = { resource, namespace, name };
      const change = { before: mirror.objects.get(storageKey(key)), after: after && { key, object: after } };
      if (change.after) mirror.objects.set(storageKey(key), change.after);
      else mirror.objects.delete(storageKey(key));
      this.#emit(change as Change<KeyedObject>);
    };
    try {
      const informer = await Informer.open(this.#manager.client.resource(type), { signal: mirror.stop.signal });
      informer.subscribe(apply);
      for (const after of informer.list()) apply({ after });
    } catch (error) {
      this.#mirrors.delete(resource);
      throw error;
    }
  }
}
