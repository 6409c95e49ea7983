// Generates the Pod conditions that the kubelet owns, with kubelet's reasons and messages.
import { timestamp } from '../../../kube/types/meta.ts';
import {
  type ContainerStatus,
  findContainer,
  isInitContainer,
  type PodCondition,
  type PodContainer,
  podContainers,
  type PodStatus,
  type Reason,
} from '../../pod/spec.ts';
import { actionKey, findBlockingInitContainer, latestRun, type PodState, readySandbox } from '../plan/pod-state.ts';
import { changedResources } from '../runtime-config/cgroups.ts';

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
