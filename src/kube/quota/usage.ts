// What one object uses of a ResourceQuota. The upstream counterparts are the evaluators in pkg/quota.
import type * as k8s from '@kubernetes/client-node';
import { getOwn } from '../../base/json.ts';
import { getPodResources, hasPodLevelResources } from '../machinery/pod.ts';
import { addQuantities, compareQuantities, roundUpToWhole } from '../machinery/quantity.ts';
import {
  type Container,
  isPodTerminal,
  type PersistentVolumeClaim,
  type Pod,
  type PodSpec,
  type ResourceList,
  type Service,
} from '../types/core.ts';
import { findTrueCondition, type KubeObject, type Wire } from '../types/meta.ts';
import { getStorageClassName } from '../types/storage.ts';

const PVCS = 'persistentvolumeclaims';
const RESOURCE_CLAIMS = 'resourceclaims.resource.k8s.io';
const BY_STORAGE_CLASS = '.storageclass.storage.k8s.io/';
const BY_DEVICE_CLASS = '.deviceclass.resource.k8s.io/devices';
/** What a request for all devices of a class counts as: the most that a claim can be given. */
const MAX_DEVICES = 32;

/** These may be counted under their own name, as well as under `count/NAME`. */
const COUNTED_BY_NAME = new Set([
  'configmaps',
  PVCS,
  'pods',
  'replicationcontrollers',
  'resourcequotas',
  'secrets',
  'services',
]);
const OVERCOMMITTABLE = new Set(['cpu', 'memory', 'ephemeral-storage']);

/** Returns the resource, such as `pods`, whose objects a name in `spec.hard` limits. A valid name may limit nothing. */
export function limitedResource(name: string): string | undefined {
  if (COUNTED_BY_NAME.has(name)) return name;
  if (name.startsWith('count/'))
    return /^count\/events(\.events\.k8s\.io)?$/.test(name) ? undefined : name.slice('count/'.length);
  if (name === 'services.nodeports' || name === 'services.loadbalancers') return 'services';
  const afterClass = name.split(BY_STORAGE_CLASS).at(-1);
  if (afterClass === 'requests.storage' || afterClass === PVCS) return PVCS;
  if (name.endsWith(BY_DEVICE_CLASS)) return RESOURCE_CLAIMS;
  const isCompute =
    OVERCOMMITTABLE.has(name.replace(/^(requests|limits)\./, '')) || /^(requests\.)?hugepages-/.test(name);
  const isExtended = name.startsWith('requests.') && name.includes('/') && !name.includes('kubernetes.io/');
  return isCompute || isExtended ? 'pods' : undefined;
}

/** Returns what an object of `resource` uses at the time `now`, by the names of `spec.hard`. */
export function usageOf(resource: string, object: KubeObject, now: number): ResourceList {
  const count = { [`count/${resource}`]: '1' };
  if (resource === 'pods' && (isPodTerminal(object as Pod) || now >= releasedAt(object))) return count;
  return {
    ...count,
    ...(COUNTED_BY_NAME.has(resource) && { [resource]: '1' }),
    ...getOwn(EVALUATORS, resource)?.(object as never),
  };
}

/** When a deleted Pod stops counting even if it hasn't ended, so that a stuck Pod can be replaced. */
export function releasedAt({ metadata: { deletionTimestamp, deletionGracePeriodSeconds = 0 } = {} }: Pod): number {
  return deletionTimestamp ? Date.parse(deletionTimestamp) + 1000 * Number(deletionGracePeriodSeconds) : Infinity;
}

const EVALUATORS: Readonly<Record<string, (object: never) => ResourceList>> = {
  pods: podUsage,
  services: serviceUsage,
  [PVCS]: pvcUsage,
  [RESOURCE_CLAIMS]: deviceUsage,
};

function podUsage(pod: Pod): ResourceList {
  const spec = withHeldResources(pod);
  const [requests, limits] = [getPodResources(spec, 'requests'), getPodResources(spec, 'limits')];
  for (const [name, overhead] of Object.entries(spec.overhead ?? {})) {
    requests[name] = addQuantities(requests[name] ?? '0', overhead);
    // No limit stays no limit.
    if (limits[name] && limits[name] !== '0') limits[name] = addQuantities(limits[name], overhead);
  }
  return computeUsage({ requests, limits });
}

