// The defaults of built-in kinds. Upstream, they are the `SetDefaults_*` functions in pkg/apis/*/v1/defaults.go.
import { isDeepStrictEqual } from 'node:util';
import type { V1MutatingWebhook } from '@kubernetes/client-node';
import { setOwn } from '../../../base/json.ts';
import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import type { DaemonSet, Deployment, StatefulSet } from '../../types/apps.ts';
import { RBAC_GROUP } from '../../types/auth.ts';
import { type Autoscaler, cpuMetric, type ScalingBehavior } from '../../types/autoscaling.ts';
import type { CronJob, Job } from '../../types/batch.ts';
import type {
  Container,
  LimitRange,
  Namespace,
  Pod,
  PodSpec,
  ReplicationController,
  Secret,
  ServiceSpec,
  Volume,
} from '../../types/core.ts';
import type { Part, Wire } from '../../types/meta.ts';
import type { NetworkPolicy } from '../../types/networking.ts';
import { isPodLevelResource, sumContainerResources } from '../pod.ts';

/** Sets the defaults of a decoded struct in place. Its children already have theirs. */
export type Defaulter = (value: never) => void;

/** Returns a defaulter for fixed values. They must be scalars, because an object would be shared between structs. */
function constants(defaults: Record<string, string | number | boolean>): Defaulter {
  const entries = Object.entries(defaults);
  return (value: Record<string, unknown>) => {
    for (const [key, constant] of entries) value[key] ??= constant;
  };
}

const PATH_PART = '[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*';
const HOST = '(?:[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?|\\[[a-fA-F0-9:]+\\])(?::\\d+)?';
/** Matches a valid image reference whose tag is `latest`, or that has neither tag nor digest. */
const LATEST_IMAGE = new RegExp(`^(?:${HOST}/)?${PATH_PART}(?:/${PATH_PART})*(?::latest(?:@\\w+:[a-f0-9]{64,})?)?$`);

function defaultPullPolicy(image = ''): string {
  return image.length < 400 && LATEST_IMAGE.test(image) ? 'Always' : 'IfNotPresent';
}

const defaultContainer: Defaulter = (value: Container) => {
  value.imagePullPolicy ??= defaultPullPolicy(value.image);
  value.terminationMessagePath ??= '/dev/termination-log';
  value.terminationMessagePolicy ??= 'File';
};

/** Unlike the defaults of `PodSpec`, these apply only to Pods and not to templates. */
function defaultPod({ spec }: Pod): void {
  if (!spec) return;
  for (const { resources, ports = [] } of [...spec.containers, ...(spec.initContainers ?? [])]) {
    if (resources?.limits) resources.requests = { ...resources.limits, ...resources.requests };
    if (spec.hostNetwork) for (const port of ports) if (port.containerPort) port.hostPort ??= port.containerPort;
  }
  if (spec.resources) defaultPodLevelResources(spec, spec.resources);
  spec.enableServiceLinks ??= true;
  if ((spec.terminationGracePeriodSeconds ?? 0) < 0) spec.terminationGracePeriodSeconds = 1;
}

function defaultPodLevelResources(spec: PodSpec, resources: NonNullable<PodSpec['resources']>): void {
  if (!resources.limits && !resources.requests) return;
  // Huge pages can't be overcommitted, so the Pod's limit defaults to the sum of its containers' limits.
  for (const [name, amount] of Object.entries(sumContainerResources(spec, 'limits'))) {
    if (name.startsWith('hugepages-') && !resources.requests?.[name]) (resources.limits ??= {})[name] ??= amount;
  }
  if (!resources.limits) return;
  const requests = Object.entries(sumContainerResources(spec, 'requests'));
  const totals = requests.filter(([name]) => !name.startsWith('hugepages-'));
  for (const [name, amount] of [...totals, ...Object.entries(resources.limits)]) {
    if (isPodLevelResource(name)) (resources.requests ??= {})[name] ??= amount;
  }
}

const defaultFileMode = constants({ defaultMode: 0o644 });

