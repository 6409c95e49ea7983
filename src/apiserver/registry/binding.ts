import type { Pod } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { conflict, notFound } from '../errors.ts';
import { keyOf, type Operation } from './operation.ts';

/** Places a Pod on a node, which no update may do. */
export function bindPod(operation: Operation, { nodeName, uid }: { nodeName: string; uid?: string }): Promise<void> {
  const { registry, kind, name, dryRun } = operation;
  return registry.store.transact(keyOf(operation), async (transaction) => {
    const pod: Pod | undefined = transaction.current;
    if (!pod?.spec) throw notFound(kind, name);
    const reason = whyNotBindable(pod, uid);
    if (reason) throw conflict({ group: '', plural: 'pods/binding' }, name, reason);
    const conditions = [
      ...(pod.status?.conditions ?? []).filter(({ type }) => type !== 'PodScheduled'),
      { type: 'PodScheduled', status: 'True', lastTransitionTime: timestamp() },
    ];
    const bound: Pod = { ...pod, spec: { ...pod.spec, nodeName }, status: { ...pod.status, conditions } };
    if (!dryRun) await transaction.put(bound);
  });
}

function whyNotBindable({ metadata, spec }: Pod, uid: string | undefined): string | undefined {
  if (uid && uid !== metadata?.uid) {
    return `Precondition failed: UID in precondition: ${uid}, UID in object meta: ${metadata?.uid}`;
  }
  if (metadata?.deletionTimestamp) return `pod ${metadata.name} is being deleted, cannot be assigned to a host`;
  if (spec?.nodeName) return `pod ${metadata?.name} is already assigned to node "${spec.nodeName}"`;
  if (spec?.schedulingGates) return `pod ${metadata?.name} has non-empty .spec.schedulingGates`;
  return undefined;
}
