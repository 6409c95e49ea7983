import type { Field } from '../field.ts';
import type { CustomResourceDefinition, KubeObject, ObjectMeta } from '../kinds.ts';
import { validatePodUpdate } from './pod.ts';
import { validateServiceUpdate } from './service.ts';
import { validatePvcUpdate, validateDataUpdate, validatePersistentVolumeUpdate } from './storage.ts';
import { validateImmutable, firstDifference } from './unchanged.ts';
import { validateJobUpdate, validateSelectorUpdate, validateStatefulSetUpdate } from './workloads.ts';

type ChangeRule = (object: Field<never>, old: never, subresource: string | undefined) => void;

function validateRoleBindingUpdate(binding: Field<{ roleRef: unknown }>, old: { roleRef: unknown }): void {
  if (firstDifference(binding.value.roleRef, old.roleRef)) binding.at('roleRef').invalid('cannot change roleRef');
}

const CHANGE_RULES: Readonly<Record<string, ChangeRule>> = {
  Pod: validatePodUpdate,
  ConfigMap: validateDataUpdate,
  Secret: validateDataUpdate,
  Service: validateServiceUpdate,
  PersistentVolume: validatePersistentVolumeUpdate,
  PersistentVolumeClaim: validatePvcUpdate,
  Deployment: validateSelectorUpdate,
  ReplicaSet: validateSelectorUpdate,
  DaemonSet: validateSelectorUpdate,
  StatefulSet: validateStatefulSetUpdate,
  Job: validateJobUpdate,
  RoleBinding: validateRoleBindingUpdate,
  ClusterRoleBinding: validateRoleBindingUpdate,
  CustomResourceDefinition: (crd: Field<CustomResourceDefinition>, { spec }: CustomResourceDefinition) => {
    validateImmutable(crd.at('spec').at('scope'), spec.scope);
    validateImmutable(crd.at('spec').at('names').at('kind'), spec.names.kind);
  },
};

/** What may not change between two versions of an object. `kind` is given only for a built-in one. */
export function validateImmutableFields(
  object: Field<KubeObject>,
  old: KubeObject,
  { kind, subresource }: { kind: string | undefined; subresource: string | undefined },
): void {
  validateMetadataUpdate(object.at('metadata'), old.metadata ?? {});
  if (kind && subresource !== 'status') CHANGE_RULES[kind]?.(object as Field<never>, old as never, subresource);
}

function validateMetadataUpdate(metadata: Field<ObjectMeta | undefined>, old: ObjectMeta): void {
  // The server fills these in when an update leaves them out.
  for (const key of ['name', 'namespace', 'uid', 'deletionGracePeriodSeconds'] as const) {
    metadata.when(key, (field) => validateImmutable(field, old[key]));
  }
  if (!old.deletionTimestamp) metadata.get('deletionTimestamp')?.invalid('field is immutable');
  else if (metadata.value?.finalizers?.some((name) => !old.finalizers?.includes(name))) {
    metadata.at('finalizers').forbidden('no new finalizers can be added if the object is being deleted');
  }
}
