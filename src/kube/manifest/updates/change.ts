import type { Field } from '../field.ts';
import type { CustomResourceDefinition, KubeObject, ObjectMeta } from '../kinds.ts';
import { checkPodChange } from './pod.ts';
import { checkServiceChange } from './service.ts';
import { checkClaimChange, checkDataChange, checkVolumeChange } from './storage.ts';
import { checkUnchanged, firstDifference } from './unchanged.ts';
import { checkJobChange, checkSelectorChange, checkStatefulSetChange } from './workloads.ts';

type ChangeRule = (object: Field<never>, old: never, subresource: string | undefined) => void;

function checkBindingChange(binding: Field<{ roleRef: unknown }>, old: { roleRef: unknown }): void {
  if (firstDifference(binding.value.roleRef, old.roleRef)) binding.at('roleRef').invalid('cannot change roleRef');
}

const CHANGE_RULES: Readonly<Record<string, ChangeRule>> = {
  Pod: checkPodChange,
  ConfigMap: checkDataChange,
  Secret: checkDataChange,
  Service: checkServiceChange,
  PersistentVolume: checkVolumeChange,
  PersistentVolumeClaim: checkClaimChange,
  Deployment: checkSelectorChange,
  ReplicaSet: checkSelectorChange,
  DaemonSet: checkSelectorChange,
  StatefulSet: checkStatefulSetChange,
  Job: checkJobChange,
  RoleBinding: checkBindingChange,
  ClusterRoleBinding: checkBindingChange,
  CustomResourceDefinition: (crd: Field<CustomResourceDefinition>, { spec }: CustomResourceDefinition) => {
    checkUnchanged(crd.at('spec').at('scope'), spec.scope);
    checkUnchanged(crd.at('spec').at('names').at('kind'), spec.names.kind);
  },
};

/** What may not change between two versions of an object. `kind` is given only for a built-in one. */
export function checkChange(
  object: Field<KubeObject>,
  old: KubeObject,
  { kind, subresource }: { kind: string | undefined; subresource: string | undefined },
): void {
  checkMetadataChange(object.at('metadata'), old.metadata ?? {});
  if (kind && subresource !== 'status') CHANGE_RULES[kind]?.(object as Field<never>, old as never, subresource);
}

function checkMetadataChange(metadata: Field<ObjectMeta | undefined>, old: ObjectMeta): void {
  // The server fills these in when an update leaves them out.
  for (const key of ['name', 'namespace', 'uid', 'deletionGracePeriodSeconds'] as const) {
    metadata.when(key, (field) => checkUnchanged(field, old[key]));
  }
  if (!old.deletionTimestamp) metadata.get('deletionTimestamp')?.invalid('field is immutable');
  else if (metadata.value?.finalizers?.some((name) => !old.finalizers?.includes(name))) {
    metadata.at('finalizers').forbidden('no new finalizers can be added if the object is being deleted');
  }
}
