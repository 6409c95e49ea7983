import type { Field, Format } from '../machinery/field.ts';
import { dns1035Label, dnsLabel, dnsSubdomain, pathSegmentName } from '../machinery/formats.ts';
import type { CustomResourceDefinition } from '../types/apiextensions.ts';
import type { Namespace, PodTemplate } from '../types/core.ts';
import type { KubeObject, ObjectMeta } from '../types/meta.ts';
import { validateSelectorUpdate, validateStatefulSetUpdate } from './built-in/apps.ts';
import { validateCronJob, validateJob, validateJobUpdate } from './built-in/batch.ts';
import { validateConfigMap, validateDataUpdate, validateSecret } from './built-in/config.ts';
import { firstDifference, validateImmutable } from './built-in/immutable.ts';
import { validateLimitRange } from './built-in/limit-range.ts';
import { finalizerName } from './built-in/metadata.ts';
import { validateIngress, validateNetworkPolicy } from './built-in/networking.ts';
import { validatePodUpdate } from './built-in/pod-update.ts';
import { validatePod, validatePodTemplate } from './built-in/pod.ts';
import { validatePersistentVolume, validatePersistentVolumeUpdate } from './built-in/pv.ts';
import { validatePvc, validatePvcUpdate } from './built-in/pvc.ts';
import { validateService, validateServiceUpdate } from './built-in/service.ts';
import { validateCrd } from './custom/crd.ts';
import * as workloads from './built-in/apps.ts';
import * as others from './built-in/partial.ts';

export interface KindValidator {
  /** The format of its name. The default is a DNS subdomain. */
  name?: Format;
  /** Whether the server makes up a name if there is none. */
  nameOptional?: boolean;
  /** All of the server's rules, which cover required fields and enumerations too. */
  validate?: (object: Field<never>, context: { creating: boolean }) => void;
  /** Some rules, on top of what the schema says. */
  validateExtra?: (object: Field<never>) => void;
}

const anyName: KindValidator = { name: pathSegmentName };

/** By the name of a built-in kind. */
export const VALIDATORS: Readonly<Record<string, KindValidator>> = {
  Pod: { validate: validatePod },
  PodTemplate: { validate: (object: Field<PodTemplate>) => object.when('template', validatePodTemplate) },
  ReplicationController: { validate: workloads.validateReplicationController },
  ReplicaSet: { validate: workloads.validateReplicaSet },
  Deployment: { validate: workloads.validateDeployment },
  DaemonSet: { validate: workloads.validateDaemonSet },
  StatefulSet: { name: dnsLabel, validate: workloads.validateStatefulSet },
  Job: { validate: validateJob },
  CronJob: { validate: validateCronJob },
  Service: { name: dns1035Label, validate: validateService },
  ConfigMap: { validate: validateConfigMap },
  Secret: { validate: validateSecret },
  PersistentVolume: { validate: validatePersistentVolume },
  PersistentVolumeClaim: { validate: validatePvc },
  Namespace: {
    name: dnsLabel,
    validate: (namespace: Field<Namespace>) => {
      for (const finalizer of namespace.at('spec').at('finalizers').items('')) finalizer.match(finalizerName);
    },
  },
  Ingress: { validate: validateIngress },
  NetworkPolicy: { validate: validateNetworkPolicy },
  LimitRange: { nameOptional: true, validate: validateLimitRange },

  CustomResourceDefinition: { validate: validateCrd },
  HorizontalPodAutoscaler: { validateExtra: others.validateAutoscaler },
  PodDisruptionBudget: { ...anyName, validateExtra: others.validateDisruptionBudget },
  ResourceQuota: { validateExtra: others.validateQuota },
  Role: { ...anyName, validateExtra: others.validateRole },
  ClusterRole: { ...anyName, validateExtra: others.validateRole },
  RoleBinding: { ...anyName, validateExtra: others.validateRoleBinding },
  ClusterRoleBinding: { ...anyName, validateExtra: others.validateRoleBinding },
  APIService: anyName,
  CertificateSigningRequest: anyName,
  CSIDriver: { name: (name) => dnsSubdomain(name.toLowerCase()) },
  Event: anyName,
  IPAddress: anyName,
};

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
