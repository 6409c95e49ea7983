// The input and the output of `computePodActions`: a snapshot of one Pod, and the actions that a pod worker can take.
import type { Container, Sandbox } from '../../../runtime/runtime.ts';
import { type PodContainer, podContainers, type PodFailure, type Reason, type StoredPod } from '../../pod/spec.ts';

/** The last failure of an action, and the time at which the action may be retried. */
export interface SyncError extends Reason {
  readonly retryAt: number;
}

/** The results of a running container's probes and of its postStart hook. */
export interface ProbeStatus {
  readonly started: boolean;
  readonly ready: boolean;
  readonly failed?: 'startupProbe' | 'livenessProbe' | 'postStart';
}

/** Everything that is known about one Pod at one moment. Its next actions and its status are pure functions of this. */
export interface PodState {
  /** The current time on the monotonic clock. Every deadline in the state and in the actions uses that clock. */
  readonly now: number;
  /** The current wall-clock time, for the timestamps in the status. */
  readonly wallNow: number;
  /** Converts a wall-clock time, such as `startTime` or a container's times, to the monotonic clock. */
  readonly toMonotonic: (wallTime: number) => number;
  readonly pod: StoredPod;
  readonly startTime: number;
  /** Newest first. */
  readonly sandboxes: readonly Sandbox[];
  /** The IDs of the sandboxes that have been stopped, which releases their addresses. */
  readonly stoppedSandboxes: ReadonlySet<string>;
  /** Newest first. */
  readonly containers: readonly Container[];
  /** Containers whose start was interrupted by a failure of the host. Their command never ran, so they don't count as runs. */
  readonly interrupted: readonly Container[];
  readonly volumes: 'missing' | 'ready' | 'stale' | 'removed';
  /** Probe results by container ID. A container has no entry until its postStart hook has finished. */
  readonly probes: ReadonlyMap<string, ProbeStatus>;
  /** The IDs of the containers that were stopped in order to be restarted. They restart whatever their exit code is. */
  readonly replaced: ReadonlySet<string>;
  /** The actions that are running, by `actionKey`. */
  readonly inFlight: ReadonlyMap<string, Action>;
  /** The actions whose last attempt failed, by `actionKey`. */
  readonly syncErrors: ReadonlyMap<string, SyncError>;
  /** Set if the Pod itself has failed, because it was evicted or preempted, or passed its active deadline. */
  readonly failure?: PodFailure & { readonly killAt: number };
  /** Set once the Pod must stop. After a `shutdown` it runs again at the next boot; a `deletion` is final. */
  readonly stopRequest?: { readonly cause: 'deletion' | 'shutdown'; readonly killAt: number };
}

/** Returns the runs of the named container, newest first. */
export function runsOf(state: PodState, name: string): Container[] {
  return state.containers.filter((container) => container.config.name === name);
}

export function latestRun(state: PodState, name: string): Container | undefined {
  return state.containers.find((container) => container.config.name === name);
}

export function readySandbox(state: PodState): Sandbox | undefined {
  return state.sandboxes.find((sandbox) => sandbox.ready);
}

export function isInFlight(state: PodState, ...types: Action['type'][]): boolean {
  return [...state.inFlight.values()].some((action) => types.includes(action.type));
}

/** Returns the init container or sidecar that blocks the later containers. In a new sandbox, all of them run again. */
export function findBlockingInitContainer(state: PodState, sandbox: Sandbox): PodContainer | undefined {
  const containers = podContainers(state.pod, 'init', 'sidecar', 'main');
  const runInSandbox = ({ name }: PodContainer): Container | undefined => {
    const latest = latestRun(state, name);
    return latest?.sandboxId === sandbox.id ? latest : undefined;
  };
  const furthest = containers.findLastIndex(runInSandbox);
  return containers.slice(Math.max(furthest, 0)).find((container) => {
    const run = runInSandbox(container);
    if (container.role === 'sidecar') return !(run?.state === 'running' && state.probes.get(run.id)?.started);
    return container.role === 'init' && (run?.exit?.code !== 0 || state.replaced.has(run.id));
  });
}

export interface ContainerRef {
  readonly name: string;
  readonly id: string;
}

export interface CreateAction {
  readonly type: 'create';
  readonly name: string;
  readonly sandboxId: string;
  readonly attempt: number;
  /** The number of consecutive restarts up to this one, which determines the next back-off. */
  readonly streak: number;
}

export interface StopAction extends ContainerRef {
  readonly type: 'stop';
  /** The end of the grace period, on the monotonic clock. */
  readonly killAt: number;
  /** The IDs of the containers that must exit before this container gets its stop signal. */
  readonly after: readonly string[];
  /** If true, the container is restarted afterwards, whatever its exit code is. */
  readonly replace: boolean;
  readonly message: string;
}

/** One step that the pod worker can take. */
export type Action =
  | CreateAction
  | StopAction
  // `keep-root` creates a PVC for the container's root, so that the root outlives the container.
  | ({ readonly type: 'start' | 'resize' | 'remove' | 'keep-root' } & ContainerRef)
  | { readonly type: 'prepare-volumes' | 'remove-volumes' }
  | { readonly type: 'run-sandbox'; readonly attempt: number }
  | { readonly type: 'stop-sandbox' | 'remove-sandbox'; readonly id: string }
  | ({ readonly type: 'fail' } & Reason);

/** A value for `killAt` that skips the preStop hook and the minimum grace period. */
export const KILL_IMMEDIATELY = 0;

/** Identifies an action by its type and its target. Only one action with a given key runs at a time. */
export function actionKey(action: { type: Action['type']; id?: string; name?: string }): string {
  return `${action.type}/${action.id ?? action.name ?? ''}`;
}
