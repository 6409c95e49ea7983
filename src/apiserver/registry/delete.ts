import { isDeepStrictEqual } from 'node:util';
import {
  type DeleteOptions,
  FOREGROUND_FINALIZER,
  type KubeObject,
  ORPHAN_FINALIZER,
  timestamp,
} from '../../kube/types/meta.ts';
import { conflict } from '../errors.ts';
import type { Transaction } from '../storage/store.ts';
import { afterCommit, mutate, validate } from './admission-chain.ts';
import type { AdmissionRequest } from './admission-plugin.ts';
import { getLatest, ifContentsUnchanged, ifUnchanged, retryOnConflict } from './concurrency.ts';
import type { Kind } from './kinds.ts';
import { type Operation, toVersion, withoutUndefined } from './operation.ts';

/** The last second that RFC 3339 can spell, for a grace period that means "for ever". */
const END_OF_TIME = Date.UTC(9999, 11, 31, 23, 59, 59);

export interface DeleteResult {
  readonly object: KubeObject;
  /** False while a grace period or a finalizer keeps it. */
  readonly isGone: boolean;
}

/** Removes an object, or marks it as deleted if something must happen first. `since` is for `ifContentsUnchanged`. */
export async function deleteObject(
  operation: Operation,
  options: DeleteOptions,
  since?: number,
): Promise<DeleteResult> {
  const { admitted, ...deletion } = await retryOnConflict(operation, () => tryDelete(operation, options, since));
  await afterCommit(operation, admitted);
  return deletion;
}

async function tryDelete(
  operation: Operation,
  options: DeleteOptions,
  since: number | undefined,
): Promise<(DeleteResult & { admitted?: AdmissionRequest }) | undefined> {
  const { kind, dryRun } = operation;
  const current = await getLatest(operation);
  const attributes = { operation: 'DELETE', object: undefined, old: toVersion(kind, current) } as const;
  await mutate({ ...operation, options }, attributes);
  checkPreconditions(operation, current, options);
  const object = markDeleted(kind, current, options);
  // As in Kubernetes, validation is shown the grace period that a Pod will really have.
  const grace = kind.strategy.gracePeriod && { gracePeriodSeconds: object.metadata?.deletionGracePeriodSeconds };
  const request = await validate({ ...operation, options: { ...options, ...grace } }, attributes);
  // Only the deletion that marks an object has effects.
  const admitted = current.metadata?.deletionTimestamp ? undefined : request;

  const isGone = isFinalized(kind, object);
  if (dryRun || (!isGone && isDeepStrictEqual(object, current))) return { object, isGone };
  const write = async (transaction: Transaction): Promise<DeleteResult & { admitted?: AdmissionRequest }> => {
    if (!isGone) return { object: await transaction.put(object), isGone, admitted };
    const resourceVersion = String(await transaction.remove());
    return { object: { ...object, metadata: { ...object.metadata, resourceVersion } }, isGone, admitted };
  };
  return ifUnchanged(operation, current, (transaction) =>
    since === undefined ? write(transaction) : ifContentsUnchanged(operation, since, () => write(transaction)),
  );
}

/** Whether an object is deleted, and nothing keeps it any longer. */
export function isFinalized({ strategy }: Kind, object: KubeObject): boolean {
  const { deletionTimestamp, deletionGracePeriodSeconds, finalizers = [] } = object.metadata ?? {};
  return (
    Boolean(deletionTimestamp) &&
    !deletionGracePeriodSeconds &&
    finalizers.length === 0 &&
    !strategy.hasSpecFinalizers?.(object)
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
    const reason = `the ${label} in the precondition (${wanted}) does not match the ${label} in record (${stored})`;
    throw conflict({ group: kind.group, plural: kind.kind }, name, `${reason}. The object might have been ${guess}`);
  }
}

/** A second deletion may shorten the grace period, but never lengthens it. */
function markDeleted({ strategy }: Kind, old: KubeObject, options: DeleteOptions): KubeObject {
  const {
    deletionTimestamp,
    deletionGracePeriodSeconds: earlier = 0,
    generation,
    finalizers = [],
  } = old.metadata ?? {};
  const wanted =
    strategy.gracePeriod?.(old, options.gracePeriodSeconds ?? (deletionTimestamp ? earlier : undefined)) ?? 0;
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
  return withoutUndefined(strategy.prepareForDelete?.(object) ?? object);
}

/** Without a policy in the request, the one that the object's own finalizers name holds. */
function finalizersFor({ propagationPolicy, orphanDependents }: DeleteOptions, finalizers: string[]): string[] {
  const policy = orphanDependents === undefined ? propagationPolicy : orphanDependents ? 'Orphan' : 'Background';
  if (policy === undefined) return finalizers;
  const wanted = { Orphan: ORPHAN_FINALIZER, Foreground: FOREGROUND_FINALIZER }[policy];
  const kept = finalizers.filter(
    (finalizer) => finalizer === wanted || ![ORPHAN_FINALIZER, FOREGROUND_FINALIZER].includes(finalizer),
  );
  return wanted && !kept.includes(wanted) ? [...kept, wanted] : kept;
}
