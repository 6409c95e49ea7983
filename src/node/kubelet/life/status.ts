// A Pod's status, in kubelet's words.
import { getQosClass } from '../../../kube/machinery/pod.ts';
import { timestamp } from '../../../kube/types/types.ts';
import type { Container } from '../../../runtime/runtime.ts';
import {
  type ContainerStatus,
  fullName,
  hasEnded,
  type Member,
  membersOf,
  type PodStatus,
  precedesMain,
} from '../spec.ts';
import { keyOf } from './action.ts';
import { conditionsOf } from './conditions.ts';
import { isDown, isOver } from './plan-end.ts';
import { backOffAfter, outcomeOf, willRestart } from './restart.ts';
import { latestRun, liveSandbox, type PodView, type Reason, runsOf } from './view.ts';

type State = NonNullable<ContainerStatus['state']>;

export interface StatusFacts {
  readonly hostIps: readonly string[];
  /** Termination messages, by container ID. */
  readonly messages: ReadonlyMap<string, string>;
  /** Why the resources that the Pod now asks for are not granted. */
  readonly resizeRefusal?: Reason;
  /** The status before this one. */
  readonly previous?: PodStatus;
}

const NEVER_RAN = {
  exitCode: 137,
  reason: 'ContainerStatusUnknown',
  message: 'The container could not be located when the pod was terminated',
};

export function podStatus(view: PodView, facts: StatusFacts): PodStatus {
  const { pod } = view;
  const members = membersOf(pod);
  // A new worker doesn't know yet that an ended Pod has given up its address.
  const ended = isOver(view) && (isDown(view) || hasEnded(facts.previous));
  const statuses = new Map(members.map((member) => [member.name, containerStatus(view, member, facts)]));
  const listOf = (wanted: (member: Member) => boolean): ContainerStatus[] | undefined => {
    const list = members.filter(wanted).flatMap(({ name }) => statuses.get(name) ?? []);
    return list.length > 0 ? list : undefined;
  };
  const main = listOf(({ role }) => role === 'main') ?? [];
  const phase = ended ? finalPhase(view) : main.every(hasBegun) ? 'Running' : 'Pending';
  if (ended) closeNeverRun(listOf(precedesMain) ?? [], main);
  const podIps = podIpsOf(view, facts);
  return {
    observedGeneration: pod.metadata.generation,
    phase,
    conditions: conditionsOf(view, { ...facts, phase, statuses }),
    reason: ended ? view.failure?.reason : undefined,
    message: ended ? view.failure?.message : undefined,
    hostIP: facts.hostIps[0],
    hostIPs: facts.hostIps.map((ip) => ({ ip })),
    podIP: podIps[0],
    podIPs: podIps.length > 0 ? podIps.map((ip) => ({ ip })) : undefined,
    startTime: timestamp(view.startTime),
    initContainerStatuses: listOf(precedesMain),
    containerStatuses: main,
    ephemeralContainerStatuses: listOf(({ role }) => role === 'ephemeral'),
    qosClass: getQosClass(pod.spec),
  };
}

function hasBegun({ state, lastState }: ContainerStatus): boolean {
  return !state?.waiting || lastState?.terminated !== undefined;
}

/** In a Pod that has ended, kubelet shows as terminated each container whose turn had come. */
function closeNeverRun(first: readonly ContainerStatus[], main: readonly ContainerStatus[]): void {
  const last = first.at(-1);
  const wasInitialized = !last || last.state?.terminated?.exitCode === 0 || main.some(hasBegun);
  for (const status of wasInitialized ? main : first.slice(0, 1)) {
    if (status.state?.waiting) status.state = { terminated: NEVER_RAN };
  }
}

function finalPhase(view: PodView): 'Succeeded' | 'Failed' {
  if (view.failure) return 'Failed';
  const main = view.pod.spec.containers.map(({ name }) => latestRun(view, name));
  return outcomeOf(view) ?? (main.every((run) => run?.exit?.code === 0) ? 'Succeeded' : 'Failed');
}

function podIpsOf(view: PodView, { hostIps, previous }: StatusFacts): readonly string[] {
  if (view.pod.spec.hostNetwork) return hostIps;
  return liveSandbox(view)?.ips ?? (isOver(view) ? (previous?.podIPs ?? []).map(({ ip }) => ip) : []);
}

export function containerId(container: Container): string {
  return `lxpod://${container.id}`;
}

function containerStatus(view: PodView, member: Member, facts: StatusFacts): ContainerStatus {
  const { name, spec, role } = member;
  // As under kubelet, a container counts from the end of its postStart hook.
  const [run, earlier] = runsOf(view, name).filter(
    ({ id, state }) => state === 'exited' || (state === 'running' && !view.underway.has(keyOf({ type: 'start', id }))),
  );
  const waiting = waitingState(view, member, run);
  const health = run?.state === 'running' ? view.health.get(run.id) : undefined;
  const last = waiting ? run : earlier;
  const resizable = role === 'main' || role === 'sidecar';
  return {
    name,
    state: run && !waiting ? stateOf(run, facts) : { waiting },
    lastState: last ? stateOf(last, facts) : {},
    ready: role === 'init' ? run?.exit?.code === 0 : role !== 'ephemeral' && !!health?.started && health.ready,
    started: health?.started ?? false,
    restartCount: run?.config.attempt ?? 0,
    image: run?.config.imageName ?? spec.image ?? '',
    imageID: run?.imageRef ?? '',
    containerID: run && containerId(run),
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

function waitingState(view: PodView, member: Member, run: Container | undefined): State['waiting'] {
  const unkept = run && !isOver(view) && view.setbacks.get(keyOf({ type: 'keep-root', id: run.id }));
  if (unkept && run.state !== 'running') return { reason: 'FailedKeepRoot', message: unkept.message };
  if (run && (isOver(view) || !run.exit)) return undefined;
  const setback = view.setbacks.get(keyOf({ type: 'create', name: member.name }));
  if (setback) return { reason: setback.reason, message: setback.message };
  if (!run) {
    const obstacle =
      view.setbacks.get(keyOf({ type: 'prepare-volumes' })) ?? view.setbacks.get(keyOf({ type: 'run-sandbox' }));
    const reason = view.pod.spec.initContainers?.length ? 'PodInitializing' : 'ContainerCreating';
    return { reason, message: obstacle?.message };
  }
  const { delayMs, until } = backOffAfter(view, member, run);
  if (!willRestart(view, member, run) || until <= view.now) return undefined;
  const message = `back-off ${duration(delayMs)} restarting failed container=${member.name} pod=${fullName(view.pod)}`;
  return { reason: 'CrashLoopBackOff', message };
}

function stateOf(run: Container, { messages }: StatusFacts): State {
  const startedAt = timestamp(run.startedAt ?? run.createdAt);
  if (!run.exit) return { running: { startedAt } };
  const { code, reason, finishedAt } = run.exit;
  const message = [run.exit.message, messages.get(run.id)].filter(Boolean).join(': ') || undefined;
  const times = { startedAt, finishedAt: timestamp(finishedAt) };
  return { terminated: { exitCode: code, reason, message, ...times, containerID: containerId(run) } };
}

/** As Go prints whole seconds: `40s`, `1m20s`. */
function duration(ms: number): string {
  const seconds = ms / 1000;
  return seconds < 60 ? `${seconds}s` : `${Math.floor(seconds / 60)}m${seconds % 60}s`;
}
