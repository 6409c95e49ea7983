// metrics.k8s.io, which `top` reads and metrics-server would serve. Nothing is stored: usage is measured on request.
import type { ResourceUsage, UsageSample } from '../../../client/pod-access.ts';
import type { Resource } from '../../../kube/machinery/schema/schema.ts';
import { type KubeObject, timestamp } from '../../../kube/types/meta.ts';
import {
  METRICS_GROUP,
  NODE_METRICS,
  type NodeMetrics,
  POD_METRICS,
  type PodMetrics,
} from '../../../kube/types/metrics.ts';
import { methodNotAllowed, notFound, pathNotFound } from '../../errors.ts';
import { toKind } from '../../registry/kinds.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { selectionPredicate } from './list.ts';
import { negotiateView } from './view.ts';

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

export async function serveResourceMetrics(request: RequestContext): Promise<Reply> {
  const { apiVersion, plural, name } = request;
  const resource = METRICS_RESOURCES.find((each) => each.apiVersion === apiVersion && each.plural === plural);
  if (!resource || request.subresource) throw pathNotFound();
  if (!resource.verbs.includes(request.verb)) throw methodNotAllowed();
  const context = { ...request, kind: toKind(resource) };
  const [view, matches] = [negotiateView(context), selectionPredicate(context)];
  const sample = await context.pods().usage();
  const items = context.registry.store
    .objects(plural)
    .filter((object) => matches(object) && (name === undefined || object.metadata?.name === name))
    .flatMap((object) => toMetrics(resource, object, sample) ?? []);
  if (name === undefined) return { body: view.list(items, {}) };
  if (!items[0]) throw notFound(resource, name);
  return { body: view.one(items[0]) };
}

function toMetrics(type: Resource, object: KubeObject, sample: UsageSample): NodeMetrics | PodMetrics | undefined {
  const { name, namespace, labels, uid } = object.metadata ?? {};
  const common = {
    kind: type.kind,
    apiVersion: type.apiVersion,
    metadata: { name, namespace, labels, creationTimestamp: timestamp() },
    timestamp: timestamp(sample.time),
    window: `${Math.round(sample.windowMs) / 1000}s`,
  };
  if (!type.namespaced) return name === sample.node.name ? { ...common, usage: toUsage(sample.node) } : undefined;
  const pod = sample.pods.find((each) => each.uid === uid);
  return pod && { ...common, containers: pod.containers.map((each) => ({ name: each.name, usage: toUsage(each) })) };
}

function toUsage({ cpuCores, memoryBytes }: ResourceUsage): NodeMetrics['usage'] {
  return { cpu: `${Math.round(cpuCores * 1e9)}n`, memory: `${Math.ceil(memoryBytes / 1024)}Ki` };
}
