// Decides which objects a run may delete: those that it created, or that controllers created for them, unless another
// client has adopted them or an object that stays needs them.
import { referencesOf } from '../../../addons/backup/objects/collect.ts';
import { groupKindOf, RELEASE_NAMESPACE } from '../../../addons/backup/objects/kinds.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getManagedFields, type ManagedFieldsEntry } from '../../../kube/machinery/managed-fields/entries.ts';
import { DIRECTIONS, isolates } from '../../../kube/machinery/network-policy.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { dataReferences } from '../../../kube/manifest/references.ts';
import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import type { StatefulSet } from '../../../kube/types/apps.ts';
import { DEFAULT_SERVICE_ACCOUNT, PVCS } from '../../../kube/types/core.ts';
import { RUN_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { controllerOf, isDeleted, LAST_APPLIED_ANNOTATION, type Stored } from '../../../kube/types/meta.ts';
import { isNetworkPolicy } from '../../../kube/types/networking.ts';
import { getPvcNames } from '../../../kube/types/storage.ts';

interface RunIdentity {
  readonly id: string;
  /** The UIDs of the objects that the run has deleted, whose dependents may still exist. */
  readonly deleted: ReadonlySet<string>;
  /** The PVCs that have a snapshot, which would be deleted with them. */
  readonly snapshotted?: ReadonlySet<Stored>;
}

/** The field managers of the run itself and of the daemon's components. */
const OWN_MANAGER = /^lxpod(-(agent|api|controller|policies|redis-operator))?$/;
/** The tools with which users take an object over, as opposed to an operator that manages what it has created. */
const USER_TOOL_MANAGER = /^(kubectl|helm)/i;

const runIdOf = ({ metadata }: Stored): string | undefined => metadata.annotations?.[RUN_ANNOTATION];
const isOwnManager = ({ manager = '' }: ManagedFieldsEntry): boolean => OWN_MANAGER.test(manager);

/** An apply, a Helm release or a new owner adopts an object. A change such as `scale` or `label` doesn't. */
export function isAdopted(object: Stored): boolean {
  const isControlled = controllerOf(object) !== undefined;
  // A controller may copy this annotation from a template.
  if (!isControlled && object.metadata.annotations?.[LAST_APPLIED_ANNOTATION] !== undefined) return true;
  return getManagedFields(object).some((entry) => {
    if (entry.subresource || (isControlled ? !USER_TOOL_MANAGER.test(entry.manager ?? '') : isOwnManager(entry)))
      return false;
    const { 'f:annotations': annotations = {}, 'f:ownerReferences': owners } = entry.fieldsV1['f:metadata'] ?? {};
    // Another manager that has written the run's annotation has made a copy of one of the run's objects.
    const keys = [LAST_APPLIED_ANNOTATION, RELEASE_NAMESPACE, RUN_ANNOTATION];
    return entry.operation === 'Apply' || owners !== undefined || keys.some((key) => `f:${key}` in annotations);
  });
}

/** Splits the objects that a run has created into those that it may delete, and those that it must keep. */
export class Ownership {
  /** The objects that the run may delete. */
  readonly own = new Set<Stored>();
  /** The objects to keep, each with an object that needs it, or `undefined` if it is adopted or has a snapshot. */
  readonly kept = new Map<Stored, Stored | undefined>();
  /** By the owner's UID. */
  readonly #dependents = new Map<string, Stored[]>();

  constructor(objects: readonly Stored[], { id, deleted, snapshotted }: RunIdentity) {
    for (const object of objects) for (const uid of ownersOf(object)) append(this.#dependents, uid, object);
    for (const object of objects) if (runIdOf(object) === id) this.own.add(object);
    // Iterating over a Set also visits the members that are added meanwhile, so this finds all descendants.
    const lineage = new Set([...deleted, ...[...this.own].map(({ metadata }) => metadata.uid)]);
    for (const uid of lineage) {
      for (const dependent of this.#dependents.get(uid)?.filter((each) => creatorOf(each) === uid) ?? []) {
        this.own.add(dependent);
        lineage.add(dependent.metadata.uid);
      }
    }

    const byKey = new Map<string, Stored[]>();
    for (const object of this.own) for (const key of keysOf(object)) append(byKey, key, object);
    for (const object of this.own) if (isAdopted(object) || snapshotted?.has(object)) this.#keep(object, undefined);
    const staying = new Set(objects.filter((each) => !this.own.has(each) && !isDeleted(each) && !isAutoCreated(each)));
    const policies = [...this.own].filter(isNetworkPolicy);
    for (const object of staying) {
      const needed = dependenciesOf(object).flatMap((key) => byKey.get(key) ?? []);
      // Only the run's own Pods keep a policy. Other Pods ran without it before.
      if (this.kept.has(object)) needed.push(...policies.filter((policy) => guards(policy, object)));
      for (const other of [...needed, ...this.dependentsOf(object)].filter((each) => this.own.has(each))) {
        this.#keep(other, object);
        staying.add(other);
      }
    }
  }

  /** The objects that the run may delete, and that no other such object owns. */
  roots(): Stored[] {
    const uids = new Set([...this.own].map(({ metadata }) => metadata.uid));
    return [...this.own].filter((object) => !ownersOf(object).some((uid) => uids.has(uid)));
  }

  dependentsOf({ metadata }: Stored): readonly Stored[] {
    return this.#dependents.get(metadata.uid) ?? [];
  }

  /** The object's dependents, at any depth. */
  descendantsOf(object: Stored): Stored[] {
    const found = new Set(this.dependentsOf(object));
    for (const each of found) for (const dependent of this.dependentsOf(each)) found.add(dependent);
    return [...found];
  }

  #keep(object: Stored, neededBy: Stored | undefined): void {
    this.own.delete(object);
    this.kept.set(object, neededBy);
  }
}

/** The UIDs of the object's owners, and of the object that it was created for. */
function ownersOf(object: Stored): string[] {
  const references = object.metadata.ownerReferences?.map(({ uid }) => uid) ?? [];
  return [...new Set([...references, creatorOf(object) ?? []].flat())];
}

/**
 * The UID of the object that a controller created this one for. A PVC that a run's StatefulSet has created holds that
 * UID in its run annotation.
 */
function creatorOf(object: Stored): string | undefined {
  const controller = controllerOf(object);
  if (groupKindOf(object) !== PVCS.kind) return controller?.uid;
  // A StatefulSet's retention policy also gives an owner to PVCs that existed before the StatefulSet did.
  const isRetention = controller?.kind === 'StatefulSet' || (controller?.kind === 'Pod' && !isCreatedForPod(object));
  return runIdOf(object) ?? (isRetention ? undefined : controller?.uid);
}

/** An ephemeral volume's or a kept root's PVC begins with its Pod's name. A StatefulSet's PVC ends with it. */
function isCreatedForPod(pvc: Stored): boolean {
  return pvc.metadata.name.startsWith(controllerOf(pvc)?.name ?? '');
}

/** Whether the daemon creates this object by itself. Such an object is no reason to keep its Namespace. */
function isAutoCreated(object: Stored): boolean {
  const label = `${groupKindOf(object)}/${object.metadata.name}`;
  if ([`ServiceAccount/${DEFAULT_SERVICE_ACCOUNT}`, 'ConfigMap/kube-root-ca.crt'].includes(label))
    return !isAdopted(object);
  const managers = getManagedFields(object).map(({ manager }) => manager);
  const creator = groupKindOf(object) === 'Endpoints' ? 'lxpod-controller' : 'lxpod-policies';
  return groupKindOf(object) !== PVCS.kind && managers.length > 0 && managers.every((manager) => manager === creator);
}

/** The keys by which `dependenciesOf` names this object. */
function keysOf(object: Stored): string[] {
  const { namespace, name } = object.metadata;
  const key = `${namespace ? `${namespace}/` : ''}${object.kind}/${name}`;
  if (object.kind === 'CustomResourceDefinition') {
    const { names, group } = (object as Stored<CustomResourceDefinition>).spec;
    return [`${names.kind}.${group}`];
  }
  return groupKindOf(object) === PVCS.kind ? [key, key.replace(/-\d+$/, '-*')] : [key];
}

/** The keys of what this object needs: its Namespace, its CRD, and the objects that it or its Pods refer to. */
function dependenciesOf(object: Stored): string[] {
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

/** Whether the policy selects this Pod, or the Pods of this workload. */
function guards(policy: Stored, object: Stored): boolean {
  const template = getPodTemplate(new Field(object))?.value;
  const pod = { namespace: object.metadata.namespace ?? '', labels: template?.metadata?.labels };
  return template !== undefined && DIRECTIONS.some((direction) => isolates(policy, pod, direction));
}

function append(map: Map<string, Stored[]>, key: string, object: Stored): void {
  const list = map.get(key);
  if (list) list.push(object);
  else map.set(key, [object]);
}
