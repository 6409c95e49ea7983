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
  findBlockingInitContainer,
  isInFlight,
  type KeepRootAction,
  latestRun,
  type PodState,
  readySandbox,
  runsOf,
  type StopAction,
} from './pod-state.ts';
import { effectiveRestartPolicy, restartBackOff, shouldRestart, terminalPhase } from './restart.ts';

export interface PodActions {
  /** The actions to start now. They may run concurrently. */
  readonly actions: readonly Action[];
  /** When to compute the actions again even if nothing changes, on the monotonic clock. */
  readonly wakeAt?: number;
  /**
   * `ending` means that no container may start. `down` means that none runs either, and that the sandboxes are stopped.
   */
  readonly stage: 'up' | 'ending' | 'down';
}

const DEADLINE_EXCEEDED = {
  type: 'fail',
  reason: 'DeadlineExceeded',
  message: 'Pod was active on the node longer than the specified deadline',
} as const;

/** Keep the latest run, and the previous one for `lastState` and `logs --previous`. */
const MAX_RUNS_PER_CONTAINER = 2;

export function computePodActions(podState: PodState): PodActions {
  const killAt = killDeadline(podState);
  const keepActions = rootsToKeep(podState);
  const others = killAt === undefined ? computeRunActions(podState) : computeTerminationActions(podState, killAt);
  const wanted = [
    ...keepActions,
    ...others.filter((action) => !keepActions.some((keep) => mustWaitForRoot(podState, action, keep))),
    ...computeGarbage(podState),
  ];
  const times = [
    ...wanted.map((action) => podState.syncErrors.get(actionKey(action))?.retryAt ?? Infinity),
    ...(killAt === undefined ? [activeDeadline(podState), ...restartTimes(podState)] : []),
  ];
  const wakeAt = Math.min(...times.filter((time) => time > podState.now));
  return {
    actions: wanted.filter((action) => canStart(podState, action)),
    wakeAt: Number.isFinite(wakeAt) ? wakeAt : undefined,
    stage: killAt === undefined ? 'up' : isTerminated(podState) ? 'down' : 'ending',
  };
}

/** Returns an action for each root that the Pod asks to keep and that has no PVC yet. */
export function rootsToKeep(podState: PodState): KeepRootAction[] {
  if (!keepsRoots(podState.pod)) return [];
  return podContainers(podState.pod).flatMap(({ name, role }) => {
    const run = latestRun(podState, name);
    return run?.root === 'instance' && role !== 'ephemeral' ? [{ type: 'keep-root', name, id: run.id }] : [];
  });
}

/**
 * Whether `action` must wait until `keep` has created the root's PVC. A container can't start before that. Its removal
 * waits too, unless the attempt has failed, so that a rejected PVC doesn't block the Pod's deletion.
 */
function mustWaitForRoot(podState: PodState, action: Action, keep: KeepRootAction): boolean {
  if (action.type === 'create' || action.type === 'start') return action.name === keep.name;
  return action.type === 'remove' && action.id === keep.id && !podState.syncErrors.has(actionKey(keep));
}

/**
 * False while the same action is running or backing off. Only a stop with an earlier deadline replaces a running one.
 */
function canStart(podState: PodState, action: Action): boolean {
  const inFlight = podState.inFlight.get(actionKey(action));
  if (inFlight) return inFlight.type === 'stop' && action.type === 'stop' && action.killAt < inFlight.killAt;
  return (podState.syncErrors.get(actionKey(action))?.retryAt ?? 0) <= podState.now;
}

function activeDeadline({ pod, startTime, toMonotonic }: PodState): number {
  return toMonotonic(startTime) + 1000 * Number(pod.spec.activeDeadlineSeconds ?? Infinity);
}

function restartTimes(podState: PodState): number[] {
  return podContainers(podState.pod).flatMap((container) => {
    const run = latestRun(podState, container.name);
    return run && shouldRestart(podState, container, run) ? [restartBackOff(podState, container, run).until] : [];
  });
}

/** Computes the actions for a Pod that should be running. */
function computeRunActions(podState: PodState): Action[] {
  if (podState.now >= activeDeadline(podState)) return [DEADLINE_EXCEEDED];
  if (isInFlight(podState, 'run-sandbox')) return [];
  const sandbox = readySandbox(podState);
  const volumes: Action[] = podState.volumes === 'ready' ? [] : [{ type: 'prepare-volumes' }];
  return [...volumes, ...(sandbox ? computeContainerActions(podState, sandbox) : computeSandboxActions(podState))];
}

