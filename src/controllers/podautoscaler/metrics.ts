// Reads one metric of an autoscaler, from metrics.k8s.io, custom.metrics.k8s.io or external.metrics.k8s.io.
import { parseDurationMs } from '../../base/duration.ts';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { getOwn } from '../../base/json.ts';
import type { Client, Query } from '../../client/client.ts';
import { quantityMillis } from '../../kube/machinery/quantity.ts';
import { formatLabelSelector, toRequirements } from '../../kube/machinery/selector.ts';
import type { MetricSpec, ObjectRef } from '../../kube/types/autoscaling.ts';
import { withGroup } from '../../kube/types/group-version.ts';
import type { LabelSelector, List, ResourceType } from '../../kube/types/meta.ts';
import { POD_METRICS } from '../../kube/types/metrics.ts';

/** A value in thousandths. It is of one Pod if it names one. */
export interface Sample {
  readonly value: number;
  readonly pod?: string;
  /** When the measurement of a resource began, in milliseconds since the epoch. */
  readonly since?: number;
}

/** At least one sample, or why there is none. */
export type Reading = readonly Sample[] | string;

export interface MetricsContext {
  readonly client: Client;
  readonly namespace: string;
  /** Selects the target's Pods. */
  readonly labelSelector: string;
  readonly findType: (reference: ObjectRef) => Promise<ResourceType>;
  readonly signal: AbortSignal;
}

/** What the items of both versions of the custom API, and those of the external API, have in common. */
interface MetricValue {
  readonly value: string;
  readonly describedObject?: { readonly name: string };
}

const CUSTOM_GROUP = '/apis/custom.metrics.k8s.io';
const EXTERNAL_API = '/apis/external.metrics.k8s.io/v1beta1';

/** Never throws: the metrics APIs are others' programs, and whatever they do wrong belongs in the autoscaler's status. */
export async function readMetric(context: MetricsContext, metric: MetricSpec): Promise<Reading> {
  const api = metric.external ? 'external' : (metric.pods ?? metric.object) ? 'custom' : 'resource';
  try {
    const samples = await fetchSamples(context, metric);
    return samples.length > 0 ? samples : `no metrics returned from ${api} metrics API`;
  } catch (error) {
    return `unable to fetch metrics from ${api} metrics API: ${errorMessage(error)}`;
  }
}

async function fetchSamples(context: MetricsContext, metric: MetricSpec): Promise<Sample[]> {
  const { client, namespace, labelSelector, findType, signal } = context;
  const { resource, containerResource, pods, object, external } = metric;
  const source = pods ?? object ?? external;
  if (!source) return fetchResource(context, (resource ?? containerResource)?.name ?? '', containerResource?.container);

  const get = async (base: string, segments: string[], query: Query): Promise<Sample[]> => {
    const path = [base, 'namespaces', namespace, ...[...segments, source.metric.name].map(encodeURIComponent)].join(
      '/',
    );
    const { items } = await client.json<List<MetricValue>>({ path, query, signal });
    return items.map(({ value, describedObject }) => ({
      value: quantityMillis(value),
      pod: pods && describedObject?.name,
    }));
  };
  const metricLabelSelector = formatSelector(source.metric.selector);
  if (external) return get(EXTERNAL_API, [], { labelSelector: metricLabelSelector });
  const group = await client.json<{ preferredVersion: { version: string } }>({ path: CUSTOM_GROUP, signal });
  const base = `${CUSTOM_GROUP}/${encodeURIComponent(group.preferredVersion.version)}`;
  if (!object) return get(base, ['pods', '*'], { labelSelector, metricLabelSelector });

  const type = await findType(object.describedObject);
  const qualified = withGroup(type.plural, type);
  // An autoscaler may ask only about its own Namespace, whichever it names.
  const segments = qualified === 'namespaces' ? ['metrics'] : [qualified, object.describedObject.name];
  const samples = await get(base, segments, { metricLabelSelector });
  if (samples.length > 1) throw new LxpodError('invalid', `it returned ${samples.length} results for one object`);
  return samples;
}

/** A Pod has a sample only if all the containers that count have been measured. */
async function fetchResource(context: MetricsContext, resource: string, container?: string): Promise<Sample[]> {
  const { client, namespace, labelSelector, signal } = context;
  const { items } = await client.resource(POD_METRICS, namespace).list({ labelSelector, signal });
  return items.flatMap(({ metadata, containers, timestamp, window }) => {
    const counted = containers.filter(({ name }) => container === undefined || name === container);
    const amounts = counted.flatMap(({ usage }) => getOwn({ ...usage }, resource) ?? []);
    if (amounts.length === 0 || amounts.length < counted.length) return [];
    const value = amounts.reduce((sum, amount) => sum + quantityMillis(amount), 0);
    return { value, pod: metadata?.name, since: Date.parse(timestamp) - (parseDurationMs(window) ?? 0) };
  });
}

function formatSelector(selector: LabelSelector = {}): string | undefined {
  return formatLabelSelector(toRequirements(selector), selector.matchExpressions) || undefined;
}
