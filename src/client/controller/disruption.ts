import { ignoring } from '../../base/errors.ts';
import { type Pod, PODS } from '../../kube/types/core.ts';
import { findTrueCondition, timestamp } from '../../kube/types/meta.ts';
import type { Manager } from './manager.ts';

/**
 * Deletes a Pod gracefully, after giving it the condition DisruptionTarget, by which a Job's `podFailurePolicy` tells
 * a disruption from a failure of the Pod itself. Does nothing if the Pod has gone.
 */
export async function disruptPod(
  manager: Manager,
  pod: Pod,
  cause: { reason: string; message: string },
): Promise<void> {
  const { name = '', namespace, uid, generation: observedGeneration } = pod.metadata ?? {};
  const condition = { type: 'DisruptionTarget', status: 'True', observedGeneration, ...cause };
  const patch = { metadata: { uid }, status: { conditions: [{ ...condition, lastTransitionTime: timestamp() }] } };
  const markAndDelete = async (): Promise<void> => {
    // An earlier attempt has set the condition if admission denied its deletion.
    if (findTrueCondition(pod, condition.type)?.reason !== cause.reason)
      await manager.client.resource(PODS, namespace).patch(name, patch, { type: 'strategic', subresource: 'status' });
    await manager.write({ verb: 'delete', type: PODS, object: pod });
  };
  await markAndDelete().catch(ignoring('not-found'));
}
