// The table that connects each built-in kind to its rules. A kind without `validate` is checked against its schema.
import type { Field, Format } from '../machinery/field.ts';
import { dns1035Label, dnsLabel, dnsSubdomain, pathSegmentName } from '../machinery/formats.ts';
import type { Namespace, PodTemplate } from '../types/core.ts';
import type { KubeObject } from '../types/meta.ts';
import { validateStatusAnnotations } from './annotations.ts';
import { validateAutoscaler } from './built-in/autoscaling.ts';
import { validateApiService, validateApiServiceUpdate } from './built-in/api-service.ts';
import { validateCronJob, validateJob, validateJobUpdate } from './built-in/batch.ts';
import { validateCsr, validateCsrUpdate } from './built-in/certificates.ts';
import { validateConfigMap, validateDataUpdate, validateSecret } from './built-in/config.ts';
import { validateLimitRange } from './built-in/limit-range.ts';
import { finalizerName, validateMetadataUpdate } from './built-in/metadata.ts';
import { validateIngress, validateNetworkPolicy } from './built-in/networking.ts';
import { validatePodUpdate } from './built-in/pod-update.ts';
import { validatePod, validatePodTemplate } from './built-in/pod.ts';
import { validatePv, validatePvUpdate } from './built-in/pv.ts';
import { validatePvc, validatePvcUpdate } from './built-in/pvc.ts';
import { validateQuota, validateQuotaUpdate } from './built-in/resource-quota.ts';
import { validateService, validateServiceUpdate } from './built-in/service.ts';
import { validateWebhookConfiguration } from './built-in/webhooks.ts';
import { validateCrd, validateCrdUpdate } from './custom/crd.ts';
import * as apps from './built-in/apps.ts';
import * as classes from './built-in/classes.ts';
import * as partial from './built-in/partial.ts';

interface KindValidator {
  /** The format of the object's name. The default is a DNS subdomain. */
  name?: Format;
  /** Whether the API server generates a name if there is none. */
  nameOptional?: boolean;
  /** All of the API server's rules for the kind, including those for required fields and enumerations. */
  validate?: (object: Field<never>, context: { creating: boolean; old: never }) => void;
  /** Rules that run in addition to the schema check, for a kind without `validate`. */
  validateExtra?: (object: Field<never>) => void;
  /** The rules about what an update may change. They run in addition to the others. */
  validateUpdate?: (object: Field<never>, old: never, subresource: string | undefined) => void;
}

const anyName: KindValidator = { name: pathSegmentName };
const roleBinding = {
  ...anyName,
  validateExtra: partial.validateRoleBinding,
  validateUpdate: partial.validateRoleBindingUpdate,
};

export const VALIDATORS: Readonly<Record<string, KindValidator>> = {
  Pod: { validate: validatePod, validateUpdate: validatePodUpdate },
  PodTemplate: { validate: (object: Field<PodTemplate>) => object.when('template', validatePodTemplate) },
  ReplicationController: { validate: apps.validateReplicationController },
  ReplicaSet: { validate: apps.validateReplicaSet, validateUpdate: apps.validateSelectorUpdate },
  Deployment: { validate: apps.validateDeployment, validateUpdate: apps.validateSelectorUpdate },
  DaemonSet: { validate: apps.validateDaemonSet, validateUpdate: apps.validateSelectorUpdate },
  StatefulSet: { name: dnsLabel, validate: apps.validateStatefulSet, validateUpdate: apps.validateStatefulSetUpdate },
  Job: { validate: validateJob, validateUpdate: validateJobUpdate },
  CronJob: { validate: validateCronJob },
  Service: { name: dns1035Label, validate: validateService, validateUpdate: validateServiceUpdate },
  ConfigMap: { validate: validateConfigMap, validateUpdate: validateDataUpdate },
  Secret: { validate: validateSecret, validateUpdate: validateDataUpdate },
  PersistentVolume: { validate: validatePv, validateUpdate: validatePvUpdate },
  PersistentVolumeClaim: { validate: validatePvc, validateUpdate: validatePvcUpdate },
  Namespace: {
    name: dnsLabel,
    validate: (namespace: Field<Namespace>) => {
      for (const finalizer of namespace.at('spec').at('finalizers').items('')) finalizer.match(finalizerName);
    },
  },
  MutatingWebhookConfiguration: { validate: validateWebhookConfiguration },
  ValidatingWebhookConfiguration: { validate: validateWebhookConfiguration },
  Ingress: { validate: validateIngress },
  NetworkPolicy: { validate: validateNetworkPolicy },
  PriorityClass: { validate: classes.validatePriorityClass, validateUpdate: classes.validatePriorityClassUpdate },
  RuntimeClass: { validate: classes.validateRuntimeClass, validateUpdate: classes.validateRuntimeClassUpdate },
  HorizontalPodAutoscaler: { validate: validateAutoscaler },
  LimitRange: { nameOptional: true, validate: validateLimitRange },
  ResourceQuota: { validate: validateQuota, validateUpdate: validateQuotaUpdate },

  CustomResourceDefinition: { validate: validateCrd, validateUpdate: validateCrdUpdate },
  PodDisruptionBudget: { ...anyName, validateExtra: partial.validateDisruptionBudget },
  Role: { ...anyName, validateExtra: partial.validateRole },
  ClusterRole: { ...anyName, validateExtra: partial.validateRole },
  RoleBinding: roleBinding,
  ClusterRoleBinding: roleBinding,
  APIService: { ...anyName, validate: validateApiService, validateUpdate: validateApiServiceUpdate },
  CertificateSigningRequest: { ...anyName, validate: validateCsr, validateUpdate: validateCsrUpdate },
  CSIDriver: { name: (name) => dnsSubdomain(name.toLowerCase()) },
  Event: anyName,
  IPAddress: anyName,
};

/** Reports the changes that an update may not make. Pass `kind` only for a built-in kind. */
export function validateImmutableFields(
  object: Field<KubeObject>,
  old: KubeObject,
  { kind, subresource }: { kind: string | undefined; subresource: string | undefined },
): void {
  validateMetadataUpdate(object.at('metadata'), old.metadata ?? {});
  if (subresource === 'status') validateStatusAnnotations(object, old);
  // A write to `status` leaves the spec alone. But a Pod has immutable metadata, and a CSR has immutable conditions.
  if (kind && (subresource !== 'status' || kind === 'Pod' || kind === 'CertificateSigningRequest'))
    VALIDATORS[kind]?.validateUpdate?.(object as Field<never>, old as never, subresource);
}
