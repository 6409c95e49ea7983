import { timestamp } from '../../../kube/types/types.ts';
import { changedResources } from '../config/resources.ts';
import {
  type ContainerStatus,
  type Member,
  memberNamed,
  membersOf,
  type PodCondition,
  type PodStatus,
  precedesMain,
} from '../spec.ts';
import { keyOf } from './action.ts';
import { initGate, latestRun, liveSandbox, type PodView, type Reason } from './view.ts';

interface Facts {
  readonly phase: string;
  readonly statuses: ReadonlyMap<string, ContainerStatus>;
  readonly resizeRefusal?: Reason;
  readonly previous?: PodStatus;
}

type Verdict = Pick<PodCondition, 'status' | 'reason' | 'message'>;

const TRUE: Verdict = { status: 'True' };

const OWN_TYPES = [
  'PodResizePending',
  'PodResizeInProgress',
  'PodReadyToStartContainers',
  'Initialized',
  'Ready',
  'ContainersReady',
  'PodScheduled',
] as const;

/** Adds the conditions that others have set in `stored`, such as those of readiness gates. */
export function withOthersConditions(status: PodStatus, stored: PodStatus | undefined): PodStatus {
  const others = (stored?.conditions ?? []).filter(({ type }) => !OWN_TYPES.some((own) => own === type));
  return { ...status, conditions: [...others, ...(status.conditions ?? [])] };
}

/** The node's own conditions. */
export function conditionsOf(view: PodView, facts: Facts): PodCondition[] {
  const containersReady = containersReadiness(view, facts);
  const resizeSetback = resizeSetbackOf(view);
  const verdicts: Record<(typeof OWN_TYPES)[number], Verdict | undefined> = {
    PodResizePending: facts.resizeRefusal && { ...TRUE, ...facts.resizeRefusal },
    PodResizeInProgress: resizeSetback && { ...TRUE, reason: 'Error', message: resizeSetback.message },
    PodReadyToStartContainers: liveSandbox(view) ? TRUE : { status: 'False' },
    Initialized: initialization(view, facts),
    Ready: containersReady.status === 'True' ? gateReadiness(view) : containersReady,
    ContainersReady: containersReady,
    PodScheduled: TRUE,
  };
  return Object.entries(verdicts).flatMap(([type, verdict]) => {
    if (!verdict) return [];
    const before = facts.previous?.conditions?.find((each) => each.type === type && each.status === verdict.status);
    const lastTransitionTime = before?.lastTransitionTime ?? timestamp(view.wallNow);
    return [{ type, observedGeneration: view.pod.metadata.generation, ...verdict, lastTransitionTime }];
  });
}

function resizeSetbackOf({ pod, containers, setbacks }: PodView): Reason | undefined {
  return containers.flatMap(({ id, state, config }) => {
    const setback = state === 'running' ? setbacks.get(keyOf({ type: 'resize', id })) : undefined;
    const spec = setback && memberNamed(pod, config.name)?.spec;
    return spec && changedResources(pod, spec, config.resources).length > 0 ? setback : [];
  })[0];
}

function initialization(view: PodView, { phase }: Facts): Verdict {
  if (phase === 'Succeeded') return { ...TRUE, reason: 'PodCompleted' };
  if (view.pod.spec.containers.some(({ name }) => latestRun(view, name))) return TRUE;
  const first = membersOf(view.pod).filter(precedesMain);
  const sandbox = view.sandboxes[0];
  const gate = sandbox ? initGate(view, sandbox) : first[0];
  if (!gate) return TRUE;
  const message = `containers with incomplete status: ${listed(first.slice(first.findIndex(({ name }) => name === gate.name)))}`;
  return { status: 'False', reason: 'ContainersNotInitialized', message };
}

function containersReadiness(view: PodView, { phase, statuses }: Facts): Verdict {
  if (phase === 'Succeeded') return { status: 'False', reason: 'PodCompleted' };
  if (phase === 'Failed') return { status: 'False', reason: 'PodFailed' };
  const unready = membersOf(view.pod).filter(
    ({ role, name }) => (role === 'main' || role === 'sidecar') && !statuses.get(name)?.ready,
  );
  if (unready.length === 0) return TRUE;
  const message = `containers with unready status: ${listed(unready)}`;
  return { status: 'False', reason: 'ContainersNotReady', message };
}

function gateReadiness({ pod }: PodView): Verdict {
  const faults = (pod.spec.readinessGates ?? []).flatMap(({ conditionType }) => {
    const status = pod.status?.conditions?.find(({ type }) => type === conditionType)?.status;
    if (status === undefined)
      return [`corresponding condition of pod readiness gate "${conditionType}" does not exist.`];
    return status === 'True'
      ? []
      : [`the status of pod readiness gate "${conditionType}" is not "True", but ${status}`];
  });
  return faults.length === 0 ? TRUE : { status: 'False', reason: 'ReadinessGatesNotReady', message: faults.join(', ') };
}

function listed(members: readonly Member[]): string {
  return `[${members.map(({ name }) => name).join(' ')}]`;
}
