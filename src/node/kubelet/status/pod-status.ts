// Generates a Pod's status from its state, like kubelet's generateAPIPodStatus. These functions are pure.
import { formatDuration } from '../../../base/duration.ts';
import { getQosClass } from '../../../kube/machinery/pod.ts';
import { timestamp } from '../../../kube/types/meta.ts';
import type { Container } from '../../../runtime/runtime.ts';
import {
  type ContainerStatus,
  formatPod,
  isInitContainer,
  isTerminal,
  type PodContainer,
  podContainers,
  type PodStatus,
  type Reason,
} from '../../pod/spec.ts';
import { actionKey, latestRun, type PodState, readySandbox, runsOf } from '../plan/pod-state.ts';
import { restartBackOff, shouldRestart, terminalPhase } from '../plan/restart.ts';
import { isFinished, isTerminated } from '../plan/termination.ts';
import { generateConditions } from './conditions.ts';

type State = NonNullable<ContainerStatus['state']>;

export interface StatusInputs {
  readonly hostIps: readonly string[];
  /** Termination messages, by container ID. */
  readonly messages: ReadonlyMap<string, string>;
  /** Why the resize that the Pod asks for has not been accepted. */
  readonly pendingResize?: Reason;
  /** The status that was last reported. */
  readonly previous?: PodStatus;
}

const NEVER_RAN = {
  exitCode: 137,
  reason: 'ContainerStatusUnknown',
  message: 'The container could not be located when the pod was terminated',
};

export function generatePodStatus(podState: PodState, inputs: StatusInputs): PodStatus {
  const { pod } = podState;
  const members = podContainers(pod);
  // After a daemon restart, the worker doesn't yet know that a finished Pod's sandbox is stopped. Trust the last
  // status.
  const ended = isFinished(podState) && (isTerminated(podState) || isTerminal(inputs.previous));
  const statuses = new Map(
    members.map((container) => [container.name, generateContainerStatus(podState, container, inputs)]),
  );
  const statusesOf = (wanted: (container: PodContainer) => boolean): ContainerStatus[] | undefined => {
    const list = members.filter(wanted).flatMap(({ name }) => statuses.get(name) ?? []);
    return list.length > 0 ? list : undefined;
  };
  const main = statusesOf(({ role }) => role === 'main') ?? [];
  const phase = ended ? finalPhase(podState) : main.every(hasStarted) ? 'Running' : 'Pending';
  if (ended) terminateWaitingContainers(statusesOf(isInitContainer) ?? [], main);
  const podIps = getPodIps(podState, inputs);
  return {
    observedGeneration: pod.metadata.generation,
    phase,
    conditions: generateConditions(podState, { ...inputs, phase, statuses }),
    reason: ended ? podState.failure?.reason : undefined,
    message: ended ? podState.failure?.message : undefined,
    hostIP: inputs.hostIps[0],
    hostIPs: inputs.hostIps.map((ip) => ({ ip })),
    podIP: podIps[0],
    podIPs: podIps.length > 0 ? podIps.map((ip) => ({ ip })) : undefined,
    startTime: timestamp(podState.startTime),
    initContainerStatuses: statusesOf(isInitContainer),
    containerStatuses: main,
    ephemeralContainerStatuses: statusesOf(({ role }) => role === 'ephemeral'),
    qosClass: getQosClass(pod.spec),
  };
}

function hasStarted({ state, lastState }: ContainerStatus): boolean {
  return !state?.waiting || lastState?.terminated !== undefined;
}

/** In a finished Pod, kubelet reports the containers that were next to start as terminated instead of waiting. */
function terminateWaitingContainers(init: readonly ContainerStatus[], main: readonly ContainerStatus[]): void {
  const last = init.at(-1);
  const wasInitialized = !last || last.state?.terminated?.exitCode === 0 || main.some(hasStarted);
  for (const status of wasInitialized ? main : init.slice(0, 1)) {
    if (status.state?.waiting) status.state = { terminated: NEVER_RAN };
  }
}

function finalPhase(podState: PodState): 'Succeeded' | 'Failed' {
  if (podState.failure) return 'Failed';
  const main = podState.pod.spec.containers.map(({ name }) => latestRun(podState, name));
  return terminalPhase(podState) ?? (main.every((run) => run?.exit?.code === 0) ? 'Succeeded' : 'Failed');
}

