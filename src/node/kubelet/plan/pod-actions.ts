// Decides what to do next for a Pod, like kubelet's computePodActions. These functions are pure. The pod worker calls
// them again after every change.
import type { JsonNumber } from '../../../base/json.ts';
import { keepsRoots } from '../../../kube/types/kept-roots.ts';
import type { Container, Sandbox } from '../../../runtime/runtime.ts';
import { gracePeriodMs, type PodContainer, podContainers } from '../../pod/spec.ts';
import { changedResources } from '../runtime-config/cgroups.ts';
import {
  type Action,
  actionKey,
  type ContainerRef,
  findBlockingInitContainer,
  isInFlight,
  latestRun,
  type PodState,
  readySandbox,
  runsOf,
} from './pod-state.ts';
import { effectiveRestartPolicy, restartBackOff, shouldRestart, terminalPhase } from './restart.ts';

interface PodActions {
  /** The actions to start now. They may run concurrently. */
  readonly actions: readonly Action[];
  /** When to compute the actions again even if nothing changes, on the monotonic clock. */
  readonly wakeAt?: number;
  /** In `ending`, no container may start. In `down`, none runs either, and the sandboxes are stopped. */
  readonly stage: 'up' | 'ending' | 'down';
}

const DEADLINE_EXCEEDED = {
  type: 'fail',
  reason: 'DeadlineExceeded',
  message: 'Pod was active on the node longer than the specified deadline',
} as const;

/** Keep the latest run, and the previous one for `lastState` and `logs --previous`. */
const MAX_RUNS_PER_CONTAINER = 2;

export function computePodActions(state: PodState): PodActions {
  const killAt = killDeadline(state);
  const keepActions = rootsToKeep(state);
  const others = killAt === undefined ? computeRunActions(state) : computeTerminationActions(state, killAt);
  const wanted = [
    ...keepActions,
    ...others.filter((action) => !keepActions.some((keep) => mustWaitForRoot(state, action, keep))),
    ...computeGarbage(state),
  ];
  const times = [
    ...wanted.map((action) => state.syncErrors.get(actionKey(action))?.retryAt ?? Infinity),
    ...(killAt === undefined ? [activeDeadline(state), ...restartTimes(state)] : []),
  ];
  const wakeAt = Math.min(...times.filter((time) => time > state.now));
  return {
    actions: wanted.filter((action) => canStart(state, action)),
    wakeAt: Number.isFinite(wakeAt) ? wakeAt : undefined,
    stage: killAt === undefined ? 'up' : isTerminated(state) ? 'down' : 'ending',
  };
}

/** Returns an action for each root that the Pod asks to keep and that has no PVC yet. */
export function rootsToKeep(state: PodState): ({ type: 'keep-root' } & ContainerRef)[] {
  if (!keepsRoots(state.pod)) return [];
  return podContainers(state.pod, 'init', 'sidecar', 'main').flatMap(({ name }) => {
    const run = latestRun(state, name);
    return run?.root === 'instance' ? [{ type: 'keep-root', name, id: run.id }] : [];
  });
}

/**
 * Whether `action` must wait until `keep` has created the root's PVC. A container can't start before that. Its removal
 * waits too, unless the attempt has failed, so that a rejected PVC doesn't block the Pod's deletion.
 */
function mustWaitForRoot(state: PodState, action: Action, keep: Action & ContainerRef): boolean {
  if (action.type === 'create' || action.type === 'start') return action.name === keep.name;
  return action.type === 'remove' && action.id === keep.id && !state.syncErrors.has(actionKey(keep));
}

/** False while the action is running or backing off, except for a stop with an earlier deadline. */
function canStart(state: PodState, action: Action): boolean {
  const inFlight = state.inFlight.get(actionKey(action));
  if (inFlight) return inFlight.type === 'stop' && action.type === 'stop' && action.killAt < inFlight.killAt;
  return (state.syncErrors.get(actionKey(action))?.retryAt ?? 0) <= state.now;
}

function activeDeadline({ pod, startTime, toMonotonic }: PodState): number {
  return toMonotonic(startTime) + 1000 * Number(pod.spec.activeDeadlineSeconds ?? Infinity);
}

function restartTimes(state: PodState): number[] {
  return podContainers(state.pod).flatMap((container) => {
    const run = latestRun(state, container.name);
    return run && shouldRestart(state, container, run) ? [restartBackOff(state, container, run).until] : [];
  });
}

