// Generates a Pod's status from its state, like kubelet's generateAPIPodStatus. These functions are pure.
import { formatDuration, MILLISECOND } from '../../../base/duration.ts';
import { formatInterfaces, INTERFACES_CONDITION } from '../../../kube/machinery/interfaces.ts';
import { getQosClass } from '../../../kube/machinery/pod.ts';
import { isPodTerminal } from '../../../kube/types/core.ts';
import { timestamp } from '../../../kube/types/meta.ts';
import type { Container } from '../../../runtime/runtime.ts';
import {
  type ContainerStatus,
  findContainer,
  formatPod,
  type PodCondition,
  type PodContainer,
  podContainers,
  type PodStatus,
  type Reason,
  type Role,
} from '../../pod/spec.ts';
import { changedResources } from '../runtime-config/cgroups.ts';
import { isFinished, isTerminated } from './pod-actions.ts';
import { actionKey, findBlockingInitContainer, latestRun, type PodState, readySandbox, runsOf } from './pod-state.ts';
import { restartBackOff, shouldRestart, terminalPhase } from './restart.ts';

type ContainerState = NonNullable<ContainerStatus['state']>;

interface StatusInputs {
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

export function generatePodStatus(state: PodState, inputs: StatusInputs): PodStatus {
  const { pod } = state;
  // A new worker doesn't yet know that a finished Pod's sandbox is stopped, so it trusts the last status.
  const ended = isFinished(state) && (isTerminated(state) || isPodTerminal({ status: inputs.previous }));
  const statusesOf = (...roles: Role[]): ContainerStatus[] =>
    podContainers(pod, ...roles).map((container) => generateContainerStatus(state, container, inputs));
  const [init, main, ephemeral] = [statusesOf('init', 'sidecar'), statusesOf('main'), statusesOf('ephemeral')];
  const phase = ended ? finalPhase(state) : main.every(hasStarted) ? 'Running' : 'Pending';
  if (ended) terminateWaitingContainers(init, main);
  const podIps = getPodIps(state, inputs);
  return {
    observedGeneration: pod.metadata.generation,
    phase,
    conditions: generateConditions(state, { ...inputs, phase, statuses: [...init, ...main] }),
    reason: ended ? state.failure?.reason : undefined,
    message: ended ? state.failure?.message : undefined,
    hostIP: inputs.hostIps[0],
    hostIPs: inputs.hostIps.map((ip) => ({ ip })),
    podIP: podIps[0],
    podIPs: podIps.length > 0 ? podIps.map((ip) => ({ ip })) : undefined,
    startTime: timestamp(state.startTime),
    initContainerStatuses: init.length > 0 ? init : undefined,
    containerStatuses: main,
    ephemeralContainerStatuses: ephemeral.length > 0 ? ephemeral : undefined,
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

function finalPhase(state: PodState): 'Succeeded' | 'Failed' {
  if (state.failure) return 'Failed';
  const main = state.pod.spec.containers.map(({ name }) => latestRun(state, name));
  return terminalPhase(state) ?? (main.every((run) => run?.exit?.code === 0) ? 'Succeeded' : 'Failed');
}

function getPodIps(state: PodState, { hostIps, previous }: StatusInputs): readonly string[] {
  if (state.pod.spec.hostNetwork) return hostIps;
  return readySandbox(state)?.ips ?? (isFinished(state) ? (previous?.podIPs ?? []).map(({ ip }) => ip) : []);
}

export function formatContainerId(container: Container): string {
  return `lxpod://${container.id}`;
}

function generateContainerStatus(state: PodState, container: PodContainer, inputs: StatusInputs): ContainerStatus {
  const { name, spec, role } = container;
  // As under kubelet, a container isn't reported as running until its postStart hook has finished.
  const isReported = (run: Container): boolean =>
    run.state === 'running' ? !state.inFlight.has(actionKey({ type: 'start', id: run.id })) : run.state === 'exited';
  const [run, earlier] = runsOf(state, name).filter(isReported);
  const waiting = waitingState(state, container, run);
  const probes = run?.state === 'running' ? state.probes.get(run.id) : undefined;
  const last = waiting ? run : earlier;
  const resizable = role === 'main' || role === 'sidecar';
  return {
    name,
    state: run && !waiting ? toContainerState(run, inputs) : { waiting },
    lastState: last ? toContainerState(last, inputs) : {},
    ready:
      role === 'init'
        ? run?.exit?.code === 0
        : role !== 'ephemeral' && !!probes?.started && probes.ready && !run?.paused,
    started: probes?.started ?? false,
    restartCount: run?.config.attempt ?? 0,
    image: run?.config.imageName ?? spec.image ?? '',
    imageID: run?.imageRef ?? '',
    containerID: run && formatContainerId(run),
    allocatedResources: resizable ? spec.resources?.requests : undefined,
    resources: run && role !== 'ephemeral' ? appliedResources(state, container, run, inputs) : undefined,
    stopSignal: spec.lifecycle?.stopSignal && run?.stopSignal,
    user: run?.user && { linux: { uid: run.user.uid, gid: run.user.gid, supplementalGroups: [...run.user.groups] } },
    volumeMounts: spec.volumeMounts?.map(({ name, mountPath, readOnly, recursiveReadOnly = 'Disabled' }) => ({
      name,
      mountPath,
      ...(readOnly && { readOnly, recursiveReadOnly: recursiveReadOnly === 'Disabled' ? 'Disabled' : 'Enabled' }),
    })),
  };
}

/** Until a resize has been carried out, the container has the resources that were last reported. */
function appliedResources(
  state: PodState,
  { spec }: PodContainer,
  run: Container,
  { previous }: StatusInputs,
): ContainerStatus['resources'] {
  const statuses = isResizing(state, run)
    ? [...(previous?.initContainerStatuses ?? []), ...(previous?.containerStatuses ?? [])]
    : [];
  return statuses.find(({ containerID }) => containerID === formatContainerId(run))?.resources ?? spec.resources ?? {};
}

function isResizing({ pod }: PodState, { state, config }: Container): boolean {
  const spec = state === 'running' ? findContainer(pod, config.name)?.spec : undefined;
  return spec !== undefined && changedResources(pod, spec, config.resources).length > 0;
}

/** Returns the container's waiting reason, or undefined if the status should show the state of `run`. */
function waitingState(state: PodState, container: PodContainer, run: Container | undefined): ContainerState['waiting'] {
  const errorOf = (action: Parameters<typeof actionKey>[0]): Reason | undefined =>
    state.syncErrors.get(actionKey(action));
  const rootError = run && !isFinished(state) && errorOf({ type: 'keep-root', id: run.id });
  if (rootError && run.state !== 'running') return { reason: 'FailedKeepRoot', message: rootError.message };
  if (run && (isFinished(state) || !run.exit)) return undefined;
  const createError = errorOf({ type: 'create', name: container.name });
  if (createError) return { reason: createError.reason, message: createError.message };
  if (!run) {
    const reason = state.pod.spec.initContainers?.length ? 'PodInitializing' : 'ContainerCreating';
    return { reason, message: (errorOf({ type: 'prepare-volumes' }) ?? errorOf({ type: 'run-sandbox' }))?.message };
  }
  const { delayMs, until } = restartBackOff(state, container, run);
  if (!shouldRestart(state, container, run) || until <= state.now) return undefined;
  const delay = formatDuration(BigInt(delayMs) * MILLISECOND);
  const message = `back-off ${delay} restarting failed container=${container.name} pod=${formatPod(state.pod)}`;
  return { reason: 'CrashLoopBackOff', message };
}

function toContainerState(run: Container, { messages }: StatusInputs): ContainerState {
  const startedAt = timestamp(run.startedAt ?? run.createdAt);
  if (!run.exit) return { running: { startedAt } };
  const { code, reason, finishedAt } = run.exit;
  const message = [run.exit.message, messages.get(run.id)].filter(Boolean).join(': ') || undefined;
  const times = { startedAt, finishedAt: timestamp(finishedAt) };
  return { terminated: { exitCode: code, reason, message, ...times, containerID: formatContainerId(run) } };
}

// The Pod conditions that the kubelet owns, with kubelet's reasons and messages.

type ConditionInputs = StatusInputs & { readonly phase: string; readonly statuses: readonly ContainerStatus[] };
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
  INTERFACES_CONDITION,
] as const;

/** Adds the conditions of `stored` that the kubelet doesn't own, such as those of readiness gates. */
export function mergeConditions(status: PodStatus, stored: PodStatus | undefined): PodStatus {
  const own: string[] = [...KUBELET_CONDITION_TYPES, ...(status.conditions ?? []).map(({ type }) => type)];
  const others = (stored?.conditions ?? []).filter(({ type }) => !own.includes(type));
  return { ...status, conditions: [...others, ...(status.conditions ?? [])] };
}

function generateConditions(state: PodState, inputs: ConditionInputs): PodCondition[] {
  const containersReady = containersReadyCondition(state, inputs);
  const disruption = inputs.phase === 'Failed' ? state.failure?.disruption : undefined;
  const conditions: Record<(typeof KUBELET_CONDITION_TYPES)[number] | 'DisruptionTarget', ConditionState | undefined> =
    {
      DisruptionTarget: disruption ? { ...TRUE, reason: 'TerminationByKubelet', message: disruption } : undefined,
      PodResizePending: inputs.pendingResize && { ...TRUE, ...inputs.pendingResize },
      PodResizeInProgress: resizeCondition(state),
      PodReadyToStartContainers: readySandbox(state) ? TRUE : { status: 'False' },
      Initialized: initializedCondition(state, inputs),
      Ready: containersReady.status === 'True' ? readinessGatesCondition(state) : containersReady,
      ContainersReady: containersReady,
      PodScheduled: TRUE,
      [INTERFACES_CONDITION]: interfacesCondition(state),
    };
  return Object.entries(conditions).flatMap(([type, condition]) => {
    if (!condition) return [];
    const before = inputs.previous?.conditions?.find((each) => each.type === type && each.status === condition.status);
    const lastTransitionTime = before?.lastTransitionTime ?? timestamp(state.wallNow);
    return [{ type, observedGeneration: state.pod.metadata.generation, ...condition, lastTransitionTime }];
  });
}

/** `podIPs` can't hold the cards' addresses: it has one for each IP family, and Services lead there. */
function interfacesCondition(state: PodState): ConditionState | undefined {
  const cards = readySandbox(state)?.cards;
  if (!cards) return undefined;
  const message = formatInterfaces(cards);
  return cards.some(({ problem }) => problem)
    ? { status: 'False', reason: 'InterfaceNotReady', message }
    : { ...TRUE, message };
}

function resizeCondition(state: PodState): ConditionState | undefined {
  const resizing = state.containers.filter((run) => isResizing(state, run));
  const [error] = resizing.flatMap(({ id }) => state.syncErrors.get(actionKey({ type: 'resize', id })) ?? []);
  return error ? { ...TRUE, reason: 'Error', message: error.message } : resizing[0] && TRUE;
}

function initializedCondition(state: PodState, { phase }: ConditionInputs): ConditionState {
  if (phase === 'Succeeded') return { ...TRUE, reason: 'PodCompleted' };
  if (state.pod.spec.containers.some(({ name }) => latestRun(state, name))) return TRUE;
  const initContainers = podContainers(state.pod, 'init', 'sidecar');
  const sandbox = state.sandboxes[0];
  const blocking = sandbox ? findBlockingInitContainer(state, sandbox) : initContainers[0];
  if (!blocking) return TRUE;
  const incomplete = initContainers.slice(initContainers.findIndex(({ name }) => name === blocking.name));
  const message = `containers with incomplete status: ${formatNames(incomplete)}`;
  return { status: 'False', reason: 'ContainersNotInitialized', message };
}

function containersReadyCondition(state: PodState, { phase, statuses }: ConditionInputs): ConditionState {
  if (phase === 'Succeeded') return { status: 'False', reason: 'PodCompleted' };
  if (phase === 'Failed') return { status: 'False', reason: 'PodFailed' };
  const ready = statuses.filter((status) => status.ready).map(({ name }) => name);
  const unready = podContainers(state.pod, 'sidecar', 'main').filter(({ name }) => !ready.includes(name));
  if (unready.length === 0) return TRUE;
  const message = `containers with unready status: ${formatNames(unready)}`;
  return { status: 'False', reason: 'ContainersNotReady', message };
}

function readinessGatesCondition({ pod }: PodState): ConditionState {
  const messages = (pod.spec.readinessGates ?? []).flatMap(({ conditionType: gate }) => {
    const status = pod.status?.conditions?.find(({ type }) => type === gate)?.status;
    if (status === undefined) return `corresponding condition of pod readiness gate "${gate}" does not exist.`;
    return status === 'True' ? [] : `the status of pod readiness gate "${gate}" is not "True", but ${status}`;
  });
  if (messages.length === 0) return TRUE;
  return { status: 'False', reason: 'ReadinessGatesNotReady', message: messages.join(', ') };
}

function formatNames(containers: readonly PodContainer[]): string {
  return `[${containers.map(({ name }) => name).join(' ')}]`;
}
