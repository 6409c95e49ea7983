import { checkDefinition } from '../custom/definition.ts';
import type { Field, Format } from '../field.ts';
import { dns1035Label, dnsLabel, dnsSubdomain, pathSegment } from '../formats.ts';
import type { Namespace, PodTemplate } from '../kinds.ts';
import { checkClaim } from './claim.ts';
import { checkConfigMap, checkSecret } from './configuration.ts';
import { checkCronJob, checkJob } from './jobs.ts';
import { checkLimitRange } from './limit-range.ts';
import { finalizerName } from './metadata.ts';
import { checkIngress, checkNetworkPolicy } from './networking.ts';
import * as others from './others.ts';
import { checkPersistentVolume } from './persistent-volume.ts';
import { checkPod, checkPodTemplate } from './pod.ts';
import { checkService } from './service.ts';
import * as workloads from './workloads.ts';

export interface KindRules {
  /** The format of its name. The default is a DNS subdomain. */
  name?: Format;
  /** Whether the server makes up a name if there is none. */
  nameOptional?: boolean;
  /** All of the server's rules, which cover required fields and enumerations too. */
  check?: (object: Field<never>, context: { creating: boolean }) => void;
  /** Some rules, on top of what the schema says. */
  partly?: (object: Field<never>) => void;
}

const anyName: KindRules = { name: pathSegment };

/** By the name of a built-in kind. */
export const RULES: Readonly<Record<string, KindRules>> = {
  Pod: { check: checkPod },
  PodTemplate: { check: (object: Field<PodTemplate>) => object.when('template', checkPodTemplate) },
  ReplicationController: { check: workloads.checkReplicationController },
  ReplicaSet: { check: workloads.checkReplicaSet },
  Deployment: { check: workloads.checkDeployment },
  DaemonSet: { check: workloads.checkDaemonSet },
  StatefulSet: { name: dnsLabel, check: workloads.checkStatefulSet },
  Job: { check: checkJob },
  CronJob: { check: checkCronJob },
  Service: { name: dns1035Label, check: checkService },
  ConfigMap: { check: checkConfigMap },
  Secret: { check: checkSecret },
  PersistentVolume: { check: checkPersistentVolume },
  PersistentVolumeClaim: { check: checkClaim },
  Namespace: {
    name: dnsLabel,
    check: (namespace: Field<Namespace>) => {
      for (const finalizer of namespace.at('spec').at('finalizers').items('')) finalizer.match(finalizerName);
    },
  },
  Ingress: { check: checkIngress },
  NetworkPolicy: { check: checkNetworkPolicy },
  LimitRange: { nameOptional: true, check: checkLimitRange },

  CustomResourceDefinition: { check: checkDefinition },
  HorizontalPodAutoscaler: { partly: others.checkAutoscaler },
  PodDisruptionBudget: { ...anyName, partly: others.checkDisruptionBudget },
  ResourceQuota: { partly: others.checkQuota },
  Role: { ...anyName, partly: others.checkRole },
  ClusterRole: { ...anyName, partly: others.checkRole },
  RoleBinding: { ...anyName, partly: others.checkRoleBinding },
  ClusterRoleBinding: { ...anyName, partly: others.checkRoleBinding },
  APIService: anyName,
  CertificateSigningRequest: anyName,
  CSIDriver: { name: (name) => dnsSubdomain(name.toLowerCase()) },
  Event: anyName,
  IPAddress: anyName,
};