/** Renames requests and limits as a quota does: a request for `cpu` counts as both `cpu` and `requests.cpu`. */
function computeUsage({ requests = {}, limits = {} }: Container['resources'] = {}): ResourceList {
  const usage: ResourceList = {};
  for (const [name, amount] of Object.entries(requests)) {
    usage[`requests.${name}`] = amount;
    if (!name.includes('/')) usage[name] = amount;
  }
  for (const [name, amount] of Object.entries(limits)) usage[`limits.${name}`] = amount;
  return usage;
}

/** During a resize, a container counts with the larger of its old and its new size. An infeasible size doesn't count. */
function withHeldResources(pod: Pod): PodSpec {
  const { spec = { containers: [] }, status: { containerStatuses = [], initContainerStatuses = [] } = {} } = pod;
  const statuses = new Map([...containerStatuses, ...initContainerStatuses].map((each) => [each.name, each]));
  const isInfeasible = findTrueCondition(pod, 'PodResizePending')?.reason === 'Infeasible';
  const hold = (container: Container): Container => {
    const { resources: actual, allocatedResources } = statuses.get(container.name) ?? {};
    if (!actual) return container;
    const wanted = isInfeasible ? undefined : container.resources;
    const requests = maxOf(wanted?.requests, actual.requests, allocatedResources);
    return { ...container, resources: { requests, limits: maxOf(wanted?.limits, actual.limits) } };
  };
  const initContainers = spec.initContainers?.map((each) => (each.restartPolicy === 'Always' ? hold(each) : each));
  return { ...spec, containers: spec.containers.map(hold), initContainers };
}

function maxOf(...lists: (ResourceList | undefined)[]): ResourceList {
  const entries = lists.flatMap((list = {}) => Object.entries(list));
  return Object.fromEntries(entries.sort(([, a], [, b]) => compareQuantities(a, b)));
}

/**
 * A quota on CPU or memory needs every container to state its amount, unless the Pod does so as a whole. Returns each of
 * `names` that some containers lack, with those containers.
 */
export function findUnspecified({ spec }: Pod, names: readonly string[]): [name: string, containers: string[]][] {
  if (!spec || hasPodLevelResources(spec)) return [];
  const containers = [...spec.containers, ...(spec.initContainers ?? [])];
  return names
    .filter((name) => /^(requests\.|limits\.)?(cpu|memory)$/.test(name))
    .flatMap((name) => {
      const lacking = containers.filter(({ resources }) => !computeUsage(resources)[name]).map((each) => each.name);
      return lacking.length > 0 ? [[name, lacking]] : [];
    });
}

function serviceUsage({ spec: { type, ports = [], allocateLoadBalancerNodePorts } = {} }: Service): ResourceList {
  if (type !== 'NodePort' && type !== 'LoadBalancer') return {};
  const nodePorts = ports.filter(({ nodePort }) => nodePort || allocateLoadBalancerNodePorts !== false);
  return { 'services.nodeports': String(nodePorts.length), 'services.loadbalancers': type === 'NodePort' ? '0' : '1' };
}

function pvcUsage(pvc: PersistentVolumeClaim): ResourceList {
  const { storage = '0' } = maxOf(pvc.status?.allocatedResources, pvc.spec?.resources?.requests);
  const bytes = roundUpToWhole(storage);
  const className = getStorageClassName(pvc);
  const prefix = `${className}${BY_STORAGE_CLASS}`;
  return {
    'requests.storage': bytes,
    ...(className && { [prefix + PVCS]: '1', [`${prefix}requests.storage`]: bytes }),
  };
}

/** A request with alternatives counts for each of their classes, as any of them may be chosen. */
function deviceUsage({ spec }: Wire<k8s.ResourceV1ResourceClaim>): ResourceList {
  const usage: ResourceList = {};
  for (const { exactly, firstAvailable = exactly ? [exactly] : [] } of spec.devices?.requests ?? []) {
    const alternatives = firstAvailable.map(({ deviceClassName, allocationMode, count }) => ({
      [deviceClassName + BY_DEVICE_CLASS]: String(allocationMode === 'All' ? MAX_DEVICES : count || 1),
    }));
    for (const [name, count] of Object.entries(maxOf(...alternatives)))
      usage[name] = addQuantities(usage[name] ?? '0', count);
  }
  return usage;
}
