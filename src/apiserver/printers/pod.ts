import { getInterfaceIps } from '../../kube/machinery/interfaces.ts';
import { ageOf } from '../../client/age.ts';
import type { Pod } from '../../kube/types/core.ts';
import type { Part } from '../../kube/types/meta.ts';
import { AGE, type Columns, NAME, NONE, wide } from './columns.ts';

type ContainerStatus = Part<Pod['status'], 'containerStatuses'>;

export const POD: Columns<Pod> = [
  NAME,
  { name: 'Ready', cell: readyCount },
  { name: 'Status', cell: statusSummary },
  { name: 'Restarts', cell: restarts },
  AGE,
  ...wide<Pod>(
    { name: 'IP', cell: addresses },
    { name: 'Node', cell: ({ spec }) => spec?.nodeName ?? NONE },
    { name: 'Nominated Node', cell: ({ status }) => status?.nominatedNodeName ?? NONE },
    { name: 'Readiness Gates', cell: readinessGates },
  ),
];

/** The Pod's primary address, and then those of its cards. */
function addresses(pod: Pod): string {
  return [pod.status?.podIPs?.[0]?.ip ?? NONE, ...getInterfaceIps(pod)].join(',');
}

function hasCondition({ status }: Pod, wanted: string): boolean {
  return status?.conditions?.find(({ type }) => type === wanted)?.status === 'True';
}

function isSidecar({ spec }: Pod, { name }: { name: string }): boolean {
  return spec?.initContainers?.find((container) => container.name === name)?.restartPolicy === 'Always';
}

/** The index of the init container that the Pod is waiting for, or -1. */
function pendingInitIndex(pod: Pod): number {
  const isDone = (init: ContainerStatus): boolean =>
    init.state?.terminated?.exitCode === 0 || (isSidecar(pod, init) && init.started === true);
  return (pod.status?.initContainerStatuses ?? []).findIndex((init) => !isDone(init));
}

function isInitializing(pod: Pod): boolean {
  return pendingInitIndex(pod) >= 0 && !hasCondition(pod, 'Initialized');
}

/** The statuses of the sidecars and the regular containers. */
function longRunningContainers(pod: Pod): ContainerStatus[] {
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  return [...initContainerStatuses.filter((init) => isSidecar(pod, init)), ...containerStatuses];
}

function readyCount(pod: Pod): string {
  const { containers = [], initContainers = [] } = pod.spec ?? {};
  const total = containers.length + initContainers.filter((init) => isSidecar(pod, init)).length;
  return `${longRunningContainers(pod).filter(({ ready, state }) => ready && state?.running).length}/${total}`;
}

function restarts(pod: Pod): string {
  const counted = isInitializing(pod) ? (pod.status?.initContainerStatuses ?? []) : longRunningContainers(pod);
  const count = counted.reduce((sum, { restartCount }) => sum + restartCount, 0);
  const latest = counted
    .flatMap(({ lastState }) => lastState?.terminated?.finishedAt ?? [])
    .sort()
    .at(-1);
  return count > 0 && latest ? `${count} (${ageOf(latest)} ago)` : String(count);
}

function notRunningReason({ state }: ContainerStatus): string | undefined {
  const ended = state?.terminated;
  if (!ended) return state?.waiting?.reason;
  return ended.reason ?? (ended.signal ? `Signal:${ended.signal}` : `ExitCode:${ended.exitCode}`);
}

/** The STATUS column of `kubectl get pods`. */
function statusSummary(pod: Pod): string {
  const { phase = '', reason, conditions, initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  if (pod.metadata?.deletionTimestamp && phase !== 'Succeeded' && phase !== 'Failed') return 'Terminating';

  const init = initContainerStatuses[pendingInitIndex(pod)];
  const progress = `${pendingInitIndex(pod)}/${pod.spec?.initContainers?.length}`;
  const initStatus = init && `Init:${notRunningReason(init)?.replace(/^PodInitializing$/, progress) ?? progress}`;
  if (initStatus && isInitializing(pod)) return initStatus;

  const reasons = containerStatuses.flatMap((container) => notRunningReason(container) ?? []);
  const hasRunningContainer = containerStatuses.some(({ ready, state }) => ready && state?.running);
  if (reasons[0] === 'Completed' && hasRunningContainer) return hasCondition(pod, 'Ready') ? 'Running' : 'NotReady';
  const gated = conditions?.find((condition) => condition.reason === 'SchedulingGated')?.reason;
  return reasons[0] ?? initStatus ?? gated ?? reason ?? phase;
}

function readinessGates(pod: Pod): string {
  const gates = pod.spec?.readinessGates;
  if (!gates) return NONE;
  return `${gates.filter(({ conditionType }) => hasCondition(pod, conditionType)).length}/${gates.length}`;
}
