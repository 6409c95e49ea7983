// What a controller decides, as data. `startPlanController` carries it out.
import type { KubeObject, ObjectMeta, ResourceType } from '../../kube/types/meta.ts';
import type { EventInfo } from '../events.ts';

/**
 * One write to the API. An update replaces the object, and fails if the object has changed since it was read.
 * A deletion fails if another object has taken the name, and also deletes the object's dependents.
 */
export interface Write {
  readonly verb: 'create' | 'update' | 'delete';
  readonly type: ResourceType<unknown>;
  readonly object: KubeObject;
  readonly subresource?: string;
  /** The Event to record on the reconciled object. It gets the written object's name, which the API may have generated. */
  readonly successEvent?: (name: string) => EventInfo;
  /** The Event to record if the API rejects the write. It gets the API's message. */
  readonly failureEvent?: (message: string) => EventInfo;
}

type StatusOf<T> = T extends { status?: infer Status } ? Status : never;

/** One step towards an object's desired state. Its writes trigger the controller's watches, and so the next step. */
export interface Plan<T> {
  /** Made in any order, so a write that depends on another belongs in a later step. */
  readonly writes?: readonly Write[];
  /** Written after the writes, if it differs from the current status. Leave it out if a write changes the object itself. */
  readonly status?: StatusOf<T>;
  /** The status to write instead if the API rejects a write. Without it, no status is written in that case. */
  readonly statusIfRejected?: (write: Write, message: string) => StatusOf<T>;
  /** Recorded once everything else has succeeded. */
  readonly events?: readonly EventInfo[];
  /** When to plan again even if nothing changes, in milliseconds since the epoch. */
  readonly requeueAt?: number;
  /** If true, the object is first read from the API, and the plan is dropped if the cached copy was out of date. */
  readonly requiresLiveCheck?: boolean;
}

/** The time as a plan function sees it, in milliseconds since the epoch. It is passed in to keep the function pure. */
export interface PlanClock {
  readonly now: number;
  readonly rebase: Rebase;
}

/**
 * Corrects a past timestamp for later jumps of the system clock, so that `now` minus the result is its true age.
 * Apply it to every timestamp that a delay or a deadline counts from.
 */
export type Rebase = (time: number) => number;

export function normalEvent(reason: string, message: string): EventInfo {
  return { type: 'Normal', reason, message };
}

export function warningEvent(reason: string, message: string): EventInfo {
  return { type: 'Warning', reason, message };
}

/** The write that replaces an object, with `metadata` merged into its own. */
export function updateWrite<T extends KubeObject>(
  type: ResourceType<unknown>,
  object: T,
  metadata?: ObjectMeta,
): Write {
  return { verb: 'update', type, object: { ...object, metadata: { ...object.metadata, ...metadata } } };
}