function getPodIps(podState: PodState, { hostIps, previous }: StatusInputs): readonly string[] {
  if (podState.pod.spec.hostNetwork) return hostIps;
  return readySandbox(podState)?.ips ?? (isFinished(podState) ? (previous?.podIPs ?? []).map(({ ip }) => ip) : []);
}

export function formatContainerId(container: Container): string {
  return `lxpod://${container.id}`;
}

function generateContainerStatus(podState: PodState, container: PodContainer, inputs: StatusInputs): ContainerStatus {
  const { name, spec, role } = container;
  // As under kubelet, a container isn't reported as running until its postStart hook has finished.
  const [run, earlier] = runsOf(podState, name).filter(
    ({ id, state }) =>
      state === 'exited' || (state === 'running' && !podState.inFlight.has(actionKey({ type: 'start', id }))),
  );
  const waiting = waitingState(podState, container, run);
  const probeStatus = run?.state === 'running' ? podState.probes.get(run.id) : undefined;
  const last = waiting ? run : earlier;
  const resizable = role === 'main' || role === 'sidecar';
  return {
    name,
    state: run && !waiting ? toContainerState(run, inputs) : { waiting },
    lastState: last ? toContainerState(last, inputs) : {},
    ready:
      role === 'init' ? run?.exit?.code === 0 : role !== 'ephemeral' && !!probeStatus?.started && probeStatus.ready,
    started: probeStatus?.started ?? false,
    restartCount: run?.config.attempt ?? 0,
    image: run?.config.imageName ?? spec.image ?? '',
    imageID: run?.imageRef ?? '',
    containerID: run && formatContainerId(run),
    allocatedResources: resizable ? spec.resources?.requests : undefined,
    resources: run && role !== 'ephemeral' ? (spec.resources ?? {}) : undefined,
    stopSignal: spec.lifecycle?.stopSignal && run?.stopSignal,
    user: run?.user && { linux: { uid: run.user.uid, gid: run.user.gid, supplementalGroups: [...run.user.groups] } },
    volumeMounts: spec.volumeMounts?.map(({ name, mountPath, readOnly, recursiveReadOnly = 'Disabled' }) => ({
      name,
      mountPath,
      ...(readOnly && { readOnly, recursiveReadOnly: recursiveReadOnly === 'Disabled' ? 'Disabled' : 'Enabled' }),
    })),
  };
}

/** Returns the container's waiting reason, or undefined if the status should show the state of `run`. */
function waitingState(podState: PodState, container: PodContainer, run: Container | undefined): State['waiting'] {
  const keepRootError =
    run && !isFinished(podState) && podState.syncErrors.get(actionKey({ type: 'keep-root', id: run.id }));
  if (keepRootError && run.state !== 'running') return { reason: 'FailedKeepRoot', message: keepRootError.message };
  if (run && (isFinished(podState) || !run.exit)) return undefined;
  const syncError = podState.syncErrors.get(actionKey({ type: 'create', name: container.name }));
  if (syncError) return { reason: syncError.reason, message: syncError.message };
  if (!run) {
    const podError =
      podState.syncErrors.get(actionKey({ type: 'prepare-volumes' })) ??
      podState.syncErrors.get(actionKey({ type: 'run-sandbox' }));
    const reason = podState.pod.spec.initContainers?.length ? 'PodInitializing' : 'ContainerCreating';
    return { reason, message: podError?.message };
  }
  const { delayMs, until } = restartBackOff(podState, container, run);
  if (!shouldRestart(podState, container, run) || until <= podState.now) return undefined;
  const message = `back-off ${formatDuration(BigInt(delayMs) * 1_000_000n)} restarting failed container=${container.name} pod=${formatPod(podState.pod)}`;
  return { reason: 'CrashLoopBackOff', message };
}

function toContainerState(run: Container, { messages }: StatusInputs): State {
  const startedAt = timestamp(run.startedAt ?? run.createdAt);
  if (!run.exit) return { running: { startedAt } };
  const { code, reason, finishedAt } = run.exit;
  const message = [run.exit.message, messages.get(run.id)].filter(Boolean).join(': ') || undefined;
  const times = { startedAt, finishedAt: timestamp(finishedAt) };
  return { terminated: { exitCode: code, reason, message, ...times, containerID: formatContainerId(run) } };
}