/** For a Pod with no ready sandbox: stops what is left of the old one, and then creates a new one. */
function computeSandboxActions(podState: PodState): Action[] {
  const killActions = computeKillActions(podState, {
    killAt: podState.now + gracePeriodMs(podState.pod),
    replace: true,
  });
  if (!isTerminated(podState) || podState.volumes === 'missing') return killActions;
  const last = podState.sandboxes[0];
  return [{ type: 'run-sandbox', attempt: last ? (last.config.attempt ?? 0) + 1 : 0 }];
}

function* computeContainerActions(podState: PodState, sandbox: Sandbox): Generator<Action> {
  const blockingInit = findBlockingInitContainer(podState, sandbox)?.name;
  let isBlocked = false;
  // Containers are created concurrently but started in order, because a postStart hook blocks the containers after it.
  let earlierIsStarting = false;
  for (const container of podContainers(podState.pod)) {
    const { name, role } = container;
    const run = latestRun(podState, name);
    const mayStart = role === 'ephemeral' || (role === 'init' ? name === blockingInit : !isBlocked);
    isBlocked ||= name === blockingInit;
    const starting = isStarting(podState, name);
    let next: Action | undefined;
    if (run?.state === 'running') yield* computeRunningActions(podState, container, run);
    else if (mayStart && !starting && podState.volumes !== 'missing')
      next = computeStartAction(podState, container, sandbox);
    if (next && !(next.type === 'start' && role === 'main' && earlierIsStarting)) yield next;
    if (role === 'main') earlierIsStarting ||= starting || (next !== undefined && canStart(podState, next));
  }
}

/** An interrupted container counts as starting until it is removed, so that it keeps its place in the start order. */
function isStarting({ inFlight, interrupted }: PodState, name: string): boolean {
  return (
    interrupted.some(({ config }) => config.name === name) ||
    [...inFlight.values()].some(
      (action) => (action.type === 'create' || action.type === 'start') && action.name === name,
    )
  );
}

/** Returns the next step for a container that isn't running, or undefined if it is finished or backing off. */
function computeStartAction(
  podState: PodState,
  container: PodContainer,
  { id: sandboxId }: Sandbox,
): Action | undefined {
  const { name } = container;
  const run = latestRun(podState, name);
  if (!run) return { type: 'create', name, sandboxId, attempt: 0, streak: 0 };
  if (run.state === 'created') return { type: run.sandboxId === sandboxId ? 'start' : 'remove', name, id: run.id };
  const initializesAgain = container.role === 'init' && run.sandboxId !== sandboxId;
  const { streak, until } = restartBackOff(podState, container, run);
  if (!(initializesAgain || shouldRestart(podState, container, run)) || until > podState.now) return undefined;
  return { type: 'create', name, sandboxId, attempt: (run.config.attempt ?? 0) + 1, streak: streak + 1 };
}

/** Decides whether a running container must be stopped or resized. */
function computeRunningActions(podState: PodState, container: PodContainer, { id, config }: Container): Action[] {
  const { name, spec } = container;
  const stop = (message: string, replace: boolean, graceSeconds?: JsonNumber): StopAction[] => {
    const killAt =
      podState.now + (graceSeconds === undefined ? gracePeriodMs(podState.pod) : 1000 * Number(graceSeconds));
    return [{ type: 'stop', name, id, killAt, after: [], replace, message }];
  };
  if (podState.inFlight.has(actionKey({ type: 'stop', id }))) return [];

  const failed = podState.probes.get(id)?.failed;
  const mayRestart = effectiveRestartPolicy(podState.pod, container) !== 'Never';
  if (failed === 'postStart') return stop('FailedPostStartHook', mayRestart);
  if (failed) {
    const message = `Container ${name} failed ${failed === 'livenessProbe' ? 'liveness' : 'startup'} probe`;
    const grace = spec[failed]?.terminationGracePeriodSeconds;
    return stop(mayRestart ? `${message}, will be restarted` : message, mayRestart, grace);
  }
  if (config.imageName !== spec.image) return stop(`Container ${name} definition changed, will be restarted`, true);
  if (podState.replaced.has(id)) return stop(`Stopping container ${name}`, true);

  const changed = changedResources(podState.pod, spec, config.resources);
  const needsRestart = spec.resizePolicy?.some(
    ({ resourceName, restartPolicy }) => restartPolicy === 'RestartContainer' && changed.includes(resourceName),
  );
  if (needsRestart) return stop(`Container ${name} resize requires restart`, true);
  return changed.length > 0 ? [{ type: 'resize', name, id }] : [];
}

