// Generates a Pod's status from its state, like kubelet's generateAPIPodStatus. These functions are pure.
import { formatDuration } from '../../../base/duration.ts';
import { getQosClass } from '../../../kube/machinery/pod.ts';
import { timestamp } from '../../../kube/types/meta.ts';
import type { Container } from '../../../runtime/runtime.ts';
import {
  type ContainerStatus,
  findContainer,
  formatPod,
  isInitContainer,
  isTerminal,
  type PodCondition,
  type PodContainer,
  podContainers,
  type PodStatus,
  type Reason,
} from '../../pod/spec.ts';
import { changedResources } from '../runtime-config/cgroups.ts';
import { isFinished, isTerminated } from './pod-actions.ts';
import { actionKey, findBlockingInitContainer, latestRun, type PodState, readySandbox, runsOf } from './pod-state.ts';
import { restartBackOff, shouldRestart, terminalPhase } from './restart.ts';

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

// Generates the Pod conditions that the kubelet owns, with kubelet's reasons and messages.

interface ConditionInputs {
  readonly phase: string;
  readonly statuses: ReadonlyMap<string, ContainerStatus>;
  readonly pendingResize?: Reason;
  readonly previous?: PodStatus;
}

type ConditionState = Pick<PodCondition, 'status' | 'reason' | 'message'>;

const TRUE: ConditionState = { status: 'True' };

const KUBELET_CONDITION_TYPES = [
  'PodResizePending',
  'PodResizeInProgress',
  'PodReadyToStartContainers',
  'Initialized',
  'Ready',
  'ContainersReady',
  'PodScheduled',
] as const;

/** Adds the conditions of `stored` that the kubelet doesn't own, such as those of readiness gates. */
export function mergeConditions(status: PodStatus, stored: PodStatus | undefined): PodStatus {
  const others = (stored?.conditions ?? []).filter(({ type }) => !KUBELET_CONDITION_TYPES.some((own) => own === type));
  return { ...status, conditions: [...others, ...(status.conditions ?? [])] };
}

export function generateConditions(podState: PodState, inputs: ConditionInputs): PodCondition[] {
  const containersReady = containersReadyCondition(podState, inputs);
  const resizeError = findResizeError(podState);
  const states: Record<(typeof KUBELET_CONDITION_TYPES)[number], ConditionState | undefined> = {
    PodResizePending: inputs.pendingResize && { ...TRUE, ...inputs.pendingResize },
    PodResizeInProgress: resizeError && { ...TRUE, reason: 'Error', message: resizeError.message },
    PodReadyToStartContainers: readySandbox(podState) ? TRUE : { status: 'False' },
    Initialized: initializedCondition(podState, inputs),
    Ready: containersReady.status === 'True' ? readinessGatesCondition(podState) : containersReady,
    ContainersReady: containersReady,
    PodScheduled: TRUE,
  };
  return Object.entries(states).flatMap(([type, state]) => {
    if (!state) return [];
    const before = inputs.previous?.conditions?.find((each) => each.type === type && each.status === state.status);
    const lastTransitionTime = before?.lastTransitionTime ?? timestamp(podState.wallNow);
    return [{ type, observedGeneration: podState.pod.metadata.generation, ...state, lastTransitionTime }];
  });
}

function findResizeError({ pod, containers, syncErrors }: PodState): Reason | undefined {
  return containers.flatMap(({ id, state, config }) => {
    const syncError = state === 'running' ? syncErrors.get(actionKey({ type: 'resize', id })) : undefined;
    const spec = syncError && findContainer(pod, config.name)?.spec;
    return spec && changedResources(pod, spec, config.resources).length > 0 ? syncError : [];
  })[0];
}

function initializedCondition(podState: PodState, { phase }: ConditionInputs): ConditionState {
  if (phase === 'Succeeded') return { ...TRUE, reason: 'PodCompleted' };
  if (podState.pod.spec.containers.some(({ name }) => latestRun(podState, name))) return TRUE;
  const initContainers = podContainers(podState.pod).filter(isInitContainer);
  const sandbox = podState.sandboxes[0];
  const blocking = sandbox ? findBlockingInitContainer(podState, sandbox) : initContainers[0];
  if (!blocking) return TRUE;
  const message = `containers with incomplete status: ${formatNames(initContainers.slice(initContainers.findIndex(({ name }) => name === blocking.name)))}`;
  return { status: 'False', reason: 'ContainersNotInitialized', message };
}

function containersReadyCondition(podState: PodState, { phase, statuses }: ConditionInputs): ConditionState {
  if (phase === 'Succeeded') return { status: 'False', reason: 'PodCompleted' };
  if (phase === 'Failed') return { status: 'False', reason: 'PodFailed' };
  const unready = podContainers(podState.pod).filter(
    ({ role, name }) => (role === 'main' || role === 'sidecar') && !statuses.get(name)?.ready,
  );
  if (unready.length === 0) return TRUE;
  const message = `containers with unready status: ${formatNames(unready)}`;
  return { status: 'False', reason: 'ContainersNotReady', message };
}

function readinessGatesCondition({ pod }: PodState): ConditionState {
  const messages = (pod.spec.readinessGates ?? []).flatMap(({ conditionType }) => {
    const status = pod.status?.conditions?.find(({ type }) => type === conditionType)?.status;
    if (status === undefined)
      return [`corresponding condition of pod readiness gate "${conditionType}" does not exist.`];
    return status === 'True'
      ? []
      : [`the status of pod readiness gate "${conditionType}" is not "True", but ${status}`];
  });
  return messages.length === 0
    ? TRUE
    : { status: 'False', reason: 'ReadinessGatesNotReady', message: messages.join(', ') };
}

function formatNames(members: readonly PodContainer[]): string {
  return `[${members.map(({ name }) => name).join(' ')}]`;
}
