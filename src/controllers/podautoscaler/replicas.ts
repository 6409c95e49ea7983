// How many replicas one metric asks for: the current number, times the ratio of the metric to its target.
import { LxpodError } from '../../base/errors.ts';
import { getOwn } from '../../base/json.ts';
import { getPodResources, hasPodLevelResources } from '../../kube/machinery/pod.ts';
import { formatQuantity, quantityMillis } from '../../kube/machinery/quantity.ts';
import type { MetricSpec, MetricStatus, MetricTarget } from '../../kube/types/autoscaling.ts';
import type { Part } from '../../kube/types/meta.ts';
import { isReady, type StoredPod } from '../workload/pods.ts';
import type { Sample } from './metrics.ts';

export interface Workload {
  readonly specReplicas: number;
  readonly statusReplicas: number;
  readonly pods: readonly StoredPod[];
  /** The ratios to the target that are close enough to change nothing. */
  readonly tolerated: { readonly low: number; readonly high: number };
  readonly now: number;
}

export interface Proposal {
  readonly replicas: number;
  readonly current: Part<MetricStatus['pods'], 'current'>;
}

/** For this long after a Pod has started, its CPU counts only if it was ready during the whole measurement. */
const CPU_INITIALIZATION_MS = 300_000;
/** A Pod that has been unready since this soon after its start has never been ready. */
const INITIAL_READINESS_MS = 30_000;

const sum = (values: Iterable<number>): number => [...values].reduce((total, value) => total + value, 0);
const isTolerated = ({ tolerated }: Workload, ratio: number): boolean =>
  tolerated.low <= ratio && ratio <= tolerated.high;

/** Throws an LxpodError if the samples and the Pods give no answer. */
export function proposeReplicas(metric: MetricSpec, samples: readonly Sample[], workload: Workload): Proposal {
  const total = sum(samples.map(({ value }) => value));
  const { object, external } = metric;
  if (external) return proposeForTotal(total, external.target, workload);
  if (!object) return proposeForPods(metric, samples, workload);
  const { type, value, averageValue } = object.target;
  return proposeForTotal(total, type === 'Value' ? { type, value } : { type, averageValue }, workload);
}

/** For a metric that is one value for the whole workload, such as the length of a queue. */
function proposeForTotal(total: number, { value, averageValue }: MetricTarget, workload: Workload): Proposal {
  const { specReplicas, statusReplicas, pods } = workload;
  if (averageValue) {
    const needed = total / quantityMillis(averageValue);
    return {
      replicas: isTolerated(workload, needed / statusReplicas) ? statusReplicas : Math.ceil(needed),
      current: { averageValue: formatMillis(Math.ceil(total / Math.max(statusReplicas, 1))) },
    };
  }
  if (!value) throw noAnswer('neither a value target nor an average value target was set');
  const [ratio, current] = [total / quantityMillis(value), { value: formatMillis(total) }];
  if (isTolerated(workload, ratio)) return { replicas: specReplicas, current };
  requirePods(pods);
  const ready = pods.filter((pod) => pod.status?.phase === 'Running' && isReady(pod));
  return { replicas: Math.ceil(ratio * ready.length), current };
}

/**
 * For a metric that each Pod has. Pods with no usable sample can only damp a change: they count as idle when the others
 * ask for more replicas. When those ask for fewer, unmeasured Pods count as busy, and Pods that are starting don't count.
 */
