// All that is known of one Pod at one moment. The plan and the status are pure functions of it.
import type { Container, Sandbox } from '../../../runtime/runtime.ts';
import { type PodContainer, podContainers, isInitContainer, type StoredPod } from '../../pod/spec.ts';

export interface Reason {
  readonly reason: string;
  readonly message: string;
}

/** An action that failed, and when it may be tried again. */
export interface SyncError extends Reason {
  readonly retryAt: number;
}

/** What its probes and its postStart hook say of a running container. */
export interface ProbeStatus {
  readonly started: boolean;
  readonly ready: boolean;
  readonly failed?: 'startupProbe' | 'livenessProbe' | 'postStart';
}

export interface PodState {
  /** On the monotonic clock, as is every deadline in the view and in the plan. */
  readonly now: number;
  /** The wall clock's time, for the status. */
  readonly wallNow: number;
  /** Converts `startTime` and the containers' times, which are the wall clock's. */
  readonly toMonotonic: (wallTime: number) => number;
  readonly pod: StoredPod;
  readonly startTime: number;
  /** The newest first. */
  readonly sandboxes: readonly Sandbox[];
  /** The IDs of the sandboxes that have given up their addresses. */
  readonly stoppedSandboxes: ReadonlySet<string>;
  /** The newest first. */
  readonly containers: readonly Container[];
  /** Containers whose start a fault of the machine cut short. Their command never ran, so they count as no run. */
  readonly interrupted: readonly Container[];
  readonly volumes: 'missing' | 'ready' | 'stale' | 'removed';
  /** By container ID. A container has none until its postStart hook has ended. */
  readonly probes: ReadonlyMap<string, ProbeStatus>;
  /** The IDs of the containers that were stopped in order to run again, however they exit. */
  readonly replaced: ReadonlySet<string>;
  /** By the action's key. */
  readonly inFlight: ReadonlyMap<string, Action>;
  /** By the action's key. */
  readonly syncErrors: ReadonlyMap<string, SyncError>;
  /** Why the Pod as a whole has failed, such as its deadline. */
  readonly failure?: Reason & { readonly killAt: number };
  /** An order to stop. After a shutdown the Pod goes on; after a deletion it doesn't. */
  readonly stopRequest?: { readonly cause: 'deletion' | 'shutdown'; readonly killAt: number };
}

/** The newest first. */
export function runsOf(podState: PodState, name: string): Container[] {
  return podState.containers.filter((container) => container.config.name === name);
}

export function latestRun(podState: PodState, name: string): Container | undefined {
  return podState.containers.find((container) => container.config.name === name);
}

export function readySandbox(podState: PodState): Sandbox | undefined {
  return podState.sandboxes.find((sandbox) => sandbox.ready);
}

export function isInFlight(podState: PodState, ...types: Action['type'][]): boolean {
  return [...podState.inFlight.values()].some((action) => types.includes(action.type));
}

/** The init container or sidecar that the rest of the Pod waits for. Each new sandbox runs them all again. */
export function findBlockingInitContainer(podState: PodState, sandbox: Sandbox): PodContainer | undefined {
  const members = podContainers(podState.pod).filter((container) => container.role !== 'ephemeral');
  const runInSandbox = ({ name }: PodContainer): Container | undefined => {
    const latest = latestRun(podState, name);
    return latest?.sandboxId === sandbox.id ? latest : undefined;
  };
  const furthest = members.findLastIndex(runInSandbox);
  return members.slice(Math.max(furthest, 0)).find((container) => {
    if (!isInitContainer(container)) return false;
    const run = runInSandbox(container);
    if (container.role === 'sidecar') return !(run?.state === 'running' && podState.probes.get(run.id)?.started);
    return run?.exit?.code !== 0 || podState.replaced.has(run.id);
  });
}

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
