// What a controller decides, as data.
import type { KubeObject, ResourceType } from '../../kube/types/meta.ts';
import type { EventInfo } from '../events.ts';

/**
 * One change. An update replaces the object, and is refused if it has changed since it was read. A deletion is refused
 * if another object has taken the name, and takes the object's dependents too.
 */
export interface Write {
  readonly verb: 'create' | 'update' | 'delete';
  readonly type: ResourceType<unknown>;
  readonly object: KubeObject;
  readonly subresource?: string;
  /** Recorded on the controller's own object. It is given the written object's name, which may be a generated one. */
  readonly successEvent?: (name: string) => EventInfo;
  /** Likewise, with the API's message. */
  readonly failureEvent?: (message: string) => EventInfo;
}

export type StatusOf<T> = T extends { status?: infer Status } ? Status : never;

/** One step towards what an object asks for. The changes that it makes bring the object back for the next. */
export interface Plan<T> {
  /** They may be made in any order, so what depends on one of them belongs in a later step. */
  readonly writes?: readonly Write[];
  /** Written after them, unless it is the present one. Leave it out if a write changes the object itself. */
  readonly status?: StatusOf<T>;
  /** The status to write instead if the API refuses a write. Without it, none is written. */
  readonly statusIfRejected?: (write: Write, message: string) => StatusOf<T>;
  /** Recorded once all the rest is done. */
  readonly events?: readonly EventInfo[];
  /** When to plan again even if nothing changes, in milliseconds since the epoch. */
  readonly requeueAt?: number;
  /** For a step that must not rest on a stale copy of the object: the API is asked first whether it has changed. */
  readonly requiresLiveCheck?: boolean;
}

export function normalEvent(reason: string, message: string): EventInfo {
  return { type: 'Normal', reason, message };
}

export function warningEvent(reason: string, message: string): EventInfo {
  return { type: 'Warning', reason, message };
}

/**
 * Moves a past time from an object by as much as the clock has been set since, so that `now` minus the result is its true
 * age. A plan passes every time through it that a delay or a deadline counts from.
 */
export type Rebase = (time: number) => number;