function proposeForPods(metric: MetricSpec, samples: readonly Sample[], workload: Workload): Proposal {
  const resource = metric.resource ?? metric.containerResource;
  const { averageUtilization: percent = 0, averageValue } = (resource ?? metric.pods)?.target ?? {};
  const { measured, starting, unmeasured } = classifyPods(samples, workload, resource?.name === 'cpu');
  const requestOf = (pod: StoredPod): number =>
    getRequest(pod, resource?.name ?? '', metric.containerResource?.container);
  const average = (values: ReadonlyMap<StoredPod, number>): number => Math.floor(sum(values.values()) / values.size);
  const utilization = (values: ReadonlyMap<StoredPod, number>): number => {
    const requested = sum([...values.keys()].map(requestOf));
    if (requested === 0) throw noAnswer(`the Pods request no ${resource?.name}`);
    return Math.floor((100 * sum(values.values())) / requested);
  };
  const ratioOf = (values: ReadonlyMap<StoredPod, number>): number =>
    averageValue ? average(values) / quantityMillis(averageValue) : utilization(values) / percent;
  const whenBusy = (pod: StoredPod): number =>
    averageValue ? quantityMillis(averageValue) : Math.floor((requestOf(pod) * Math.max(percent, 100)) / 100);

  const direction = Math.sign(ratioOf(measured) - 1);
  const all = new Map(measured);
  if (direction > 0) for (const pod of [...starting, ...unmeasured]) all.set(pod, 0);
  if (direction < 0) for (const pod of unmeasured) all.set(pod, whenBusy(pod));
  const ratio = ratioOf(all);
  const replicas = Math.ceil(ratio * all.size);
  // A guess about the other Pods must not turn the change around.
  const isReversed =
    all.size > measured.size && [ratio - 1, replicas - workload.specReplicas].some((change) => change * direction < 0);
  return {
    replicas: isTolerated(workload, ratio) || isReversed ? workload.specReplicas : replicas,
    current: {
      averageValue: formatMillis(average(measured), resource?.name === 'memory' ? 'binary' : 'decimal'),
      averageUtilization: averageValue ? undefined : Math.min(utilization(measured), 2 ** 31 - 1),
    },
  };
}

interface PodGroups {
  readonly measured: Map<StoredPod, number>;
  readonly starting: StoredPod[];
  readonly unmeasured: StoredPod[];
}

function classifyPods(samples: readonly Sample[], { pods, now }: Workload, isCpu: boolean): PodGroups {
  requirePods(pods);
  const byPod = new Map(samples.map((sample) => [sample.pod, sample]));
  const groups: PodGroups = { measured: new Map(), starting: [], unmeasured: [] };
  for (const pod of pods) {
    const { metadata, status: { phase } = {} } = pod;
    if (metadata.deletionTimestamp || phase === 'Failed') continue;
    const sample = byPod.get(metadata.name);
    if (phase === 'Pending' || (sample && isCpu && isWarmingUp(pod, sample, now))) groups.starting.push(pod);
    else if (sample) groups.measured.set(pod, sample.value);
    else groups.unmeasured.push(pod);
  }
  if (groups.measured.size === 0) throw noAnswer('did not receive metrics for targeted pods (pods might be unready)');
  return groups;
}

/** The CPU that a program needs in order to start says nothing about its load. */
function isWarmingUp({ status }: StoredPod, { since = Infinity }: Sample, now: number): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  if (!ready || !status?.startTime) return true;
  const [startedAt, changedAt] = [Date.parse(status.startTime), Date.parse(ready.lastTransitionTime ?? '')];
  if (now < startedAt + CPU_INITIALIZATION_MS) return ready.status === 'False' || since < changedAt;
  return ready.status === 'False' && changedAt < startedAt + INITIAL_READINESS_MS;
}

/** What one container requests, or else the Pod, in thousandths. */
function getRequest({ metadata, spec = { containers: [] } }: StoredPod, resource: string, container?: string): number {
  if (!container && hasPodLevelResources(spec)) {
    const amount = getOwn(getPodResources(spec, 'requests'), resource);
    if (!amount) throw noAnswer(`missing pod-level request for ${resource} in Pod ${metadata.name}`);
    return quantityMillis(amount) + quantityMillis(getOwn(spec.overhead, resource) ?? 0);
  }
  const sidecars = spec.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  const counted = [...spec.containers, ...sidecars].filter(({ name }) => !container || name === container);
  if (counted.length === 0) throw noAnswer(`container ${container} not found in Pod ${metadata.name}`);
  return sum(
    counted.map(({ name, resources }) => {
      const amount = getOwn(resources?.requests, resource);
      if (!amount) throw noAnswer(`missing request for ${resource} in container ${name} of Pod ${metadata.name}`);
      return quantityMillis(amount);
    }),
  );
}

function requirePods(pods: readonly StoredPod[]): void {
  if (pods.length === 0) throw noAnswer('no pods returned by selector while calculating replica count');
}

function noAnswer(message: string): LxpodError {
  return new LxpodError('unavailable', message);
}

function formatMillis(millis: number, notation: 'binary' | 'decimal' = 'decimal'): string {
  if (!Number.isFinite(millis)) throw noAnswer('the value is too large');
  return formatQuantity({ nanos: BigInt(millis) * 1_000_000n, notation });
}
