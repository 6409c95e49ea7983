// Decides what a recovered store holds. Its rule is that no controller may find a reason in it to delete data.
import { randomUUID } from 'node:crypto';
import { poolVolumeOf, type StoredPv } from '../../../controllers/volume/context.ts';
import { CONTENT_FINALIZER } from '../../../kube/admission/prepare.ts';
import { REPLICA_SETS, type ReplicaSet, type StatefulSet, TEMPLATE_HASH_LABEL } from '../../../kube/types/apps.ts';
import type { Namespace, PersistentVolume, PersistentVolumeClaim } from '../../../kube/types/core.ts';
import { type KubeObject, timestamp } from '../../../kube/types/meta.ts';
import { storageKey } from '../../../kube/types/object-key.ts';
import { controllerOf, isDeleted, keyOf } from '../../../kube/types/object-meta.ts';
import { getStorageClassName, PV_PROTECTION, PVC_PROTECTION } from '../../../kube/types/storage.ts';
import { isTerminal, type StoredPod } from '../../../node/pod/spec.ts';
import type { FoundVolume } from './find-volumes.ts';

export interface RecoveryInput {
  /** What could be read of the store, by `idOf`. */
  readonly salvaged: ReadonlyMap<string, KubeObject>;
  /** `sound` lacks nothing that it ever had. `outdated` is an older copy, and so yields to the Pods and the volumes. */
  readonly state: 'sound' | 'damaged' | 'outdated';
  /** The Pods that are on the machine. */
  readonly pods: readonly StoredPod[];
  readonly volumes: readonly FoundVolume[];
}

export interface RecoveryPlan {
  /** The objects to write over the salvaged ones, by `idOf`. */
  readonly writes: ReadonlyMap<string, KubeObject>;
  readonly warnings: readonly string[];
}

const [PODS, CLAIMS, VOLUMES, NAMESPACES] = ['pods', 'persistentvolumeclaims', 'persistentvolumes', 'namespaces'];
/** The controllers make these again, so the garbage collector may have them. */
const DERIVED = ['endpointslices.discovery.k8s.io', 'events'];

const idFor = (resource: string, { name = '', namespace = '' }: { name?: string; namespace?: string } = {}): string =>
  storageKey({ resource, namespace, name });
const resourceOf = (id: string): string => id.slice(0, id.indexOf('/'));
const versionOf = (object: KubeObject): number => Number(object.metadata?.resourceVersion);
const createdAt = (object: KubeObject | undefined): string => object?.metadata?.creationTimestamp ?? '';

export function planRecovery(input: RecoveryInput): RecoveryPlan {
  const plan = new PlanBuilder(input);
  if (input.state !== 'sound') {
    plan.addPods();
    plan.addReplicaSets();
  }
  const newestFirst = input.volumes.toSorted((a, b) => createdAt(b.claim).localeCompare(createdAt(a.claim)));
  for (const found of newestFirst) plan.addVolume(found);
  plan.addNamespaces();
  plan.dropLostOwners();
  plan.retainVolumesAtRisk();
  return plan;
}

class PlanBuilder implements RecoveryPlan {
  readonly writes = new Map<string, KubeObject>();
  readonly warnings: string[] = [];
  readonly #input: RecoveryInput;
  readonly #objects: Map<string, KubeObject>;
  /** The salvaged ones. */
  readonly #claimsByVolume: Map<string | undefined, PersistentVolumeClaim>;

  constructor(input: RecoveryInput) {
    this.#input = input;
    this.#objects = new Map(input.salvaged);
    this.#claimsByVolume = new Map(this.#all<PersistentVolumeClaim>(CLAIMS).map((pvc) => [pvc.spec?.volumeName, pvc]));
  }

