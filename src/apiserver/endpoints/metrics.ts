// metrics.k8s.io, which `top` reads. Nothing is stored: the Pods are measured when someone asks.
import type { ResourceUsage, UsageSample } from '../../client/pod-access.ts';
import type { KubeObject } from '../../kube/manifest/kinds.ts';
import type { Resource } from '../../kube/manifest/schema/schema.ts';
import {
  NODE_METRICS,
  type NodeMetrics,
  POD_METRICS,
  type PodMetrics,
  timestamp,
  type Usage,
} from '../../kube/types/types.ts';
import { methodNotAllowed, noSuchPath, notFound } from '../refusals.ts';
import type { Answer, Call } from './call.ts';
import { selectionOf } from './selection.ts';
import { chooseView } from './view.ts';

export const METRICS_GROUP = 'metrics.k8s.io';

export const METRICS_RESOURCES: readonly Resource[] = [NODE_METRICS, POD_METRICS].map((type) => ({
  ...type,
  group: METRICS_GROUP,
  version: 'v1beta1',
  singular: '',
  shortNames: [],
  categories: [],
  verbs: ['get', 'list'],
  subresources: [],
  schema: {},
}));

export async function metrics(call: Call): Promise<Answer> {
  const { route, verb, backend } = call;
  const resource = METRICS_RESOURCES.find(
    ({ apiVersion, plural }) => apiVersion === route.apiVersion && plural === route.plural,
  );
  if (!resource || route.subresource) throw noSuchPath();
  if (!resource.verbs.includes(verb)) throw methodNotAllowed();
  const view = chooseView(call, { ...resource, behaviour: {} });
  const matches = selectionOf(call, {});
  const sample = await call.pods().usage();
  const items = backend.store
    .list(resource.plural)
    .filter(({ key, object }) => matches(object) && key.name === (route.name ?? key.name))
    .flatMap(({ object }) => measured(resource, object, sample) ?? []);
  if (route.name === undefined) return { body: view.list(items, {}) };
  if (!items[0]) throw notFound(resource, route.name);
  return { body: view.one(items[0]) };
}

function measured(
  { apiVersion, kind, namespaced }: Resource,
  object: KubeObject,
  sample: UsageSample,
): NodeMetrics | PodMetrics | undefined {
  const { name, namespace, labels, uid } = object.metadata ?? {};
  const metadata = { name, namespace, labels, creationTimestamp: timestamp() };
  const common = {
    kind,
    apiVersion,
    metadata,
    timestamp: timestamp(sample.time),
    window: `${Math.round(sample.windowMs) / 1000}s`,
  };
  if (!namespaced) return name === sample.node.name ? { ...common, usage: usageOf(sample.node) } : undefined;
  const containers = sample.pods.find((pod) => pod.uid === uid)?.containers;
  return containers && { ...common, containers: containers.map((one) => ({ name: one.name, usage: usageOf(one) })) };
}

function usageOf({ cpuCores, memoryBytes }: ResourceUsage): Usage {
  return { cpu: `${Math.round(cpuCores * 1e9)}n`, memory: `${Math.ceil(memoryBytes / 1024)}Ki` };
}
