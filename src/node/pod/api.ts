// How the scheduler and the kubelet read and write Pods in the API. A write returns false if the Pod has changed or
// gone meanwhile. That needs no retry, because the informer will deliver the change.
import { isDeepStrictEqual } from 'node:util';
import { copyJson } from '../../base/json.ts';
import type { Informer } from '../../client/cache/informer.ts';
import type { Client } from '../../client/client.ts';
import { hasReason } from '../../client/status-error.ts';
import { type Pod, PODS } from '../../kube/types/core.ts';
import type { ObjectMeta } from '../../kube/types/meta.ts';
import type { PodStatus, StoredPod } from './spec.ts';

/** The back-off of the scheduler's and the kubelet's controllers. It doesn't grow, as a Pod is waiting for the retry. */
export const RETRY_EVERY_SECOND = { initialMs: 1000, maxMs: 1000 };

/** Returns the informer's current version of a Pod, or undefined if it was deleted or replaced by another of its name. */
export function getLatestPod(pods: Informer<Pod>, { name, namespace, uid }: ObjectMeta): StoredPod | undefined {
  const pod = pods.get(name ?? '', namespace);
  return pod?.metadata.uid === uid ? (pod as StoredPod) : undefined;
}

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

/** Writes a changed status. The write is conditional, so that it can't undo a change to a readiness gate. */
export async function updatePodStatus(client: Client, pod: StoredPod, status: PodStatus): Promise<boolean> {
  if (isDeepStrictEqual(copyJson(status), pod.status)) return true;
  // A write to `status` also replaces the labels, the annotations and the finalizers.
  const metadata = { ...pod.metadata, managedFields: undefined };
  return tryWrite(client.resource(PODS).update({ metadata, status }, { subresource: 'status' }));
}

/** Completes a graceful deletion, once nothing of the Pod is left on the host. Finalizers may still keep the object. */
export async function finishDeletion(client: Client, { metadata }: StoredPod): Promise<void> {
  const { name, namespace, uid, deletionGracePeriodSeconds } = metadata;
  if (!deletionGracePeriodSeconds) return;
  await tryWrite(client.resource(PODS, namespace).delete(name, { gracePeriodSeconds: 0, preconditions: { uid } }));
}
