// The scheduler for a cluster of one node. It binds each Pod that fits, and records why the others are still Pending.
import { isDeepStrictEqual } from 'node:util';
import type { Change, Informer } from '../../client/cache/informer.ts';
import type { Client } from '../../client/client.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { EventRecorder } from '../../client/events.ts';
import { hasReason } from '../../client/status-error.ts';
import { isPodTerminal, type Namespace, NAMESPACES, type Pod, PODS } from '../../kube/types/core.ts';
import { getHold, HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import { type Stored, timestamp } from '../../kube/types/meta.ts';
import { bindPod, finishDeletion, getLatestPod, RETRY_EVERY_SECOND, updatePodStatus } from '../pod/api.ts';
import type { Reason, StoredPod } from '../pod/spec.ts';
import { checkSchedulable, type NodeInfo, type VolumeBindings } from './filters.ts';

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
  /** Starts a Pod that is bound to the node, or marks it as failed if an admit handler rejects it. */
  admit(pod: StoredPod, nodeInfo: NodeInfo): Promise<void>;
  /** Sets the function to call whenever the Node or the Pods on it change in a way that could let another Pod fit. */
  onChange(listener: () => void): void;
}

/** Runs the scheduler until `manager` closes. */
export async function startScheduler(manager: Manager, node: SchedulerNode, volumes: VolumeBindings): Promise<void> {
  const [pods, namespaces] = await Promise.all([manager.informer(PODS), manager.informer(NAMESPACES)]);
  const recorder = manager.recorder('default-scheduler', node.name);
  const context = { client: manager.client, recorder, node, volumes, pods, namespaces };
  const toKeys = (): string[] => [SINGLETON_KEY];
  // The only change to a running Pod that matters here is one to its labels, which other Pods' affinity may select.
  const isRelevant = ({ before, after }: Change<Stored<Pod>>): boolean =>
    !node.hasPod((after ?? before).metadata.uid) || !isDeepStrictEqual(before?.metadata.labels, after?.metadata.labels);
  const { queue } = manager
    .controller({ subject: 'pending Pods', reconcile: () => scheduleAll(context), backoff: RETRY_EVERY_SECOND })
    .watches(pods, toKeys, isRelevant)
    .watches(namespaces, toKeys)
    .watches(volumes.pvcs, toKeys)
    .watches(volumes.pvs, toKeys);
  node.onChange(() => queue.add(SINGLETON_KEY));
  manager.onClose(pods.subscribe(({ before, after }) => after ?? recorder.forget(before.metadata.uid)));
}

interface Context {
  readonly client: Client;
  readonly recorder: EventRecorder;
  readonly node: SchedulerNode;
  readonly volumes: VolumeBindings;
  readonly pods: Informer<Pod>;
  readonly namespaces: Informer<Namespace>;
}

/** Takes the Pods one at a time, oldest first, so that each is checked against all that were placed before it. */
async function scheduleAll(context: Context): Promise<void> {
  const { pods, node } = context;
  const createdAt = ({ metadata }: Stored): number => Date.parse(metadata.creationTimestamp);
  const pending = pods.list().filter(({ metadata }) => !node.hasPod(metadata.uid));
  const errors: unknown[] = [];
  for (const { metadata } of pending.sort((a, b) => createdAt(a) - createdAt(b))) {
    const pod = getLatestPod(pods, metadata);
    if (pod) await scheduleOne(context, pod).catch((error: unknown) => errors.push(error));
  }
  if (errors.length > 0) throw errors[0];
}

async function scheduleOne(context: Context, pod: StoredPod): Promise<void> {
  const { client, recorder, node, volumes, namespaces } = context;
  const { metadata, spec } = pod;
  if (metadata.deletionTimestamp) return finishDeletion(client, pod);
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
  const nodeInfo = node.getNodeInfo(metadata.uid);
  if (!spec.nodeName) {
    const failure = checkSchedulable(pod, nodeInfo, volumes);
    if (failure) return markUnscheduled(context, pod, failure);
    if (!(await bind(context, pod))) return;
    const message = `Successfully assigned ${metadata.namespace}/${metadata.name} to ${node.name}`;
    recorder.record(pod, { type: 'Normal', reason: 'Scheduled', message });
  }
  await node.admit(pod, nodeInfo);
}

/** Returns whether the Pod was bound. If an admission policy denies the binding, it reports that and throws, to retry. */
async function bind(context: Context, pod: StoredPod): Promise<boolean> {
  try {
    return await bindPod(context.client, pod, context.node.name);
  } catch (error) {
    if (!hasReason(error, 'Forbidden')) throw error;
    // The Pod is about to be deleted with its namespace.
    if (error.status.details?.causes?.some(({ reason }) => reason === 'NamespaceTerminating')) return false;
    await markUnscheduled(context, pod, { reason: 'SchedulerError', message: error.message });
    throw error;
  }
}

/** Sets the PodScheduled condition to False and records an Event, unless the condition has this reason already. */
async function markUnscheduled(context: Context, pod: StoredPod, { reason, message }: Reason): Promise<void> {
  const { client, recorder } = context;
  const previous = pod.status?.conditions?.find(({ type }) => type === 'PodScheduled');
  if (previous?.reason === reason && previous.message === message) return;
  const lastTransitionTime = previous?.lastTransitionTime ?? timestamp();
  const conditions = [
    ...(pod.status?.conditions ?? []).filter((condition) => condition !== previous),
    { type: 'PodScheduled', status: 'False', reason, message, lastTransitionTime },
  ];
  const isWritten = await updatePodStatus(client, pod, { ...pod.status, conditions });
  if (isWritten && reason !== 'SchedulingGated') {
    recorder.record(pod, { type: 'Warning', reason: 'FailedScheduling', message });
  }
}
