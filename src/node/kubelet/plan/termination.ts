// The part of `computePodActions` that terminates a Pod, like kubelet's SyncTerminatingPod and SyncTerminatedPod.
import { gracePeriodMs, type PodContainer, podContainers } from '../../pod/spec.ts';
import { type Action, actionKey, isInFlight, latestRun, type PodState } from './pod-state.ts';
import { terminalPhase, effectiveRestartPolicy } from './restart.ts';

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