/** Yields the removal of interrupted containers, of old runs, and of old sandboxes that have become empty. */
function* computeGarbage(podState: PodState): Generator<Action> {
  for (const { id, config } of podState.interrupted) yield { type: 'remove', name: config.name, id };
  for (const { name } of podContainers(podState.pod)) {
    const started = runsOf(podState, name).filter((run) => run.state !== 'created');
    for (const { id } of started.slice(MAX_RUNS_PER_CONTAINER)) yield { type: 'remove', name, id };
  }
  for (const { id } of podState.sandboxes.slice(1)) {
    const isEmpty = !podState.containers.some((container) => container.sandboxId === id);
    if (isEmpty && podState.stoppedSandboxes.has(id)) yield { type: 'remove-sandbox', id };
  }
}

// The part of `computePodActions` that terminates a Pod, like kubelet's SyncTerminatingPod and SyncTerminatedPod.

/** Returns the time at which the remaining containers are killed, or undefined if the Pod isn't terminating. */
export function killDeadline(podState: PodState): number | undefined {
  const times = [podState.stopRequest?.killAt, podState.failure?.killAt].filter((time) => time !== undefined);
  if (times.length > 0) return Math.min(...times);
  return terminalPhase(podState) ? podState.now + gracePeriodMs(podState.pod) : undefined;
}

/** Whether the Pod will never run again. A host shutdown doesn't finish a Pod that has work left. */
export function isFinished(podState: PodState): boolean {
  return (
    podState.stopRequest?.cause === 'deletion' ||
    podState.failure !== undefined ||
    terminalPhase(podState) !== undefined
  );
}

/** Whether no container is running or about to start, and every sandbox is stopped. */
export function isTerminated(podState: PodState): boolean {
  return isIdle(podState) && podState.sandboxes.every(({ id }) => podState.stoppedSandboxes.has(id));
}

function isIdle(podState: PodState): boolean {
  const allExited = podState.containers.every((container) => container.state === 'exited');
  return allExited && !isInFlight(podState, 'run-sandbox', 'create', 'start');
}

export function computeTerminationActions(podState: PodState, killAt: number): Action[] {
  if (!isTerminated(podState)) return computeKillActions(podState, { killAt, replace: !isFinished(podState) });
  const canRemoveVolumes =
    isFinished(podState) && podState.volumes !== 'removed' && !isInFlight(podState, 'prepare-volumes');
  return canRemoveVolumes ? [{ type: 'remove-volumes' }] : [];
}

/** Stops the containers, with the sidecars last and in reverse order. Once all have exited, it stops the sandboxes. */
export function computeKillActions(
  podState: PodState,
  { killAt, replace }: { killAt: number; replace: boolean },
): Action[] {
  if (isIdle(podState)) {
    return podState.sandboxes.flatMap(({ id }) =>
      podState.stoppedSandboxes.has(id) ? [] : [{ type: 'stop-sandbox', id }],
    );
  }
  const members = podContainers(podState.pod);
  const isSidecar = (container: PodContainer): boolean => container.role === 'sidecar';
  const stopOrder = [...members.filter((container) => !isSidecar(container)), ...members.filter(isSidecar).reverse()];
  const earlier: string[] = [];
  return stopOrder.flatMap((container): Action[] => {
    const { name } = container;
    const run = latestRun(podState, name);
    if (!run || run.state === 'exited') return [];
    const { id } = run;
    if (run.state === 'created') {
      const inUse = [actionKey({ type: 'create', name }), actionKey({ type: 'start', id })].some((key) =>
        podState.inFlight.has(key),
      );
      return inUse ? [] : [{ type: 'remove', name, id }];
    }
    const after = isSidecar(container) ? [...earlier] : [];
    if (container.role !== 'ephemeral') earlier.push(id);
    const willRunAgain = replace && effectiveRestartPolicy(podState.pod, container) !== 'Never';
    return [{ type: 'stop', name, id, killAt, after, replace: willRunAgain, message: `Stopping container ${name}` }];
  });
}
