import { isDeepStrictEqual } from 'node:util';
import { copyJson } from '../../base/json.ts';
import {
  type DeleteOptions,
  FOREGROUND_FINALIZER,
  isDeleted,
  type KubeObject,
  type ObjectMeta,
  omitEmpty,
  ORPHAN_FINALIZER,
  timestamp,
  withMetadata,
} from '../../kube/types/meta.ts';
import { conflict } from '../errors.ts';
import type { Transaction } from '../storage/store.ts';
import { mutate, validate } from './admission.ts';
import { type Committed, getLatest, ifContentsUnchanged, ifUnchanged, runWrite } from './concurrency.ts';
import { convertOne } from './conversion.ts';
import type { Kind } from './kinds.ts';
import { type Operation, toVersion } from './operation.ts';

/** The last second that RFC 3339 can express. It caps a grace period that is meant to be endless. */
const END_OF_TIME = Date.UTC(9999, 11, 31, 23, 59, 59);
const PROPAGATION_FINALIZERS: Record<string, string> = { Orphan: ORPHAN_FINALIZER, Foreground: FOREGROUND_FINALIZER };
const JOB_WARNING =
  'child pods are preserved by default when jobs are deleted; ' +
  'set propagationPolicy=Background to remove them or set propagationPolicy=Orphan to suppress this warning';

interface DeleteResult extends Committed {
  /** False if a grace period or a finalizer still keeps the object. */
  readonly isGone: boolean;
}

/**
 * Removes an object, or sets its `deletionTimestamp` if it must wait. `since` is the revision for
 * `ifContentsUnchanged`.
 */
export function deleteObject(operation: Operation, options: DeleteOptions, since?: number): Promise<DeleteResult> {
  return runWrite(operation, () => tryDelete(operation, options, since));
}

async function tryDelete(
  operation: Operation,
  options: DeleteOptions,
  since?: number,
): Promise<DeleteResult | undefined> {
  const { kind, dryRun } = operation;
  const current = await getLatest(operation);
  const old = toVersion(kind, await convertOne(kind, current));
  const attributes = { operation: 'DELETE', object: undefined, old } as const;
  checkPreconditions(operation, current.metadata, options);
  const object = markDeleted(kind, current, options);
  // As in Kubernetes, admission sees the grace period that a Pod will really get.
  const grace = kind.strategy.gracePeriod && { gracePeriodSeconds: object.metadata?.deletionGracePeriodSeconds };
  const withOptions = { ...operation, options: { ...options, ...grace } };
  await mutate(withOptions, attributes);
  const request = await validate(withOptions, attributes);
  if (kind.name === 'jobs.batch' && !requestedPolicy(options)) operation.warn(JOB_WARNING);
  // A repeated deletion doesn't run the `afterCommit` hooks again.
  const admitted = isDeleted(current) ? undefined : request;

  const isGone = isFinalized(kind, object);
  if (dryRun || (!isGone && isDeepStrictEqual(object, current))) return { object, isGone };
  const write = async (transaction: Transaction): Promise<DeleteResult> => {
    if (!isGone) return { object: await transaction.put(object), isGone, admitted };
    const resourceVersion = String(await transaction.remove());
    return { object: withMetadata(object, { resourceVersion }), isGone, admitted };
  };
  return ifUnchanged(operation, current, (transaction) =>
    since === undefined ? write(transaction) : ifContentsUnchanged(operation, since, () => write(transaction)),
  );
}

/** Whether an object is being deleted, and has no grace period or finalizer left. */
export function isFinalized({ strategy }: Kind, object: KubeObject): boolean {
  const { deletionGracePeriodSeconds, finalizers = [] } = object.metadata ?? {};
  if (!isDeleted(object) || deletionGracePeriodSeconds) return false;
  return finalizers.length === 0 && !strategy.hasSpecFinalizers?.(object);
}

function checkPreconditions({ kind, name }: Operation, metadata: ObjectMeta = {}, options: DeleteOptions): void {
  const checks = [
    { key: 'uid', label: 'UID', guess: 'deleted and then recreated' },
    { key: 'resourceVersion', label: 'ResourceVersion', guess: 'modified' },
  ] as const;
  for (const { key, label, guess } of checks) {
    const [wanted, stored] = [options.preconditions?.[key], metadata[key]];
    if (wanted === undefined || wanted === stored) continue;
    const reason = `the ${label} in the precondition (${wanted}) does not match the ${label} in record (${stored})`;
    throw conflict({ group: kind.group, plural: kind.kind }, name, `${reason}. The object might have been ${guess}`);
  }
}

/** Sets the fields that mark a deletion. A repeated deletion can shorten the grace period, but not extend it. */
function markDeleted({ strategy }: Kind, old: KubeObject, options: DeleteOptions): KubeObject {
  const { deletionTimestamp, deletionGracePeriodSeconds: previous = 0, generation, finalizers } = old.metadata ?? {};
  const requested = options.gracePeriodSeconds ?? (deletionTimestamp ? previous : undefined);
  const allowed = strategy.gracePeriod?.(old, requested) ?? 0;
  const seconds = deletionTimestamp && previous < allowed ? previous : allowed;
  const start = deletionTimestamp ? Math.max(0, Date.parse(deletionTimestamp) - 1000 * Number(previous)) : Date.now();
  const object = withMetadata(old, {
    generation: generation && !deletionTimestamp ? generation + 1 : generation,
    deletionTimestamp: timestamp(Math.min(start + 1000 * Number(seconds), END_OF_TIME)),
    deletionGracePeriodSeconds: seconds,
    finalizers: omitEmpty(
      withPropagationFinalizer(finalizers, requestedPolicy(options) ?? defaultPolicy(strategy, old)),
    ),
  });
  return copyJson(strategy.prepareForDelete?.(object) ?? object);
}

function requestedPolicy({ propagationPolicy, orphanDependents }: DeleteOptions): string | undefined {
  return orphanDependents === undefined ? propagationPolicy : orphanDependents ? 'Orphan' : 'Background';
}

function defaultPolicy({ orphansByDefault }: Kind['strategy'], object: KubeObject): string | undefined {
  const hasOwn = isDeleted(object) || object.metadata?.finalizers?.includes(FOREGROUND_FINALIZER);
  return orphansByDefault && !hasOwn ? 'Orphan' : undefined;
}

/** Sets the finalizer for a propagation policy. Without a policy, the object's own finalizers decide. */
function withPropagationFinalizer(finalizers: string[] = [], policy?: string): string[] {
  if (policy === undefined) return finalizers;
  const wanted = PROPAGATION_FINALIZERS[policy];
  const kept = finalizers.filter((name) => name === wanted || !Object.values(PROPAGATION_FINALIZERS).includes(name));
  return wanted && !kept.includes(wanted) ? [...kept, wanted] : kept;
}
