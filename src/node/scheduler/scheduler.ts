// The scheduler for a cluster of one node. It binds each Pod that fits, preempts Pods of lower priority for one that
// doesn't, and records why the others are still Pending. plan.ts makes the decisions.
import { isDeepStrictEqual } from 'node:util';
import { settleAll, waitAtMost } from '../../base/concurrency.ts';
import type { Change, Informer } from '../../client/cache/informer.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import { disruptPod } from '../../client/controller/disruption.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { WorkQueue } from '../../client/controller/work-queue.ts';
import type { EventRecorder } from '../../client/events.ts';
import { StatusError } from '../../client/status-error.ts';
import { isPodTerminal, type Namespace, NAMESPACES, type Pod, PODS } from '../../kube/types/core.ts';
import { getHold, HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import { keyOf, type Stored, timestamp } from '../../kube/types/meta.ts';
import { POD_DISRUPTION_BUDGETS, type PodDisruptionBudget } from '../../kube/types/policy.ts';
import { bindPod, finishDeletion, RETRY_EVERY_SECOND, updatePodStatus } from '../pod/api.ts';
import type { StoredPod } from '../pod/spec.ts';
import type { NodeInfo, VolumeBindings } from './filters.ts';
import { planPod, queueOrder, type Unschedulable } from './plan.ts';

/**
 * The kubelet, as the scheduler sees it.
 *
 * The two run in one process, so the scheduler hands each bound Pod over directly, and asks the kubelet which Pods are on
 * the node. The API would be less exact: a force-deleted Pod keeps its ports until its containers have stopped.
 */
export interface SchedulerNode {
  readonly name: string;
  hasPod(uid: string): boolean;
  /** Returns the node's current state, leaving out the Pod with this UID. */
  getNodeInfo(uid: string): NodeInfo;
  /**
   * Starts a Pod that is bound to the node, or marks it as failed if an admit handler rejects it. Returns `preempting`
   * if other Pods are being stopped for it, in which case it must be offered again after the next change.
   */
  admit(pod: StoredPod, nodeInfo: NodeInfo): Promise<'preempting' | void>;
  /** Sets the function to call whenever the Node or the Pods on it change in a way that could let another Pod fit. */
  onChange(listener: () => void): void;
}

interface Context {
  readonly manager: Manager;
  readonly recorder: EventRecorder;
  readonly node: SchedulerNode;
  readonly volumes: VolumeBindings;
  readonly pods: Informer<Pod>;
  readonly namespaces: Informer<Namespace>;
  readonly budgets: Informer<PodDisruptionBudget>;
  /** The Pods that are being bound or admitted, by key. They count as being on the node. */
  readonly assumed: Map<string, StoredPod>;
  /** The Pods that wait for their victims to go, by key. No Pod behind them in the queue may take that room. */
  readonly nominated: Map<string, StoredPod>;
  /** The keys of the Pods whose writes are under way. */
  readonly inFlight: Set<string>;
  /** The keys of the Pods whose last attempt failed. Their queue retries them, and they hold no room meanwhile. */
  readonly backingOff: Set<string>;
  /** Makes the scheduler consider every pending Pod again. */
  readonly requeueAll: () => void;
}

/** If a Pod's writes take longer than this, as behind a slow webhook, they go on while the next Pod is scheduled. */
const WRITE_WAIT_MS = 50;

/** Runs the scheduler until `manager` closes. */
export async function startScheduler(manager: Manager, node: SchedulerNode, volumes: VolumeBindings): Promise<void> {
  const [pods, namespaces, budgets] = await manager.informers(PODS, NAMESPACES, POD_DISRUPTION_BUDGETS);
  const recorder = manager.recorder('default-scheduler', node.name);
  const requeueAll = (): void => queue.add(SINGLETON_KEY);
  const state = {
    assumed: new Map(),
    nominated: new Map(),
    inFlight: new Set<string>(),
    backingOff: new Set<string>(),
  };
  const context: Context = { manager, recorder, node, volumes, pods, namespaces, budgets, ...state, requeueAll };
  const podQueue = manager.controller({
    subject: 'pending Pod',
    reconcile: (key) => scheduleKey(context, key),
    workers: Infinity,
    backoff: RETRY_EVERY_SECOND,
  }).queue;

  const toKeys = (): string[] => [SINGLETON_KEY];
  // The only change to a running Pod that matters here is one to its labels, which other Pods' affinity may select.
  const isRelevant = ({ before, after }: Change<Stored<Pod>>): boolean =>
    !node.hasPod((after ?? before).metadata.uid) || !isDeepStrictEqual(before?.metadata.labels, after?.metadata.labels);
  const { queue } = manager
    .controller({ subject: 'pending Pods', reconcile: () => scheduleAll(context, podQueue) })
    .watches(pods, toKeys, isRelevant)
    .watches(namespaces, toKeys)
    .watches(volumes.pvcs, toKeys)
    .watches(volumes.pvs, toKeys);
  node.onChange(requeueAll);
  manager.onClose(
    pods.subscribe(({ before, after }) => {
      if (after) return;
      recorder.forget(before.metadata.uid);
      context.nominated.delete(keyOf(before));
    }),
  );
}

/** Takes the Pods one at a time, so that each is checked against all that were placed before it. */
async function scheduleAll(context: Context, podQueue: WorkQueue): Promise<void> {
  const { manager, pods, node, nominated, inFlight, backingOff } = context;
  const needsWork = (pod: Pod): boolean => !isPodTerminal(pod) || pod.metadata?.deletionTimestamp !== undefined;
  const pending = pods.list().filter((pod) => !node.hasPod(pod.metadata.uid) && needsWork(pod)) as StoredPod[];
  // After a restart, only the status tells which Pods were nominated.
  const order = queueOrder((pod) => nominated.has(keyOf(pod)) || Boolean(pod.status?.nominatedNodeName));
  for (const key of pending.sort(order).map(keyOf)) {
    if (inFlight.has(key)) podQueue.add(key);
    else if (!backingOff.has(key)) await waitAtMost(podQueue.addAndWait(key), WRITE_WAIT_MS, manager.signal);
  }
}

async function scheduleKey(context: Context, key: string): Promise<void> {
  const { pods, node, assumed, nominated, inFlight, backingOff } = context;
  backingOff.delete(key);
  const pod = pods.getByKey(key) as StoredPod | undefined;
  if (!pod || node.hasPod(pod.metadata.uid)) return;
  const wasNominated = nominated.has(key);
  inFlight.add(key);
  try {
    await scheduleOne(context, pod);
  } catch (error) {
    backingOff.add(key);
    if (assumed.has(key)) context.requeueAll();
    throw error;
  } finally {
    inFlight.delete(key);
    assumed.delete(key);
    if (wasNominated && !nominated.has(key)) context.requeueAll();
  }
}

async function scheduleOne(context: Context, pod: StoredPod): Promise<void> {
  const { manager, recorder, node, volumes, namespaces, assumed, nominated } = context;
  const { metadata, spec } = pod;
  const others = [...nominated.values()];
  nominated.delete(keyOf(pod));
  if (metadata.deletionTimestamp) return finishDeletion(manager.client, pod);
  if (isPodTerminal(pod)) return;
  const hold = getHold(namespaces.get(metadata.namespace));
  if (hold !== undefined) {
    const message = `Waiting for \`lxpod ${hold}\` to end, which takes the annotation ${HOLD_ANNOTATION} off the namespace`;
    return recorder.record(pod, { type: 'Normal', reason: 'Held', message });
  }
  if (spec.nodeName && spec.nodeName !== node.name) {
    const message = `the only node is "${node.name}", not "${spec.nodeName}"`;
    return markUnscheduled(context, pod, { reason: 'Unschedulable', message });
  }

  const admitted = node.getNodeInfo(metadata.uid);
  const arriving = [...assumed.values()].filter((other) => !node.hasPod(other.metadata.uid));
  const nodeInfo = { ...admitted, pods: [...admitted.pods, ...arriving] };
  const snapshot = { nodeInfo, nominated: others, budgets: context.budgets.list(), volumes };
  const failure = spec.nodeName ? undefined : planPod(pod, snapshot);
  if (failure?.victims) nominated.set(keyOf(pod), pod);
  if (failure) {
    const preemptions = failure.victims?.map((victim) => preempt(context, victim, pod)) ?? [];
    await settleAll(markUnscheduled(context, pod, failure), ...preemptions);
    return;
  }

  assumed.set(keyOf(pod), pod);
  if (!spec.nodeName && !(await bind(context, pod))) return;
  if ((await node.admit(pod, nodeInfo)) === 'preempting') nominated.set(keyOf(pod), pod);
}

/** Returns whether the Pod was bound. If the API denies the binding, it reports that and throws, to retry. */
async function bind(context: Context, pod: StoredPod): Promise<boolean> {
  const { manager, recorder, node } = context;
  try {
    if (!(await bindPod(manager.client, pod, node.name))) return false;
  } catch (error) {
    if (!(error instanceof StatusError)) throw error;
    // The Pod is about to be deleted with its namespace.
    if (error.status.details?.causes?.some(({ reason }) => reason === 'NamespaceTerminating')) return false;
    await markUnscheduled(context, pod, { reason: 'SchedulerError', message: error.message });
    throw error;
  }
  const message = `Successfully assigned ${keyOf(pod)} to ${node.name}`;
  recorder.record(pod, { type: 'Normal', reason: 'Scheduled', message });
  return true;
}

async function preempt({ manager, recorder, node }: Context, victim: StoredPod, preemptor: StoredPod): Promise<void> {
  await disruptPod(manager, victim, {
    reason: 'PreemptionByScheduler',
    message: `${preemptor.spec.schedulerName}: preempting to accommodate a higher priority pod`,
  });
  const message = `Preempted by pod ${preemptor.metadata.uid} on node ${node.name}`;
  recorder.record(victim, { type: 'Normal', reason: 'Preempted', message });
}

/** Sets the PodScheduled condition to False and records an Event, unless the status says the same already. */
async function markUnscheduled(context: Context, pod: StoredPod, failure: Unschedulable): Promise<void> {
  const { manager, recorder, node } = context;
  const { reason, message, victims } = failure;
  const nominatedNodeName = victims && node.name;
  const previous = pod.status?.conditions?.find(({ type }) => type === 'PodScheduled');
  const isKnown = previous?.reason === reason && previous.message === message;
  if (isKnown && pod.status?.nominatedNodeName === nominatedNodeName) return;
  const lastTransitionTime = previous?.lastTransitionTime ?? timestamp();
  const conditions = [
    ...(pod.status?.conditions ?? []).filter((condition) => condition !== previous),
    { type: 'PodScheduled', status: 'False', reason, message, lastTransitionTime },
  ];
  const isWritten = await updatePodStatus(manager.client, pod, { ...pod.status, conditions, nominatedNodeName });
  if (isWritten && reason !== 'SchedulingGated') {
    recorder.record(pod, { type: 'Warning', reason: 'FailedScheduling', message });
  }
}