/** Computes the actions for a Pod that should be running. */
function computeRunActions(state: PodState): Action[] {
  if (state.now >= activeDeadline(state)) return [DEADLINE_EXCEEDED];
  if (isInFlight(state, 'run-sandbox')) return [];
  const sandbox = readySandbox(state);
  const volumes: Action[] = state.volumes === 'ready' ? [] : [{ type: 'prepare-volumes' }];
  return [...volumes, ...(sandbox ? computeContainerActions(state, sandbox) : computeSandboxActions(state))];
}

/** For a Pod with no ready sandbox: stops what is left of the old one, and then creates a new one. */
function computeSandboxActions(state: PodState): Action[] {
  const killAt = state.now + gracePeriodMs(state.pod);
  if (!isTerminated(state) || state.volumes === 'missing') return computeKillActions(state, killAt, true);
  const last = state.sandboxes[0];
  return [{ type: 'run-sandbox', attempt: last ? (last.config.attempt ?? 0) + 1 : 0 }];
}

function* computeContainerActions(state: PodState, sandbox: Sandbox): Generator<Action> {
  const blockingInit = findBlockingInitContainer(state, sandbox)?.name;
  let isBlocked = false;
  // Containers are created concurrently but started in order, because a postStart hook blocks the containers after it.
  let earlierIsStarting = false;
  for (const container of podContainers(state.pod)) {
    const { name, role } = container;
    const run = latestRun(state, name);
    const mayStart = role === 'ephemeral' || (role === 'init' ? name === blockingInit : !isBlocked);
    isBlocked ||= name === blockingInit;
    const starting = isStarting(state, name);
    let next: Action | undefined;
    if (run?.state === 'running') yield* computeRunningActions(state, container, run);
    else if (mayStart && !starting && state.volumes !== 'missing') next = computeStartAction(state, container, sandbox);
    if (next && !(next.type === 'start' && role === 'main' && earlierIsStarting)) yield next;
    if (role === 'main') earlierIsStarting ||= starting || (next !== undefined && canStart(state, next));
  }
}

/** An interrupted container counts as starting until it is removed, so that it keeps its place in the start order. */
function isStarting({ inFlight, interrupted }: PodState, name: string): boolean {
  const starts = (action: Action): boolean =>
    (action.type === 'create' || action.type === 'start') && action.name === name;
  return interrupted.some(({ config }) => config.name === name) || [...inFlight.values()].some(starts);
}

/** Returns the next step for a container that isn't running, or undefined if it is finished or backing off. */
function computeStartAction(state: PodState, container: PodContainer, { id: sandboxId }: Sandbox): Action | undefined {
  const { name } = container;
  const run = latestRun(state, name);
  if (!run) return { type: 'create', name, sandboxId, attempt: 0, streak: 0 };
  if (run.state === 'created') return { type: run.sandboxId === sandboxId ? 'start' : 'remove', name, id: run.id };
  const initializesAgain = container.role === 'init' && run.sandboxId !== sandboxId;
  const { streak, until } = restartBackOff(state, container, run);
  if (!(initializesAgain || shouldRestart(state, container, run)) || until > state.now) return undefined;
  return { type: 'create', name, sandboxId, attempt: (run.config.attempt ?? 0) + 1, streak: streak + 1 };
}

/** Decides whether a running container must be stopped or resized. */
function computeRunningActions(state: PodState, container: PodContainer, { id, config }: Container): Action[] {
  const { name, spec } = container;
  const stop = (message: string, replace: boolean, graceSeconds?: JsonNumber): Action[] => {
    const killAt = state.now + (graceSeconds === undefined ? gracePeriodMs(state.pod) : 1000 * Number(graceSeconds));
    return [{ type: 'stop', name, id, killAt, after: [], replace, message }];
  };
  if (state.inFlight.has(actionKey({ type: 'stop', id }))) return [];

  const failed = state.probes.get(id)?.failed;
  const mayRestart = effectiveRestartPolicy(state.pod, container) !== 'Never';
  if (failed === 'postStart') return stop('FailedPostStartHook', mayRestart);
  if (failed) {
    const message = `Container ${name} failed ${failed === 'livenessProbe' ? 'liveness' : 'startup'} probe`;
    const grace = spec[failed]?.terminationGracePeriodSeconds;
    return stop(mayRestart ? `${message}, will be restarted` : message, mayRestart, grace);
  }
  if (config.imageName !== spec.image) return stop(`Container ${name} definition changed, will be restarted`, true);
  if (state.replaced.has(id)) return stop(`Stopping container ${name}`, true);

  const changed = changedResources(state.pod, spec, config.resources);
  const needsRestart = spec.resizePolicy?.some(
    ({ resourceName, restartPolicy }) => restartPolicy === 'RestartContainer' && changed.includes(resourceName),
  );
  if (needsRestart) return stop(`Container ${name} resize requires restart`, true);
  return changed.length > 0 ? [{ type: 'resize', name, id }] : [];
}

