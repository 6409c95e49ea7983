import { ignoring } from '../../base/errors.ts';
import { type Pod, PODS } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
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
  await manager.client
    .resource(PODS, namespace)
    .patch(name, patch, { type: 'strategic', subresource: 'status' })
    .then(() => manager.write({ verb: 'delete', type: PODS, object: pod }))
    .catch(ignoring('not-found'));
}
