// Decides which of the API's objects a run may delete: those that it created, or that controllers made for them, unless
// somebody has adopted them or an object that stays needs them.
import { referencesOf } from '../../../addons/backup/objects/collect.ts';
import { groupKindOf, RELEASE_NAMESPACE } from '../../../addons/backup/objects/kinds.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getManagedFields, type ManagedFieldsEntry } from '../../../kube/machinery/managed-fields/entries.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { dataReferences } from '../../../kube/manifest/references.ts';
import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import type { StatefulSet } from '../../../kube/types/apps.ts';
import { DEFAULT_SERVICE_ACCOUNT, PVCS } from '../../../kube/types/core.ts';
import { RUN_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { LAST_APPLIED_ANNOTATION } from '../../../kube/types/meta.ts';
import { controllerOf, isDeleted, type Stored } from '../../../kube/types/object-meta.ts';
import { getPvcNames } from '../../../kube/types/storage.ts';

export interface RunIdentity {
  readonly id: string;
  /** The UIDs of the objects that it has deleted, whose dependents may still be there. */
  readonly deleted: ReadonlySet<string>;
  /** The claims of which somebody has taken a snapshot, which would go with them. */
  readonly snapshotted?: ReadonlySet<Stored>;
}

/** The run's own field manager, and those of the daemon's parts. */
const OWN_MANAGER = /^lxpod(-(agent|api|controller|policies|redis-operator))?$/;
/** The tools by which people take an object over, as opposed to an operator that manages what it has made. */
const USERS_MANAGER = /^(kubectl|helm)/i;

const markOf = ({ metadata }: Stored): string | undefined => metadata.annotations?.[RUN_ANNOTATION];
const isOwnManager = ({ manager = '' }: ManagedFieldsEntry): boolean => OWN_MANAGER.test(manager);

/** An apply, a Helm release or a new owner adopts an object. A change such as `scale` or `label` doesn't. */
export function isAdopted(object: Stored): boolean {
  const isControlled = controllerOf(object) !== undefined;
  // A controller may copy this annotation from a template.
  if (!isControlled && object.metadata.annotations?.[LAST_APPLIED_ANNOTATION] !== undefined) return true;
  return getManagedFields(object).some((entry) => {
    if (entry.subresource || (isControlled ? !USERS_MANAGER.test(entry.manager ?? '') : isOwnManager(entry)))
      return false;
    const { 'f:annotations': annotations = {}, 'f:ownerReferences': owners } = entry.fieldsV1['f:metadata'] ?? {};
    // Whoever else has written the run's mark has made a copy of one of its objects.
    const keys = [LAST_APPLIED_ANNOTATION, RELEASE_NAMESPACE, RUN_ANNOTATION];
    return entry.operation === 'Apply' || owners !== undefined || keys.some((key) => `f:${key}` in annotations);
  });
}

export class Ownership {
  /** What the run may delete. */
  readonly own = new Set<Stored>();
  /** What it made and must leave, each with an object that needs it, or with nothing if it is adopted or has a snapshot. */
  readonly left = new Map<Stored, Stored | undefined>();
  /** By the owner's UID. */
  readonly #dependents = new Map<string, Stored[]>();

  constructor(objects: readonly Stored[], { id, deleted, snapshotted }: RunIdentity) {
    for (const object of objects) for (const uid of ownersOf(object)) append(this.#dependents, uid, object);
    for (const object of objects) if (markOf(object) === id) this.own.add(object);
    // A loop over a Set also visits what is added meanwhile.
    const lineage = new Set([...deleted, ...[...this.own].map(({ metadata }) => metadata.uid)]);
    for (const uid of lineage) {
      for (const dependent of this.#dependents.get(uid)?.filter((each) => makerOf(each) === uid) ?? []) {
        this.own.add(dependent);
        lineage.add(dependent.metadata.uid);
      }
    }

    const byKey = new Map<string, Stored[]>();
    for (const object of this.own) for (const key of keysOf(object)) append(byKey, key, object);
    for (const object of this.own) if (isAdopted(object) || snapshotted?.has(object)) this.#leave(object, undefined);
    const staying = new Set(objects.filter((each) => !this.own.has(each) && !isDeleted(each) && !isProvided(each)));
    for (const object of staying) {
      const needed = needsOf(object).flatMap((key) => byKey.get(key) ?? []);
      for (const other of [...needed, ...this.dependentsOf(object)].filter((each) => this.own.has(each))) {
        this.#leave(other, object);
        staying.add(other);
      }
    }
  }

  /** The run's objects that none of its others owns. */
  roots(): Stored[] {
    const uids = new Set([...this.own].map(({ metadata }) => metadata.uid));
    return [...this.own].filter((object) => !ownersOf(object).some((uid) => uids.has(uid)));
  }

  dependentsOf({ metadata }: Stored): readonly Stored[] {
    return this.#dependents.get(metadata.uid) ?? [];
  }

  /** Its dependents, theirs, and so on. */
  descendantsOf(object: Stored): Stored[] {
    const found = new Set(this.dependentsOf(object));
    for (const each of found) for (const dependent of this.dependentsOf(each)) found.add(dependent);
    return [...found];
  }

  #leave(object: Stored, needer: Stored | undefined): void {
    this.own.delete(object);
    this.left.set(object, needer);
  }
}

/** A claim that a run's StatefulSet has made bears that set's UID as its mark. */
function ownersOf(object: Stored): string[] {
  const references = object.metadata.ownerReferences?.map(({ uid }) => uid) ?? [];
  return [...new Set([...references, makerOf(object) ?? []].flat())];
}

/** The UID of the object that a controller has made this one for. */
function makerOf(object: Stored): string | undefined {
  const controller = controllerOf(object);
  if (groupKindOf(object) !== PVCS.kind) return controller?.uid;
  // A StatefulSet's retention policy also gives an owner to claims that were there before the set.
  const isRetention = controller?.kind === 'StatefulSet' || (controller?.kind === 'Pod' && !isPodsOwn(object));
  return markOf(object) ?? (isRetention ? undefined : controller?.uid);
}

/** An ephemeral volume's claim and a kept root's begin with their Pod's name, and a StatefulSet's ends with it. */
function isPodsOwn(claim: Stored): boolean {
  return claim.metadata.name.startsWith(controllerOf(claim)?.name ?? '');
}

/** What the daemon puts in a Namespace by itself, and so is no reason to keep it. */
function isProvided(object: Stored): boolean {
  const label = `${groupKindOf(object)}/${object.metadata.name}`;
  if ([`ServiceAccount/${DEFAULT_SERVICE_ACCOUNT}`, 'ConfigMap/kube-root-ca.crt'].includes(label))
    return !isAdopted(object);
  const managers = getManagedFields(object).map(({ manager }) => manager);
  const maker = groupKindOf(object) === 'Endpoints' ? 'lxpod-controller' : 'lxpod-policies';
  return groupKindOf(object) !== PVCS.kind && managers.length > 0 && managers.every((manager) => manager === maker);
}

/** The keys by which `needsOf` names this object. */
function keysOf(object: Stored): string[] {
  const { namespace, name } = object.metadata;
  const key = `${namespace ? `${namespace}/` : ''}${object.kind}/${name}`;
  if (object.kind === 'CustomResourceDefinition') {
    const { names, group } = (object as Stored<CustomResourceDefinition>).spec;
    return [`${names.kind}.${group}`];
  }
  return groupKindOf(object) === PVCS.kind ? [key, key.replace(/-\d+$/, '-*')] : [key];
}

/** Its Namespace, its CRD, and the objects that it or its Pods name. */
function needsOf(object: Stored): string[] {
  const { namespace, name } = object.metadata;
  const template = getPodTemplate(new Field(object));
  const spec = template?.get('spec');
  const claimTemplates = object.kind === 'StatefulSet' ? (object as Stored<StatefulSet>).spec.volumeClaimTemplates : [];
  const inNamespace = [
    ...(claimTemplates ?? []).map(({ metadata }) => `${PVCS.kind}/${metadata?.name}-${name}-*`),
    ...(spec
      ? [
          ...getPvcNames({ metadata: { name }, spec: spec.value }).map((claim) => `${PVCS.kind}/${claim}`),
          ...dataReferences(spec).map((reference) => `${reference.kind}/${reference.name.value}`),
          ...(spec.value.imagePullSecrets ?? []).map((secret) => `Secret/${secret.name}`),
          `ServiceAccount/${spec.value.serviceAccountName ?? DEFAULT_SERVICE_ACCOUNT}`,
        ]
      : []),
  ];
  return [
    `Namespace/${namespace}`,
    groupKindOf(object),
    ...inNamespace.map((key) => `${namespace}/${key}`),
    ...referencesOf(object).flatMap((key) => [key, `${namespace}/${key}`]),
  ];
}

function append(map: Map<string, Stored[]>, key: string, object: Stored): void {
  const list = map.get(key);
  if (list) list.push(object);
  else map.set(key, [object]);
}
