// Questions about a PodSpec that validation, the scheduler and the kubelet share, as in k8s.io/component-helpers.
import type * as k8s from '@kubernetes/client-node';
import { getOwn, type JsonObject, setOwn } from '../../base/json.ts';
import type { Container, Pod, PodSpec, PodTemplateSpec, ResourceList, Service } from '../types/core.ts';
import type { KubeObject, Labels } from '../types/meta.ts';
import type { Taint, Toleration } from '../types/scheduling.ts';
import type { Field } from './field.ts';
import { addQuantities, compareQuantities } from './quantity.ts';
import { matchesLabels, toRequirements } from './selector.ts';

const IN_SPEC = ['spec', 'template'];
const TEMPLATE_PATHS = new Map<string | undefined, { apiVersion: string; path: readonly string[] }>([
  ['Pod', { apiVersion: 'v1', path: [] }],
  ['PodTemplate', { apiVersion: 'v1', path: ['template'] }],
  ['ReplicationController', { apiVersion: 'v1', path: IN_SPEC }],
  ['DaemonSet', { apiVersion: 'apps/v1', path: IN_SPEC }],
  ['Deployment', { apiVersion: 'apps/v1', path: IN_SPEC }],
  ['ReplicaSet', { apiVersion: 'apps/v1', path: IN_SPEC }],
  ['StatefulSet', { apiVersion: 'apps/v1', path: IN_SPEC }],
  ['Job', { apiVersion: 'batch/v1', path: IN_SPEC }],
  ['CronJob', { apiVersion: 'batch/v1', path: ['spec', 'jobTemplate', ...IN_SPEC] }],
]);

/** Returns the Pod template of a decoded workload. For a Pod, it returns the Pod itself. */
export function getPodTemplate(object: Field<KubeObject>): Field<PodTemplateSpec> | undefined {
  const location = TEMPLATE_PATHS.get(object.value.kind);
  if (!location || location.apiVersion !== object.value.apiVersion) return undefined;
  let template: Field | undefined = object;
  for (const key of location.path) template = (template as Field<JsonObject> | undefined)?.get(key);
  return template as Field<PodTemplateSpec> | undefined;
}

export interface NamedPort {
  readonly name: string;
  /** `TCP`, `UDP` or `SCTP`. */
  readonly protocol: string;
  readonly port: number;
}

/** Returns the named ports of the containers and the sidecars. */
export function getNamedPorts(spec: PodSpec | undefined): NamedPort[] {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  return [...(spec?.containers ?? []), ...sidecars]
    .flatMap(({ ports = [] }) => ports)
    .flatMap(({ name, protocol = 'TCP', containerPort }) => (name ? [{ name, protocol, port: containerPort }] : []));
}

export function findNamedPort(spec: PodSpec | undefined, name: string, protocol = 'TCP'): number | undefined {
  return getNamedPorts(spec).find((each) => each.name === name && each.protocol === protocol)?.port;
}

export function isPodLevelResource(name: string): boolean {
  return name === 'cpu' || name === 'memory' || name.startsWith('hugepages-');
}

function combine(a: ResourceList, b: ResourceList | undefined, merge: (a: string, b: string) => string): ResourceList {
  const result = { ...a };
  for (const [name, amount] of Object.entries(b ?? {})) setOwn(result, name, merge(getOwn(a, name) ?? '0', amount));
  return result;
}

const larger = (a: string, b: string): string => (compareQuantities(a, b) >= 0 ? a : b);

/** Returns the peak total of a Pod's containers. A sidecar runs alongside every container that starts after it. */
export function sumContainerResources(spec: PodSpec, which: 'requests' | 'limits'): ResourceList {
  let [running, sidecars, peak]: [ResourceList, ResourceList, ResourceList] = [{}, {}, {}];
  for (const { resources } of spec.containers) running = combine(running, resources?.[which], addQuantities);
  for (const { resources, restartPolicy } of spec.initContainers ?? []) {
    const amounts = resources?.[which] ?? {};
    if (restartPolicy !== 'Always') peak = combine(peak, combine(amounts, sidecars, addQuantities), larger);
    else [running, sidecars] = [combine(running, amounts, addQuantities), combine(sidecars, amounts, addQuantities)];
  }
  return combine(running, peak, larger);
}

