// The agent's writes to a Pod. Where one returns false, the Pod has changed or gone, and its watch will say so.
import { isDeepStrictEqual } from 'node:util';
import { copyJson } from '../../base/json.ts';
import type { Client } from '../../client/client.ts';
import { hasReason } from '../../client/status-error.ts';
import { PODS } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
import type { PodStatus, Reason, StoredPod } from './spec.ts';

async function tryWrite(write: Promise<unknown>): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    if (hasReason(error, 'Conflict', 'NotFound')) return false;
    throw error;
  }
}

export function bindPod(client: Client, { metadata }: StoredPod, node: string): Promise<boolean> {
  const { name, namespace, uid } = metadata;
  const body = { apiVersion: 'v1', kind: 'Binding', metadata: { name, uid }, target: { kind: 'Node', name: node } };
  return tryWrite(client.json({ method: 'POST', path: client.resource(PODS, namespace).path(name, 'binding'), body }));
}

/** Writes nothing over a change that `pod` doesn't show, such as a readiness gate's. */
export async function updatePodStatus(client: Client, pod: StoredPod, status: PodStatus): Promise<boolean> {
  const { name, namespace, uid, resourceVersion } = pod.metadata;
  if (isDeepStrictEqual(copyJson(status), pod.status)) return true;
  const metadata = { name, namespace, uid, resourceVersion };
  return tryWrite(client.resource(PODS).update({ metadata, status }, { subresource: 'status' }));
}

/** Returns true only if the Pod didn't say so yet. */
export async function markUnscheduled(client: Client, pod: StoredPod, why: Reason): Promise<boolean> {
  const { conditions = [] } = pod.status ?? {};
  const before = conditions.find(({ type }) => type === 'PodScheduled');
  if (before?.reason === why.reason && before.message === why.message) return false;
  const lastTransitionTime = before?.lastTransitionTime ?? timestamp();
  const condition = { type: 'PodScheduled', status: 'False', ...why, lastTransitionTime };
  return updatePodStatus(client, pod, {
    ...pod.status,
    conditions: [...conditions.filter((each) => each !== before), condition],
  });
}

export function markRejected(client: Client, pod: StoredPod, why: Reason): Promise<boolean> {
  return updatePodStatus(client, pod, {
    observedGeneration: pod.metadata.generation,
    phase: 'Failed',
    reason: why.reason,
    message: `Pod was rejected: ${why.message}`,
    startTime: timestamp(),
    qosClass: pod.status?.qosClass,
  });
}

/** Tells the API that nothing of a deleted Pod is left here. Finalizers may keep the object a while longer. */
export async function finishDeletion(client: Client, { metadata }: StoredPod): Promise<void> {
  const { name, namespace, uid, deletionGracePeriodSeconds } = metadata;
  if (!deletionGracePeriodSeconds) return;
  await tryWrite(client.resource(PODS, namespace).delete(name, { gracePeriodSeconds: 0, preconditions: { uid } }));
}
