import { groupKindOf } from '../../../addons/backup/objects/kinds.ts';
import { ignoring } from '../../../base/errors.ts';
import type { Client, Resource } from '../../../client/client.ts';
import { PVCS } from '../../../kube/types/core.ts';
import { isRootPvc, ROOT_OF_POD_ANNOTATION } from '../../../kube/types/kept-roots.ts';
import { RUN_ANNOTATION } from '../../../kube/types/lxpod.ts';
import {
  controllerOf,
  isDeleted,
  type List,
  type KubeObject,
  type ResourceType,
  type Stored,
} from '../../../kube/types/meta.ts';
import { isNetworkPolicy } from '../../../kube/types/networking.ts';
import { qualifiedName } from '../../cli/printers/printers.ts';
import { listAggregatedVersions, RestMapper } from '../../../client/rest-mapper.ts';
import { waitForDeletion } from '../../cli/resource/wait.ts';
import { isAdopted, Ownership } from './api-ownership.ts';
import { runsPods } from './backend.ts';
/** What the clean-up needs from the host, beside the API. */
interface CleanupHost {
  hasSnapshot(pvc: Stored): Promise<boolean>;
  /** Waits until the daemon has removed deleted Pods from the host. A kept root may get its PVC only then. */
  waitForPodRemoval(pods: readonly Stored[]): Promise<void>;
}

/** Every object in the API at the start of a round, and which of them are the run's. */
interface Listing {
  readonly objects: readonly Stored[];
  readonly ownership: Ownership;
  /** The store's revision when the listing began. */
  readonly revision: string;
  resourceOf(object: Stored): Resource;
}

/** Deleting an object of these kinds deletes the objects in it. */
const CONTAINING_KINDS = ['Namespace', 'CustomResourceDefinition'];

const containsObjects = ({ kind = '' }: KubeObject): boolean => CONTAINING_KINDS.includes(kind);

/**
 * Objects are created in this order, and deleted in reverse: Namespaces and CRDs first, Pods and workloads last.
 * NetworkPolicies come before the other kinds, because an operator may create Pods for any of those.
 */
export function creationRank(object: KubeObject): number {
  if (containsObjects(object)) return 0;
  return isNetworkPolicy(object) ? 1 : runsPods(object) ? 3 : 2;
}

/** Deletes a run's objects in rounds. Each round lists the whole API again, because other clients change it meanwhile. */
export class Cleanup {
  readonly #client: Client;
  readonly #run: { id: string; deleted: Set<string> };
  readonly #host: CleanupHost;

  constructor(client: Client, runId: string, host: CleanupHost) {
    this.#client = client;
    this.#run = { id: runId, deleted: new Set() };
    this.#host = host;
  }

