import { isDeepStrictEqual } from 'node:util';
import type { Manager } from '../../client/controller/manager.ts';
import { isHeld } from '../../client/controller/plan-controller.ts';
import type { Reconcile } from '../../client/controller/work-queue.ts';
import { AUTOSCALERS } from '../../kube/types/autoscaling.ts';
import { NAMESPACES, PODS } from '../../kube/types/core.ts';
import type { Context } from './reconciler.ts';

const SYNC_PERIOD_MS = 15_000;

/** Scales the target of each HorizontalPodAutoscaler: when its spec changes, and then at a fixed interval. */
export async function startAutoscalerController(manager: Manager): Promise<void> {
  const [autoscalers, pods, namespaces] = await manager.informers(AUTOSCALERS, PODS, NAMESPACES);
  const context: Context = {
    manager,
    recorder: manager.recorder('horizontal-pod-autoscaler'),
    autoscalers,
    pods,
    memories: new Map(),
  };
  const reconcile: Reconcile = async (key) => {
    const autoscaler = autoscalers.getByKey(key);
    if (!autoscaler) return undefined;
    const { reconcileAutoscaler } = await import('./reconciler.ts');
    if (!isHeld(autoscaler, namespaces)) await reconcileAutoscaler(context, autoscaler);
    return { requeueAfterMs: SYNC_PERIOD_MS };
  };
  // An autoscaler that is created again under its name starts with no history.
  manager.onClose(autoscalers.subscribe(({ before, after }) => !after && context.memories.delete(before.metadata.uid)));
  manager
    .controller({
      subject: AUTOSCALERS.kind,
      reconcile,
      backoff: { initialMs: SYNC_PERIOD_MS, maxMs: SYNC_PERIOD_MS },
    })
    .for(autoscalers, ({ before, after }) => !isDeepStrictEqual(before?.spec, after?.spec));
}
