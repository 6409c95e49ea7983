import { validateCrd } from '../custom/definition.ts';
import type { Field, Format } from '../field.ts';
import { dns1035Label, dnsLabel, dnsSubdomain, pathSegmentName } from '../formats.ts';
import type { Namespace, PodTemplate } from '../kinds.ts';
import { validatePvc } from './claim.ts';
import { validateConfigMap, validateSecret } from './configuration.ts';
import { validateCronJob, validateJob } from './jobs.ts';
import { validateLimitRange } from './limit-range.ts';
import { finalizerName } from './metadata.ts';
import { validateIngress, validateNetworkPolicy } from './networking.ts';
import * as others from './others.ts';
import { validatePersistentVolume } from './persistent-volume.ts';
import { validatePod, validatePodTemplate } from './pod.ts';
import { validateService } from './service.ts';
import * as workloads from './workloads.ts';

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
