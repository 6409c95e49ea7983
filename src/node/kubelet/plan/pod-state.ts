// The input and the output of `computePodActions`: a snapshot of one Pod, and the actions that a pod worker can take.
import type { Container, Sandbox } from '../../../runtime/runtime.ts';
import { isInitContainer, type PodContainer, podContainers, type Reason, type StoredPod } from '../../pod/spec.ts';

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
  /**
   * Containers whose start was interrupted by a fault of the host. Their command never ran, so they don't count as
   * runs.
   */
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
  /** Set if the Pod itself has failed, because it was evicted or passed its active deadline. */
  readonly failure?: Reason & { readonly killAt: number };
  /** Set once the Pod must stop. After a `shutdown` it runs again at the next boot; a `deletion` is final. */
  readonly stopRequest?: { readonly cause: 'deletion' | 'shutdown'; readonly killAt: number };
}

/** Returns the runs of the named container, newest first. */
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

/** Returns the init container or sidecar that blocks the later containers. In a new sandbox, all of them run again. */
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
  /** The number of consecutive restarts up to this one, which determines the next back-off. */
  readonly streak: number;
}

export interface StopAction extends ContainerTarget {
  readonly type: 'stop';
  /** The end of the grace period, on the monotonic clock. */
  readonly killAt: number;
  /** The IDs of the containers that must exit before this container gets its stop signal. */
  readonly after: readonly string[];
  /** If true, the container is restarted afterwards, whatever its exit code is. */
  readonly replace: boolean;
  readonly message: string;
}

/** Creates a PVC for the container's root, so that the root outlives the container. */
export interface KeepRootAction extends ContainerTarget {
  readonly type: 'keep-root';
}

/** One step that the pod worker can take. */
export type Action =
  | CreateAction
  | StopAction
  | KeepRootAction
  | ({ readonly type: 'start' | 'resize' | 'remove' } & ContainerTarget)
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
