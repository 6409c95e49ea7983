import { isDeepStrictEqual } from 'node:util';
import { DELETION_HOLD_POLL_MS, type DeletionHolds } from '../../base/state/deletion-hold.ts';
import type { LoopbackClient, LoopbackOptions } from '../../client/controller/loopback.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { CONTENT_FINALIZER } from '../../kube/admission/prepare.ts';
import { setConditions } from '../../kube/machinery/conditions.ts';
import { type Namespace, PODS } from '../../kube/types/core.ts';
import { getHold, HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import { isDeleted, omitEmpty, withMetadata } from '../../kube/types/meta.ts';
import { type KeyedObject, namespaceKey } from '../../kube/types/object-key.ts';
import { BACKOFF, deleteAll, isInDeletedNamespace } from '../garbagecollector/deletion.ts';
import { deletionConditions } from './conditions.ts';

export interface NamespaceOptions extends LoopbackOptions {
  readonly areDeletionsHeld: DeletionHolds;
}

/**
 * Deletes the contents of a terminating Namespace, and then removes the finalizer that keeps the Namespace itself. The
 * Pods go first, so that they keep their NetworkPolicies until they have stopped. It waits while a backup, a snapshot
 * or a restore is at work in the Namespace.
 */
export async function startNamespaceController(manager: Manager, options: NamespaceOptions): Promise<void> {
  const { loopback } = options;
  manager
    .controller({ subject: 'Namespace', reconcile: (name) => reconcile(options, name), backoff: BACKOFF })
    .watches(loopback.source('namespaces'), ({ key, object }) => (isDeleted(object) ? [key.name] : []))
    .watches(loopback.source(), (item) => (isInDeletedNamespace(loopback, item) ? [item.key.namespace] : []));
}

async function reconcile({ loopback, areDeletionsHeld }: NamespaceOptions, name: string): Promise<Result | void> {
  const listContents = (): KeyedObject[] => loopback.list().filter(({ key }) => key.namespace === name);
  const current = loopback.get(namespaceKey(name));
  if (!current) return deleteAll(loopback, listContents());
  const namespace: Namespace = current.object;
  if (!isDeleted(namespace)) return;

  let isHeld = false;
  const checkHold = async (): Promise<boolean> => (isHeld = await areDeletionsHeld(name));
  if (await checkHold()) return { requeueAfterMs: DELETION_HOLD_POLL_MS };
  // A Namespace that changed during that check is queued again. It may even be a new one with the same name.
  if (loopback.get(current.key) !== current) return;
  // The hold annotation pauses the other controllers, which would then never remove their finalizers from the contents.
  if (getHold(namespace) !== undefined) return loopback.update(current, withoutHold);

  const contents = listContents();
  const pods = contents.filter(({ key }) => key.resource === PODS.plural);
  const targets = pods.length > 0 ? pods : contents;
  try {
    await deleteAll(loopback, targets, checkHold);
  } catch (error) {
    await updateConditions(loopback, current, { targets, failure: error });
    throw error;
  }
  if (isHeld) return { requeueAfterMs: DELETION_HOLD_POLL_MS };
  if (contents.length === 0 && namespace.spec?.finalizers?.includes(CONTENT_FINALIZER))
    return loopback.update(current, withoutContentFinalizer, 'finalize');
  await updateConditions(loopback, current, { targets });
}

/** A Namespace whose contents go at once never gets conditions, which saves a write. */
async function updateConditions(
  loopback: LoopbackClient,
  current: KeyedObject,
  { targets, failure }: { targets: readonly KeyedObject[]; failure?: unknown },
): Promise<void> {
  const namespace: Namespace = current.object;
  const remaining = targets.flatMap(({ key }) => loopback.get(key) ?? []);
  if (targets.length > 0 && remaining.length === 0) return;
  const conditions = setConditions(namespace.status?.conditions, deletionConditions(remaining, failure));
  if (isDeepStrictEqual(conditions, namespace.status?.conditions)) return;
  const status = { ...namespace.status, conditions };
  await loopback.withoutPolicies().update(current, () => ({ ...namespace, status }), 'status');
}

function withoutHold(namespace: Namespace): Namespace {
  const { [HOLD_ANNOTATION]: _, ...annotations } = namespace.metadata?.annotations ?? {};
  return withMetadata(namespace, { annotations });
}

function withoutContentFinalizer(namespace: Namespace): Namespace {
  const finalizers = namespace.spec?.finalizers?.filter((finalizer) => finalizer !== CONTENT_FINALIZER) ?? [];
  return { ...namespace, spec: { finalizers: omitEmpty(finalizers) } };
}
