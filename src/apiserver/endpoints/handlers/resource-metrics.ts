// metrics.k8s.io, which `top` reads. Nothing is stored: the Pods are measured when someone asks.
import type { ResourceUsage, UsageSample } from '../../../client/pod-access.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import { type KubeObject, timestamp } from '../../../kube/types/meta.ts';
import {
  NODE_METRICS,
  type NodeMetrics,
  POD_METRICS,
  type PodMetrics,
  type Usage,
} from '../../../kube/types/metrics.ts';
import { methodNotAllowed, notFound, pathNotFound } from '../../errors.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { selectionPredicate } from './list.ts';
import { negotiateView } from './view.ts';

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

export async function serveResourceMetrics(context: RequestContext): Promise<Reply> {
  const { info, verb, registry } = context;
  const resource = METRICS_RESOURCES.find(
    ({ apiVersion, plural }) => apiVersion === info.apiVersion && plural === info.plural,
  );
  if (!resource || info.subresource) throw pathNotFound();
  if (!resource.verbs.includes(verb)) throw methodNotAllowed();
  const view = negotiateView(context, { ...resource, strategy: {} });
  const matches = selectionPredicate(context, {});
  const sample = await context.pods().usage();
  const items = registry.store
    .list(resource.plural)
    .filter(({ key, object }) => matches(object) && key.name === (info.name ?? key.name))
    .flatMap(({ object }) => toMetrics(resource, object, sample) ?? []);
  if (info.name === undefined) return { body: view.list(items, {}) };
  if (!items[0]) throw notFound(resource, info.name);
  return { body: view.one(items[0]) };
}

function toMetrics(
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
  if (!namespaced) return name === sample.node.name ? { ...common, usage: formatUsage(sample.node) } : undefined;
  const containers = sample.pods.find((pod) => pod.uid === uid)?.containers;
  return (
    containers && { ...common, containers: containers.map((one) => ({ name: one.name, usage: formatUsage(one) })) }
  );
}

function formatUsage({ cpuCores, memoryBytes }: ResourceUsage): Usage {
  return { cpu: `${Math.round(cpuCores * 1e9)}n`, memory: `${Math.ceil(memoryBytes / 1024)}Ki` };
}
