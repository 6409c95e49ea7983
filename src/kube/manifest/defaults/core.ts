import type { V1MutatingWebhook } from '@kubernetes/client-node';
import { setOwn } from '../json.ts';
import type * as kinds from '../kinds.ts';
import { constants, type Defaulter } from './defaulter.ts';

/** Whether a Service can be reached from outside the cluster. */
export function isExternallyAccessible({ type, externalIPs }: kinds.ServiceSpec): boolean {
  return type === 'LoadBalancer' || type === 'NodePort' || (type === 'ClusterIP' && externalIPs !== undefined);
}

function defaultServiceSpec(spec: kinds.ServiceSpec): void {
  spec.type ??= 'ClusterIP';
  spec.sessionAffinity ??= 'None';
  if (spec.sessionAffinity === 'None') delete spec.sessionAffinityConfig;
  if (spec.sessionAffinity === 'ClientIP')
    ((spec.sessionAffinityConfig ??= {}).clientIP ??= {}).timeoutSeconds ??= 10800;
  for (const port of spec.ports ?? []) port.targetPort ||= port.port;
  if (isExternallyAccessible(spec)) spec.externalTrafficPolicy ??= 'Cluster';
  if (['ClusterIP', 'NodePort', 'LoadBalancer'].includes(spec.type)) spec.internalTrafficPolicy ??= 'Cluster';
  if (spec.type === 'LoadBalancer') spec.allocateLoadBalancerNodePorts ??= true;
  if (spec.clusterIP) spec.clusterIPs ??= [spec.clusterIP];
}

function defaultLimitRangeItem(item: kinds.Part<kinds.LimitRange['spec'], 'limits'>): void {
  if (item.type !== 'Container') return;
  if (item.max) item.default = { ...item.max, ...item.default };
  if (item.min ?? item.default) item.defaultRequest = { ...item.min, ...item.default, ...item.defaultRequest };
}

type Webhook = kinds.Wire<V1MutatingWebhook>;

function defaultWebhook(hook: Webhook): void {
  hook.failurePolicy ??= 'Fail';
  hook.matchPolicy ??= 'Equivalent';
  hook.namespaceSelector ??= {};
  hook.objectSelector ??= {};
  hook.timeoutSeconds ??= 10;
}

const RBAC = 'rbac.authorization.k8s.io';

export const CORE_DEFAULTERS: Record<string, Defaulter> = {
  'core.ServiceSpec': defaultServiceSpec,
  'core.Secret': (secret: kinds.Secret) => {
    secret.type ??= 'Opaque';
    for (const [key, text] of Object.entries(secret.stringData ?? {})) {
      setOwn((secret.data ??= {}), key, Buffer.from(text).toString('base64'));
    }
    delete secret.stringData;
  },
  'core.Namespace': ({ metadata, status = {} }: kinds.Namespace) => {
    if (metadata?.name) (metadata.labels ??= {})['kubernetes.io/metadata.name'] = metadata.name;
    status.phase ??= 'Active';
  },
  'core.LimitRangeItem': defaultLimitRangeItem,
  'core.PersistentVolumeSpec': constants({ persistentVolumeReclaimPolicy: 'Retain', volumeMode: 'Filesystem' }),
  'core.PersistentVolumeStatus': constants({ phase: 'Pending' }),
  'core.PersistentVolumeClaimStatus': constants({ phase: 'Pending' }),
  'core.PersistentVolumeClaimSpec': constants({ volumeMode: 'Filesystem' }),
  'core.EndpointPort': constants({ protocol: 'TCP' }),
  'networking.NetworkPolicyPort': constants({ protocol: 'TCP' }),
  'networking.NetworkPolicySpec': (spec: kinds.Part<kinds.NetworkPolicy, 'spec'>) => {
    spec.policyTypes ??= spec.egress ? ['Ingress', 'Egress'] : ['Ingress'];
  },
  'networking.IngressClassParametersReference': constants({ scope: 'Cluster' }),
  'rbac.RoleRef': (role: { apiGroup: string }) => void (role.apiGroup ||= RBAC),
  'rbac.Subject': (subject: { kind: string; apiGroup?: string }) => {
    if (subject.kind === 'User' || subject.kind === 'Group') subject.apiGroup ||= RBAC;
  },
  'admissionregistration.ValidatingWebhook': defaultWebhook,
  'admissionregistration.MutatingWebhook': (hook: Webhook) => {
    defaultWebhook(hook);
    hook.reinvocationPolicy ??= 'Never';
  },
  'admissionregistration.RuleWithOperations': constants({ scope: '*' }),
  'admissionregistration.ServiceReference': constants({ port: 443 }),
  'scheduling.PriorityClass': constants({ preemptionPolicy: 'PreemptLowerPriority' }),
  'storage.StorageClass': constants({ reclaimPolicy: 'Delete', volumeBindingMode: 'Immediate' }),
  'apiextensions.CustomResourceDefinitionSpec': (spec: kinds.CustomResourceDefinition['spec']) => {
    const { names } = spec;
    if (names.kind) names.singular ||= names.kind.toLowerCase();
    if (names.kind) names.listKind ||= `${names.kind}List`;
    spec.conversion ??= { strategy: 'None' };
  },
};