  /** Returns once the run's objects are gone, with a message for each object that has to stay. */
  async run(): Promise<string[]> {
    const allPods: Stored[] = [];
    for (;;) {
      const listing = await this.#list();
      const roots = listing.ownership.roots();
      if (roots.length === 0) return explainKeptObjects(listing, allPods);
      const rank = roots.reduce((highest, root) => Math.max(highest, creationRank(root)), 0);
      await Promise.all(roots.filter((root) => creationRank(root) === rank).map((root) => this.#delete(root, listing)));
      const pods = ownPods(listing);
      allPods.push(...pods);
      if (pods.length > 0) await this.#host.waitForPodRemoval(pods);
    }
  }

  /** Cuts the grace period of the run's Pods to one second. */
  async killPods(): Promise<void> {
    const listing = await this.#list();
    const kill = (pod: Stored): Promise<unknown> =>
      listing
        .resourceOf(pod)
        .delete(pod.metadata.name, { gracePeriodSeconds: 1, preconditions: { uid: pod.metadata.uid } })
        .catch(ignoring('not-found', 'wrong-state'));
    await Promise.all(ownPods(listing).map(kill));
  }

  async #list(): Promise<Listing> {
    const types = new Map<string, ResourceType>();
    // Discovery is not cached, because CRDs come and go. It lists a kind's preferred version first.
    for (const type of await new RestMapper(this.#client).all()) {
      const groupKind = groupKindOf(type);
      if (type.verbs.includes('delete') && type.kind !== 'Event' && !types.has(groupKind)) types.set(groupKind, type);
    }
    // An extension server has its own resource versions, and its failure must not stop the rest of the clean-up.
    const aggregated = await listAggregatedVersions(this.#client);
    const requests = [...types.values()].map((type) => {
      const list = this.#client.resource(type).list();
      if (!aggregated.has(type.apiVersion)) return list.catch(ignoring('not-found'));
      return list.then(
        ({ items }): List => ({ items, metadata: {} }),
        () => undefined,
      );
    });
    const lists = (await Promise.all(requests)).filter((list) => list !== undefined);
    const objects = lists.flatMap(({ items }) => items as Stored[]);
    const ownership = new Ownership(objects, this.#run);
    const snapshotted = new Set<Stored>();
    for (const object of ownership.own) {
      const isLivePvc = groupKindOf(object) === PVCS.kind && !isDeleted(object);
      if (isLivePvc && (await this.#host.hasSnapshot(object))) snapshotted.add(object);
    }
    return {
      objects,
      ownership: snapshotted.size === 0 ? ownership : new Ownership(objects, { ...this.#run, snapshotted }),
      revision: String(Math.min(...lists.map(({ metadata }) => Number(metadata.resourceVersion ?? Infinity)))),
      resourceOf: (object) =>
        this.#client.resource(types.get(groupKindOf(object)) as ResourceType, object.metadata.namespace),
    };
  }

  /** If another client has changed the object since the listing, it is left for the next round to decide again. */
  async #delete(root: Stored, listing: Listing): Promise<void> {
    const { ownership, revision } = listing;
    const resource = listing.resourceOf(root);
    const descendants = ownership.descendantsOf(root);
    // A cascade would delete dependents that must stay. In that case all are orphaned, and a later round deletes the run's.
    const mustOrphan = descendants.some((each) => !ownership.own.has(each) && !isDeleted(each));
    // A dependent that outlives its owner gets the run's annotation first, so that a sweep finds it if this process is killed.
    for (const each of ownership.dependentsOf(root)) {
      if (!ownership.own.has(each) || !(mustOrphan || each.kind === PVCS.kind)) continue;
      const metadata = { uid: each.metadata.uid, annotations: { [RUN_ANNOTATION]: this.#run.id } };
      await listing
        .resourceOf(each)
        .patch(each.metadata.name, { metadata })
        .catch(ignoring('not-found', 'wrong-state'));
    }

    // The precondition uses the latest version, because a mere change of status is no reason for another round.
    const latest = (await resource.get(root.metadata.name).catch(ignoring('not-found'))) as Stored | undefined;
    const { uid, resourceVersion, annotations } = latest?.metadata ?? {};
    if (!latest || uid !== root.metadata.uid) return;
    if (isAdopted(latest) || annotations?.[RUN_ANNOTATION] !== root.metadata.annotations?.[RUN_ANNOTATION]) return;
    const body = { propagationPolicy: mustOrphan ? 'Orphan' : 'Foreground', preconditions: { uid, resourceVersion } };
    const query = { ifContentsUnchangedSince: containsObjects(root) ? revision : undefined };
    const request = { method: 'DELETE', path: resource.path(root.metadata.name), query, body } as const;
    if (!isDeleted(latest) && !(await this.#client.json(request).catch(ignoring('not-found', 'wrong-state')))) return;
    for (const each of [root, ...(mustOrphan ? [] : descendants)]) this.#run.deleted.add(each.metadata.uid);
    await waitForDeletion(resource, root, Infinity);
  }
}

function ownPods({ ownership }: Listing): Stored[] {
  return [...ownership.own].filter(({ kind }) => kind === 'Pod');
}

function explainKeptObjects({ objects, ownership }: Listing, deletedPods: readonly Stored[]): string[] {
  const podKeys = new Set(deletedPods.map(({ metadata }) => `${metadata.namespace}/${metadata.name}`));
  const rootPvcs = objects.filter(
    (object) =>
      object.kind === PVCS.kind &&
      isRootPvc(object) &&
      !isDeleted(object) &&
      podKeys.has(`${object.metadata.namespace}/${object.metadata.annotations?.[ROOT_OF_POD_ANNOTATION]}`),
  );
  const reasonFor = (object: Stored, neededBy: Stored | undefined): string => {
    if (neededBy) return `${qualifiedName(neededBy)} ${containsObjects(object) ? 'would go with' : 'needs'} it`;
    return isAdopted(object) ? 'it has been adopted' : 'it has a snapshot';
  };
  return [
    ...rootPvcs.map((pvc) => {
      const command = `lxpod delete pvc ${pvc.metadata.name} -n ${pvc.metadata.namespace}`;
      return `${qualifiedName(pvc)} stays, as it holds a kept root; \`${command}\` deletes it`;
    }),
    ...[...ownership.kept]
      .filter(([object, neededBy]) => !neededBy || !controllerOf(object))
      .map(([object, neededBy]) => `${qualifiedName(object)} stays, as ${reasonFor(object, neededBy)}`),
  ];
}
