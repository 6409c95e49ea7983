import { ageOf } from '../../../client/age.ts';
import { Field, type FieldError } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import { type Container, isPodTerminal, type Pod, type PodSpec } from '../../../kube/types/core.ts';
import type { KubeObject, Part } from '../../../kube/types/meta.ts';
import { findUnsupportedFields, type UnsupportedField } from '../../../kube/validation/pod-fields.ts';
import { AGE, NAME, NONE, type Strategy, wide } from './strategy.ts';

/** Checks for PodSpec fields that lxpod doesn't support, in a Pod or in a workload's Pod template. */
export const POD_TEMPLATE_CHECKS = {
  /** Ignores the fields that the stored object already has, so that it can always be updated and deleted. */
  validate(object: KubeObject, old: KubeObject | undefined): FieldError[] {
    const accepted = new Set(unsupportedFields(old ?? {}, 'refused').map(({ field }) => field));
    return unsupportedFields(object, 'refused').filter(({ field }) => !accepted.has(field));
  },

  warnings(object: KubeObject): string[] {
    return unsupportedFields(object, 'no-meaning').map(({ field, message }) => `${field}: ${message}`);
  },
};

function unsupportedFields(object: KubeObject, wanted: UnsupportedField['status']): FieldError[] {
  const spec = getPodTemplate(new Field(object))?.get('spec');
  if (!spec) return [];
  return findUnsupportedFields(spec.value)
    .filter(({ status }) => status === wanted)
    .map(({ path, status, message }) => ({
      type: 'Forbidden',
      path: [...spec.path, ...path],
      field: spec.descend(path).name,
      message: status === 'refused' ? `Forbidden: ${message}` : message,
    }));
}

type ContainerStatus = Part<Pod['status'], 'containerStatuses'>;

const NO_SPEC: PodSpec = { containers: [] };

export const POD: Strategy<Pod> = {
  ...POD_TEMPLATE_CHECKS,
  columns: [
    NAME,
    { name: 'Ready', cell: readyCount },
    { name: 'Status', cell: statusSummary },
    { name: 'Restarts', cell: restarts },
    AGE,
    ...wide<Pod>(
      { name: 'IP', cell: ({ status }) => status?.podIPs?.[0]?.ip ?? NONE },
      { name: 'Node', cell: ({ spec }) => spec?.nodeName ?? NONE },
      { name: 'Nominated Node', cell: ({ status }) => status?.nominatedNodeName ?? NONE },
      { name: 'Readiness Gates', cell: readinessGates },
    ),
  ],
  returnsDeletedObject: true,
  selectableFields: {
    'spec.hostNetwork': ({ spec }) => String(spec?.hostNetwork === true),
    'spec.nodeName': ({ spec }) => spec?.nodeName,
    'spec.restartPolicy': ({ spec }) => spec?.restartPolicy,
    'spec.schedulerName': ({ spec }) => spec?.schedulerName,
    'spec.serviceAccountName': ({ spec }) => spec?.serviceAccountName,
    'status.nominatedNodeName': ({ status }) => status?.nominatedNodeName,
    'status.phase': ({ status }) => status?.phase,
    'status.podIP': ({ status }) => status?.podIP,
  },
  subresources: {
    ephemeralcontainers: ({ spec = NO_SPEC, ...stored }, sent) => ({
      ...stored,
      spec: { ...spec, ephemeralContainers: sent.spec?.ephemeralContainers },
    }),
    resize: ({ spec = NO_SPEC, ...stored }, { spec: sent = NO_SPEC }) => ({
      ...stored,
      spec: {
        ...spec,
        resources: sent.resources,
        containers: resized(spec.containers, sent.containers),
        initContainers: sent.initContainers && resized(spec.initContainers ?? [], sent.initContainers),
      },
    }),
  },

  /** A Pod that is unscheduled or finished has no containers to stop, and is removed at once. */
  gracePeriod({ spec, status }, requested) {
    if (!spec?.nodeName || isPodTerminal({ status })) return 0;
    const seconds = requested ?? spec.terminationGracePeriodSeconds ?? 0;
    return seconds < 0 ? 1 : seconds;
  },
};

/**
 * Takes only the resources from `sent`. A container that was added, moved or renamed is kept, so that validation
 * rejects it.
 */
function resized(stored: readonly Container[], sent: readonly Container[]): Container[] {
  return sent.map((container, at) => {
    const { name, resources, resizePolicy } = container;
    return stored[at]?.name === name ? { ...stored[at], resources, resizePolicy } : container;
  });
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