/** Yields the removal of interrupted containers, of old runs, and of old sandboxes that have become empty. */
function* computeGarbage(state: PodState): Generator<Action> {
  for (const { id, config } of state.interrupted) yield { type: 'remove', name: config.name, id };
  for (const { name } of podContainers(state.pod)) {
    const started = runsOf(state, name).filter((run) => run.state !== 'created');
    for (const { id } of started.slice(MAX_RUNS_PER_CONTAINER)) yield { type: 'remove', name, id };
  }
  for (const { id } of state.sandboxes.slice(1)) {
    const isEmpty = !state.containers.some((container) => container.sandboxId === id);
    if (isEmpty && state.stoppedSandboxes.has(id)) yield { type: 'remove-sandbox', id };
  }
}

// Termination, like kubelet's SyncTerminatingPod and SyncTerminatedPod.

/** Returns the time at which the remaining containers are killed, or undefined if the Pod isn't terminating. */
function killDeadline(state: PodState): number | undefined {
  const times = [state.stopRequest?.killAt, state.failure?.killAt].filter((time) => time !== undefined);
  if (times.length > 0) return Math.min(...times);
  return terminalPhase(state) ? state.now + gracePeriodMs(state.pod) : undefined;
}

/** Whether the Pod will never run again. A host shutdown doesn't finish a Pod that has work left. */
export function isFinished(state: PodState): boolean {
  return state.stopRequest?.cause === 'deletion' || state.failure !== undefined || terminalPhase(state) !== undefined;
}

/** Whether no container is running or about to start, and every sandbox is stopped. */
export function isTerminated(state: PodState): boolean {
  return isIdle(state) && state.sandboxes.every(({ id }) => state.stoppedSandboxes.has(id));
}

function isIdle(state: PodState): boolean {
  const allExited = state.containers.every((container) => container.state === 'exited');
  return allExited && !isInFlight(state, 'run-sandbox', 'create', 'start');
}

function computeTerminationActions(state: PodState, killAt: number): Action[] {
  if (!isTerminated(state)) return computeKillActions(state, killAt, !isFinished(state));
  const canRemoveVolumes = isFinished(state) && state.volumes !== 'removed' && !isInFlight(state, 'prepare-volumes');
  return canRemoveVolumes ? [{ type: 'remove-volumes' }] : [];
}

/** Stops the containers, with the sidecars last and in reverse order. Once all have exited, it stops the sandboxes. */
function computeKillActions(state: PodState, killAt: number, replace: boolean): Action[] {
  if (isIdle(state)) {
    return state.sandboxes.flatMap(({ id }) => (state.stoppedSandboxes.has(id) ? [] : [{ type: 'stop-sandbox', id }]));
  }
  const sidecars = podContainers(state.pod, 'sidecar').reverse();
  const stopOrder = [...podContainers(state.pod, 'init', 'main', 'ephemeral'), ...sidecars];
  const earlier: string[] = [];
  return stopOrder.flatMap((container): Action[] => {
    const { name } = container;
    const run = latestRun(state, name);
    if (!run || run.state === 'exited') return [];
    const { id } = run;
    if (run.state === 'created') {
      const keys = [actionKey({ type: 'create', name }), actionKey({ type: 'start', id })];
      return keys.some((key) => state.inFlight.has(key)) ? [] : [{ type: 'remove', name, id }];
    }
    const after = container.role === 'sidecar' ? [...earlier] : [];
    if (container.role !== 'ephemeral') earlier.push(id);
    const willRunAgain = replace && effectiveRestartPolicy(state.pod, container) !== 'Never';
    return [{ type: 'stop', name, id, killAt, after, replace: willRunAgain, message: `Stopping container ${name}` }];
  });
}