function defaultJob({ metadata = {}, spec }: Job): void {
  if (spec.parallelism === undefined) spec.completions ??= 1;
  spec.parallelism ??= 1;
  spec.backoffLimit ??= spec.backoffLimitPerIndex === undefined ? 6 : 2 ** 31 - 1;
  spec.completionMode ??= 'NonIndexed';
  spec.suspend ??= false;
  spec.manualSelector ??= false;
  spec.podReplacementPolicy ??= spec.podFailurePolicy ? 'Failed' : 'TerminatingOrFailed';
  for (const { onPodConditions = [] } of spec.podFailurePolicy?.rules ?? []) {
    for (const pattern of onPodConditions) pattern.status ||= 'True';
  }
  const labels = spec.template.metadata?.labels;
  if (labels) metadata.labels ??= { ...labels };
}

/** Adds the selector and labels that the API server generates for a new Job from its name and UID. */
export function withJobSelector(original: Job): Job {
  const { metadata: { name = '', uid = '' } = {}, spec } = original;
  if (spec.manualSelector) return original;
  const owner = { 'batch.kubernetes.io/controller-uid': uid };
  const generated = { ...owner, 'controller-uid': uid, 'batch.kubernetes.io/job-name': name, 'job-name': name };
  const metadata = { ...spec.template.metadata, labels: { ...generated, ...spec.template.metadata?.labels } };
  const selector = { ...spec.selector, matchLabels: { ...owner, ...spec.selector?.matchLabels } };
  // A Job without labels of its own gets its template's labels.
  const labels = original.metadata?.labels;
  const inherits = !labels || isDeepStrictEqual(labels, spec.template.metadata?.labels);
  return {
    ...original,
    metadata: { ...original.metadata, labels: inherits ? { ...metadata.labels } : labels },
    spec: { ...spec, selector, template: { ...spec.template, metadata } },
  };
}

/** Whether a Service can be reached from outside the cluster. */
export function isExternallyAccessible({ type, externalIPs }: ServiceSpec): boolean {
  return type === 'LoadBalancer' || type === 'NodePort' || (type === 'ClusterIP' && externalIPs !== undefined);
}

function defaultServiceSpec(spec: ServiceSpec): void {
  spec.type ??= 'ClusterIP';
  spec.sessionAffinity ??= 'None';
  if (spec.sessionAffinity === 'None') delete spec.sessionAffinityConfig;
  if (spec.sessionAffinity === 'ClientIP')
    ((spec.sessionAffinityConfig ??= {}).clientIP ??= {}).timeoutSeconds ??= 10800;
  for (const port of spec.ports ?? []) port.targetPort ||= port.port;
  if (isExternallyAccessible(spec)) spec.externalTrafficPolicy ??= 'Cluster';
  if (['ClusterIP', 'NodePort', 'LoadBalancer'].includes(spec.type)) spec.internalTrafficPolicy ??= 'Cluster';
  if (spec.type === 'LoadBalancer') spec.allocateLoadBalancerNodePorts ??= true;
}

function defaultScalingBehavior(behavior: ScalingBehavior): void {
  const [pods, percent] = [
    { type: 'Pods', value: 4, periodSeconds: 15 },
    { type: 'Percent', value: 100, periodSeconds: 15 },
  ];
  behavior.scaleUp = {
    stabilizationWindowSeconds: 0,
    selectPolicy: 'Max',
    policies: [pods, percent],
    ...behavior.scaleUp,
  };
  behavior.scaleDown = { selectPolicy: 'Max', policies: [{ ...percent }], ...behavior.scaleDown };
}

function defaultLimitRangeItem(item: Part<LimitRange['spec'], 'limits'>): void {
  if (item.type !== 'Container') return;
  if (item.max) item.default = { ...item.max, ...item.default };
  if (item.min ?? item.default) item.defaultRequest = { ...item.min, ...item.default, ...item.defaultRequest };
}

type Webhook = Wire<V1MutatingWebhook>;

function defaultWebhook(hook: Webhook): void {
  hook.failurePolicy ??= 'Fail';
  hook.matchPolicy ??= 'Equivalent';
  hook.namespaceSelector ??= {};
  hook.objectSelector ??= {};
  hook.timeoutSeconds ??= 10;
}