/** Returns what the Pod states for itself, and its containers' total for every other resource. It has no overhead. */
export function getPodResources(spec: PodSpec, which: 'requests' | 'limits'): ResourceList {
  return { ...sumContainerResources(spec, which), ...spec.resources?.[which] };
}

/** Whether the Pod states CPU, memory or huge pages for itself as a whole. */
export function hasPodLevelResources({ resources }: PodSpec): boolean {
  return Object.keys({ ...resources?.requests, ...resources?.limits }).some(isPodLevelResource);
}

/** Returns the QoS class of a defaulted Pod. Pod-level resources take precedence over the containers' resources. */
export function getQosClass(spec: PodSpec): 'Guaranteed' | 'Burstable' | 'BestEffort' {
  const sources = hasPodLevelResources(spec) ? [spec] : [...spec.containers, ...(spec.initContainers ?? [])];
  const pairs = sources.flatMap(({ resources }) =>
    ['cpu', 'memory'].map((name) => ({
      request: resources?.requests?.[name] ?? '0',
      limit: resources?.limits?.[name] ?? '0',
    })),
  );
  if (pairs.every(({ request, limit }) => request === '0' && limit === '0')) return 'BestEffort';
  const guaranteed = pairs.every(({ request, limit }) => limit !== '0' && compareQuantities(request, limit) === 0);
  return guaranteed ? 'Guaranteed' : 'Burstable';
}

export function toleratesTaint(pod: { spec: PodSpec }, taint: Taint): boolean {
  return findToleration(pod, taint) !== undefined;
}

/** Returns the first of the Pod's tolerations that matches the taint. */
export function findToleration({ spec }: { spec?: PodSpec }, taint: Taint): Toleration | undefined {
  return spec?.tolerations?.find(
    ({ key, operator, value = '', effect }) =>
      (!effect || effect === taint.effect) &&
      (!key || key === taint.key) &&
      (operator === 'Exists' || value === (taint.value ?? '')),
  );
}

/** Whether a node satisfies a Pod's `nodeSelector` and its required node affinity. */
export function matchesNodeAffinity(
  { spec }: { spec: PodSpec },
  { labels, name }: { labels: Labels; name: string },
): boolean {
  const matches = (matchExpressions: k8s.V1NodeSelectorRequirement[], values: Labels): boolean =>
    matchesLabels(toRequirements({ matchExpressions }), values);
  const terms = spec.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  const matchesTerm = ({ matchExpressions = [], matchFields = [] }: k8s.V1NodeSelectorTerm): boolean =>
    matchExpressions.length + matchFields.length > 0 &&
    matches(matchExpressions, labels) &&
    matches(matchFields, { 'metadata.name': name });
  if (!matchesLabels(toRequirements({ matchLabels: spec.nodeSelector }), labels)) return false;
  return !terms || terms.some(matchesTerm);
}

export function allContainers(spec: Field<PodSpec>): readonly Field<Container>[] {
  const { initContainers, ephemeralContainers } = spec.value;
  if (!initContainers && !ephemeralContainers) return spec.list('containers');
  return [...spec.list('initContainers'), ...spec.list('containers'), ...spec.list('ephemeralContainers')];
}

/** Whether a Service selects a Pod of its namespace. A Service without a selector selects none. */
export function selectsPod({ spec }: Service, pod: Pod): boolean {
  const selector = Object.entries(spec?.selector ?? {});
  return selector.length > 0 && selector.every(([key, value]) => pod.metadata?.labels?.[key] === value);
}