  /** With its UID, a Pod that runs is taken over as it is. */
  addPods(): void {
    for (const pod of this.#input.pods.toSorted((a, b) => versionOf(b) - versionOf(a))) {
      const id = idFor(PODS, pod.metadata);
      const present = this.#objects.get(id);
      const isAsNew = present?.metadata?.uid === pod.metadata.uid && versionOf(present) >= versionOf(pod);
      if (!isAsNew && this.#mayOverwrite(id)) this.#put(id, { ...pod, status: { phase: 'Pending' } });
    }
  }

  addReplicaSets(): void {
    for (const set of rebuildReplicaSets(this.#all<StoredPod>(PODS))) {
      const id = idFor('replicasets.apps', set.metadata);
      if (!this.#objects.has(id)) this.#put(id, set);
    }
  }

  addVolume({ volume: pv, claim: pvc, hasRecord }: FoundVolume): void {
    const id = idFor(VOLUMES, pv.metadata);
    const present = this.#objects.get(id) as PersistentVolume | undefined;
    if (present && (!hasRecord || this.#input.state === 'sound')) return;
    if (!hasRecord) return this.#addGuessed(id, pv, pvc);

    const isReplaced = this.#mayOverwrite(id);
    const { claimRef } = (isReplaced ? pv : present)?.spec ?? {};
    const isBound = pvc && claimRef?.uid === pvc.metadata?.uid && (isReplaced || present?.status?.phase === 'Bound');
    if (isBound && !this.#addClaim(pvc, pv)) {
      if (present) return;
      return void this.warnings.push(
        `the volume ${pv.metadata?.name} is left out, as another claim has the name ${keyOf(pvc)}. ` +
          'To get it back, delete that claim and recover again',
      );
    }
    const phase = isBound ? 'Bound' : claimRef?.uid ? 'Released' : 'Available';
    if (isReplaced) this.#put(id, withFinalizer({ ...pv, status: { phase } }, PV_PROTECTION));
  }

  /** What is in a Namespace that is missing or being deleted would be deleted too. */
  addNamespaces(): void {
    for (const [id, { metadata: { namespace: name } = {} }] of this.#objectsToCheck()) {
      const present = name && this.#objects.get(idFor(NAMESPACES, { name }));
      if (!name || (present && !(isDeleted(present) && this.writes.has(id)))) continue;
      const { labels, annotations } = (present || {}).metadata ?? {};
      const namespace: Namespace = {
        apiVersion: 'v1',
        kind: 'Namespace',
        metadata: { name, labels: { ...labels, 'kubernetes.io/metadata.name': name }, annotations },
        spec: { finalizers: [CONTENT_FINALIZER] },
        status: { phase: 'Active' },
      };
      this.#put(idFor(NAMESPACES, { name }), namespace);
    }
  }

  /** The garbage collector would delete these objects. As orphans, they are adopted when their owner is applied again. */
  dropLostOwners(): void {
    const uids = new Set([...this.#objects.values()].map(({ metadata }) => metadata?.uid));
    for (const [id, object] of this.#objectsToCheck().filter(([each]) => !DERIVED.includes(resourceOf(each)))) {
      const owners = object.metadata?.ownerReferences ?? [];
      const left = owners.filter(({ uid }) => uids.has(uid));
      if (left.length === owners.length) continue;
      this.#put(id, {
        ...object,
        metadata: { ...object.metadata, ownerReferences: left.length > 0 ? left : undefined },
      });
    }
  }

  /** The policy `Delete` must not act on a claim that is only lost, or that an outdated StatefulSet would scale away. */
  retainVolumesAtRisk(): void {
    for (const [id, object] of this.#objectsToCheck().filter(([each]) => resourceOf(each) === VOLUMES)) {
      const pv = object as StoredPv;
      const { claimRef, persistentVolumeReclaimPolicy: policy } = pv.spec ?? {};
      if (!claimRef?.uid) continue;
      const pvc = this.#objects.get(idFor(CLAIMS, claimRef));
      const isLost = pvc?.metadata?.uid !== claimRef.uid;
      const mayBeDeleted = policy === 'Delete' && poolVolumeOf(pv) && (isLost || this.#mayBeScaledAway(pvc));
      // Without the UID, it waits for the next claim of that name.
      const awaitsClaim = !pvc && pv.status?.phase === 'Bound';
      if (!mayBeDeleted && !awaitsClaim) continue;
      const spec = {
        ...pv.spec,
        ...(mayBeDeleted && { persistentVolumeReclaimPolicy: 'Retain' }),
        ...(awaitsClaim && { claimRef: { ...claimRef, uid: undefined } }),
      };
      this.#put(id, { ...pv, spec } as PersistentVolume);
      if (mayBeDeleted) {
        const claimName = `${claimRef.namespace}/${claimRef.name}`;
        const reason = isLost ? 'is not there' : 'is newer than its StatefulSet';
        this.warnings.push(
          `the volume ${pv.metadata.name} now has the policy Retain, as its claim ${claimName} ${reason}`,
        );
      }
    }
  }

  /** Returns whether the store then has this claim. */
  #addClaim(pvc: PersistentVolumeClaim, { spec }: PersistentVolume): boolean {
    const id = idFor(CLAIMS, pvc.metadata);
    if (!this.#mayOverwrite(id)) return this.#objects.get(id)?.metadata?.uid === pvc.metadata?.uid;
    const status = { phase: 'Bound', accessModes: spec?.accessModes, capacity: spec?.capacity };
    this.#put(id, withFinalizer({ ...pvc, status }, PVC_PROTECTION));
    return true;
  }

  /** A salvaged claim may still name the volume. If not, it is reserved for the claim that a Pod had it under, if any. */
  #addGuessed(id: string, pv: PersistentVolume, guessed: PersistentVolumeClaim | undefined): void {
    const pvc = this.#claimsByVolume.get(pv.metadata?.name);
    const { name, namespace, uid } = pvc?.metadata ?? {};
    const spec = pvc
      ? {
          ...pv.spec,
          accessModes: pvc.spec?.accessModes,
          claimRef: { apiVersion: pvc.apiVersion, kind: pvc.kind, name, namespace, uid },
          storageClassName: getStorageClassName(pvc),
        }
      : pv.spec;
    const status = { phase: pvc ? 'Bound' : 'Available' };
    this.#put(id, withFinalizer({ ...pv, spec, status }, PV_PROTECTION));
    if (!pvc && guessed && !this.#objects.has(idFor(CLAIMS, guessed.metadata)))
      this.#put(
        idFor(CLAIMS, guessed.metadata),
        withFinalizer({ ...guessed, status: { phase: 'Pending' } }, PVC_PROTECTION),
      );
    if (!spec?.claimRef) {
      this.warnings.push(
        `the volume ${pv.metadata?.name} does not say whose it is. ` +
          `A claim gets it with that volumeName and the storageClassName ${spec?.storageClassName}`,
      );
    }
  }

  #mayBeScaledAway({ metadata: { name = '', namespace, uid } = {} }: KubeObject = {}): boolean {
    const { salvaged, state } = this.#input;
    if (state !== 'outdated' || salvaged.get(idFor(CLAIMS, { name, namespace }))?.metadata?.uid === uid) return false;
    // The name is TEMPLATE-SET-ORDINAL, and both of those may have dashes.
    const parts = name.split('-').slice(1, -1);
    return parts.some((_, index) => {
      const id = idFor('statefulsets.apps', { name: parts.slice(index).join('-'), namespace });
      const set = salvaged.get(id) as StatefulSet | undefined;
      return set?.spec?.persistentVolumeClaimRetentionPolicy?.whenScaled === 'Delete';
    });
  }

  #all<T extends KubeObject>(resource: string): T[] {
    return [...this.#objects].flatMap(([id, object]) => (resourceOf(id) === resource ? [object as T] : []));
  }

  /** Whether what the machine knows may take this place. */
  #mayOverwrite(id: string): boolean {
    return !this.#objects.has(id) || (this.#input.state === 'outdated' && !this.writes.has(id));
  }

  /** The objects that may refer to one that is lost. */
  #objectsToCheck(): [string, KubeObject][] {
    return [...(this.#input.state === 'sound' ? this.writes : this.#objects)];
  }

  #put<T extends KubeObject>(id: string, object: T): void {
    const { uid = randomUUID(), creationTimestamp = timestamp() } = object.metadata ?? {};
    const complete = { ...object, metadata: { ...object.metadata, uid, creationTimestamp } };
    this.#objects.set(id, complete);
    this.writes.set(id, complete);
  }
}

function withFinalizer<T extends KubeObject>(object: T, finalizer: string): T {
  return { ...object, metadata: { ...object.metadata, finalizers: [finalizer] } };
}

// A Deployment adopts only ReplicaSets. Without theirs, Pods of an earlier template would run on beside the new ones for
// good, on the same claims.

/** The ReplicaSets of Deployments that control these Pods, as far as the Pods show them, with the UIDs that they had. */
export function rebuildReplicaSets(pods: readonly StoredPod[]): ReplicaSet[] {
  const podsBySet = new Map<string, { name: string; first: StoredPod; all: StoredPod[] }>();
  for (const pod of pods.filter((each) => !isDeleted(each) && !isTerminal(each.status))) {
    const owner = controllerOf(pod);
    if (owner?.kind !== REPLICA_SETS.kind || !pod.metadata.labels?.[TEMPLATE_HASH_LABEL]) continue;
    const group = podsBySet.get(owner.uid) ?? { name: owner.name, first: pod, all: [] };
    group.all.push(pod);
    podsBySet.set(owner.uid, group);
  }
  return [...podsBySet].map(([uid, { name, first, all }]) => {
    const { namespace, annotations } = first.metadata;
    const shared = Object.entries(first.metadata.labels ?? {}).filter(([key, value]) =>
      all.every(({ metadata }) => metadata.labels?.[key] === value),
    );
    const labels = Object.fromEntries(shared);
    const spec = { ...first.spec, nodeName: undefined, ephemeralContainers: undefined };
    return {
      apiVersion: REPLICA_SETS.apiVersion,
      kind: REPLICA_SETS.kind,
      metadata: { name, namespace, uid, generation: 1, labels },
      spec: {
        replicas: all.length,
        selector: { matchLabels: labels },
        template: { metadata: { labels, annotations }, spec },
      },
      status: { replicas: all.length },
    };
  });
}