/** The defaults that the OpenAPI schema doesn't state, keyed by the type's `shortName`, or for one version by its full name. */
export const DEFAULTERS: Readonly<Record<string, Defaulter>> = {
  'core.Pod': defaultPod,
  'core.PodSpec': (spec: PodSpec) => {
    spec.dnsPolicy ??= 'ClusterFirst';
    spec.restartPolicy ??= 'Always';
    spec.schedulerName ??= 'default-scheduler';
    spec.securityContext ??= {};
    spec.terminationGracePeriodSeconds ??= 30;
    const account = spec.serviceAccountName ?? spec.serviceAccount;
    if (account) spec.serviceAccountName = spec.serviceAccount = account;
  },
  'core.Container': defaultContainer,
  'core.EphemeralContainer': defaultContainer,
  'core.Probe': constants({ timeoutSeconds: 1, periodSeconds: 10, successThreshold: 1, failureThreshold: 3 }),
  'core.HTTPGetAction': constants({ path: '/', scheme: 'HTTP' }),
  'core.GRPCAction': constants({ service: '' }),
  'core.ObjectFieldSelector': constants({ apiVersion: 'v1' }),
  'core.ResourceFieldSelector': (selector: { divisor?: string }) => {
    // Go's clients send "0" for a divisor that is not set.
    if (selector.divisor === '0') delete selector.divisor;
  },
  'core.Volume': (volume: Volume) => {
    if (Object.keys(volume).length === 1) volume.emptyDir = {};
  },
  'core.ImageVolumeSource': (source: { reference?: string; pullPolicy?: string }) => {
    source.pullPolicy ??= defaultPullPolicy(source.reference);
  },
  'core.ConfigMapVolumeSource': defaultFileMode,
  'core.DownwardAPIVolumeSource': defaultFileMode,
  'core.ProjectedVolumeSource': defaultFileMode,
  'core.SecretVolumeSource': defaultFileMode,
  'core.HostPathVolumeSource': constants({ type: '' }),
  'core.AzureDiskVolumeSource': constants({ readOnly: false }),
  'core.ServiceAccountTokenProjection': constants({ expirationSeconds: 3600 }),

  'apps.DeploymentSpec': constants({ replicas: 1, revisionHistoryLimit: 10, progressDeadlineSeconds: 600 }),
  'apps.DeploymentStrategy': (strategy: Part<Deployment['spec'], 'strategy'>) => {
    if ((strategy.type ??= 'RollingUpdate') !== 'RollingUpdate') return;
    strategy.rollingUpdate = { maxUnavailable: '25%', maxSurge: '25%', ...strategy.rollingUpdate };
  },
  'apps.DaemonSetSpec': constants({ revisionHistoryLimit: 10 }),
  'apps.DaemonSetUpdateStrategy': (strategy: Part<DaemonSet['spec'], 'updateStrategy'>) => {
    if ((strategy.type ??= 'RollingUpdate') !== 'RollingUpdate') return;
    strategy.rollingUpdate = { maxUnavailable: 1, maxSurge: 0, ...strategy.rollingUpdate };
  },
  'apps.ReplicaSetSpec': constants({ replicas: 1 }),
  'apps.StatefulSetSpec': (spec: Part<StatefulSet, 'spec'>) => {
    spec.replicas ??= 1;
    spec.revisionHistoryLimit ??= 10;
    spec.serviceName ??= '';
    spec.podManagementPolicy ??= 'OrderedReady';
    const retention = spec.persistentVolumeClaimRetentionPolicy;
    spec.persistentVolumeClaimRetentionPolicy = { whenDeleted: 'Retain', whenScaled: 'Retain', ...retention };
    for (const claim of spec.volumeClaimTemplates ?? []) {
      Object.assign(claim, { apiVersion: 'v1', kind: 'PersistentVolumeClaim' });
    }
  },
  'apps.StatefulSetUpdateStrategy': (strategy: Part<StatefulSet['spec'], 'updateStrategy'>) => {
    if (strategy.type === undefined) strategy.rollingUpdate ??= {};
    strategy.type ??= 'RollingUpdate';
    if (strategy.type === 'RollingUpdate' && strategy.rollingUpdate) strategy.rollingUpdate.partition ??= 0;
  },
  'apps.StatefulSetOrdinals': constants({ start: 0 }),
  'core.ReplicationController': ({ metadata = {}, spec }: ReplicationController) => {
    const labels = spec.template?.metadata?.labels;
    if (!labels) return;
    spec.selector ??= { ...labels };
    metadata.labels ??= { ...labels };
  },
  'batch.Job': defaultJob,
  'batch.CronJobSpec': (spec: Part<CronJob, 'spec'>) => {
    spec.concurrencyPolicy ??= 'Allow';
    spec.suspend ??= false;
    spec.successfulJobsHistoryLimit ??= 3;
    spec.failedJobsHistoryLimit ??= 1;
  },
  'io.k8s.api.autoscaling.v2.HorizontalPodAutoscaler': ({ spec }: Autoscaler) => void (spec.metrics ??= [cpuMetric()]),
  'autoscaling.HorizontalPodAutoscalerBehavior': defaultScalingBehavior,
  'autoscaling.HorizontalPodAutoscalerSpec': constants({ minReplicas: 1 }),

  'core.ServiceSpec': defaultServiceSpec,
  'core.Secret': (secret: Secret) => {
    secret.type ??= 'Opaque';
    for (const [key, text] of Object.entries(secret.stringData ?? {})) {
      setOwn((secret.data ??= {}), key, Buffer.from(text).toString('base64'));
    }
    delete secret.stringData;
  },
  'core.Namespace': ({ metadata, status = {} }: Namespace) => {
    if (metadata?.name) (metadata.labels ??= {})['kubernetes.io/metadata.name'] = metadata.name;
    status.phase ??= 'Active';
  },
  'core.LimitRangeItem': defaultLimitRangeItem,
  'core.PersistentVolumeSpec': constants({ persistentVolumeReclaimPolicy: 'Retain', volumeMode: 'Filesystem' }),
  'core.PersistentVolumeStatus': constants({ phase: 'Pending' }),
  'core.PersistentVolumeClaimStatus': constants({ phase: 'Pending' }),
  'core.PersistentVolumeClaimSpec': constants({ volumeMode: 'Filesystem' }),
  'core.EndpointPort': constants({ protocol: 'TCP' }),
  'discovery.EndpointPort': constants({ name: '', protocol: 'TCP' }),
  'networking.NetworkPolicyPort': constants({ protocol: 'TCP' }),
  'networking.NetworkPolicySpec': (spec: Part<NetworkPolicy, 'spec'>) => {
    spec.policyTypes ??= spec.egress ? ['Ingress', 'Egress'] : ['Ingress'];
  },
  'networking.IngressClassParametersReference': constants({ scope: 'Cluster' }),
  'rbac.RoleRef': (role: { apiGroup: string }) => void (role.apiGroup ||= RBAC_GROUP),
  'rbac.Subject': (subject: { kind: string; apiGroup?: string }) => {
    if (subject.kind === 'User' || subject.kind === 'Group') subject.apiGroup ||= RBAC_GROUP;
  },
  'admissionregistration.ValidatingWebhook': defaultWebhook,
  'admissionregistration.MutatingWebhook': (hook: Webhook) => {
    defaultWebhook(hook);
    hook.reinvocationPolicy ??= 'Never';
  },
  'admissionregistration.RuleWithOperations': constants({ scope: '*' }),
  'admissionregistration.ServiceReference': constants({ port: 443 }),
  'apiregistration.ServiceReference': constants({ port: 443 }),
  'scheduling.PriorityClass': constants({ preemptionPolicy: 'PreemptLowerPriority' }),
  'storage.StorageClass': constants({ reclaimPolicy: 'Delete', volumeBindingMode: 'Immediate' }),
  'apiextensions.ServiceReference': constants({ port: 443 }),
  'apiextensions.CustomResourceDefinitionSpec': (spec: CustomResourceDefinition['spec']) => {
    const { names } = spec;
    if (names.kind) names.singular ||= names.kind.toLowerCase();
    if (names.kind) names.listKind ||= `${names.kind}List`;
    spec.conversion ??= { strategy: 'None' };
  },
};
