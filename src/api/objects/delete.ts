import { isDeepStrictEqual } from 'node:util';
import { type DeleteOptions, timestamp } from '../../client/types.ts';
import type { KubeObject } from '../../manifest/kinds.ts';
import type { Kind } from '../kinds/served.ts';
import { conflict, notFound } from '../refusals.ts';
import { checkDeletable } from './namespaces.ts';
import { admit, follow, keyOf, type Operation, plain } from './operation.ts';

/** The finalizers by which a deletion leaves work for the collector. */
export const ORPHAN = 'orphan';
export const FOREGROUND = 'foregroundDeletion';

/** The last second that RFC 3339 can spell, for a grace period that means "for ever". */
const END_OF_TIME = Date.UTC(9999, 11, 31, 23, 59, 59);

export interface Deletion {
  readonly object: KubeObject;
  /** False while a grace period or a finalizer keeps it. */
  readonly isGone: boolean;
}

/** Removes an object, or marks it as deleted if something must happen first. */
export async function deleteObject(operation: Operation, options: DeleteOptions): Promise<Deletion> {
  const { backend, kind, name, dryRun } = operation;
  let write: Parameters<typeof follow>[1];
  const deletion = await backend.store.transact(keyOf(operation), async (transaction) => {
    const old = transaction.current;
    if (!old) throw notFound(kind, name);
    checkDeletable(operation);
    checkPreconditions(operation, old, options);
    await admit(operation, { operation: 'DELETE', old });
    if (!old.metadata?.deletionTimestamp) write = { operation: 'DELETE', old };

    const object = mark(kind, old, options);
    const isGone = isReleased(kind, object);
    if (dryRun || (!isGone && isDeepStrictEqual(object, old))) return { object, isGone };
    if (!isGone) return { object: await transaction.put(object), isGone };
    const resourceVersion = String(await transaction.remove());
    return { object: { ...object, metadata: { ...object.metadata, resourceVersion } }, isGone };
  });
  await follow(operation, write);
  return deletion;
}

/** Whether an object is deleted, and nothing keeps it any longer. */
export function isReleased({ behaviour }: Kind, object: KubeObject): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers = [] } = object.metadata ?? {};
  return (
    Boolean(deletionTimestamp) && !deletionGracePeriodSeconds && finalizers.length === 0 && !behaviour.isHeld?.(object)
  );
}

function checkPreconditions(
  { kind, name }: Operation,
  { metadata }: KubeObject,
  { preconditions }: DeleteOptions,
): void {
  const checks = [
    { key: 'uid', label: 'UID', guess: 'deleted and then recreated' },
    { key: 'resourceVersion', label: 'ResourceVersion', guess: 'modified' },
  ] as const;
  for (const { key, label, guess } of checks) {
    const [wanted, stored] = [preconditions?.[key], metadata?.[key]];
    if (wanted === undefined || wanted === stored) continue;
    const why = `the ${label} in the precondition (${wanted}) does not match the ${label} in record (${stored})`;
    throw conflict({ group: kind.group, plural: kind.kind }, name, `${why}. The object might have been ${guess}`);
  }
}

/** A second deletion may shorten the grace period, but never lengthens it. */
function mark({ behaviour }: Kind, old: KubeObject, options: DeleteOptions): KubeObject {
  const {
    deletionTimestamp,
    deletionGracePeriodSeconds: earlier = 0,
    generation,
    finalizers = [],
  } = old.metadata ?? {};
  const wanted =
    behaviour.gracePeriod?.(old, options.gracePeriodSeconds ?? (deletionTimestamp ? earlier : undefined)) ?? 0;
  const seconds = deletionTimestamp && earlier < wanted ? earlier : wanted;
  const began = deletionTimestamp ? Math.max(0, Date.parse(deletionTimestamp) - 1000 * Number(earlier)) : Date.now();
  const left = finalizersFor(options, finalizers);
  const object = {
    ...old,
    metadata: {
      ...old.metadata,
      generation: generation && !deletionTimestamp ? generation + 1 : generation,
      deletionTimestamp: timestamp(Math.min(began + 1000 * Number(seconds), END_OF_TIME)),
      deletionGracePeriodSeconds: seconds,
      finalizers: left.length > 0 ? left : undefined,
    },
  };
  return plain(behaviour.prepareDelete?.(object) ?? object);
}

/** Without a policy in the request, the one that the object's own finalizers name holds. */
function finalizersFor({ propagationPolicy, orphanDependents }: DeleteOptions, finalizers: string[]): string[] {
  const policy = orphanDependents === undefined ? propagationPolicy : orphanDependents ? 'Orphan' : 'Background';
  if (policy === undefined) return finalizers;
  const wanted = { Orphan: ORPHAN, Foreground: FOREGROUND }[policy];
  const kept = finalizers.filter((finalizer) => finalizer === wanted || ![ORPHAN, FOREGROUND].includes(finalizer));
  return wanted && !kept.includes(wanted) ? [...kept, wanted] : kept;
}
