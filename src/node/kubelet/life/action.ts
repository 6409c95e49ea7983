import type { Reason } from './view.ts';

interface ContainerTarget {
  readonly name: string;
  readonly id: string;
}

export interface CreateAction {
  readonly type: 'create';
  readonly name: string;
  readonly sandboxId: string;
  readonly attempt: number;
  /** How many restarts in a row led to this one. */
  readonly streak: number;
}

export interface StopAction extends ContainerTarget {
  readonly type: 'stop';
  /** When the grace period ends. */
  readonly killAt: number;
  /** The IDs of the containers that must have exited before this one gets its signal. */
  readonly after: readonly string[];
  /** Whether it is to run again, however it exits. */
  readonly replace: boolean;
  readonly message: string;
}

/** Gives the container's root a claim. */
export interface KeepRootAction extends ContainerTarget {
  readonly type: 'keep-root';
}

/** One step that the worker can take for a Pod. */
export type Action =
  | CreateAction
  | StopAction
  | KeepRootAction
  | ({ readonly type: 'start' | 'resize' | 'remove' } & ContainerTarget)
  | { readonly type: 'prepare-volumes' | 'remove-volumes' }
  | { readonly type: 'run-sandbox'; readonly attempt: number }
  | { readonly type: 'stop-sandbox' | 'remove-sandbox'; readonly id: string }
  | ({ readonly type: 'fail' } & Reason);

/** As a `killAt`: skips hooks, and the short grace that every other stop has. */
export const KILL_IMMEDIATELY = 0;

/** Actions with one key do the same thing, so only one is underway at a time. */
export function actionKey(action: { type: Action['type']; id?: string; name?: string }): string {
  return `${action.type}/${action.id ?? action.name ?? ''}`;
}
