import { getOwn, setOwn } from './json.ts';
import type { PodSpec, ResourceList } from './kinds.ts';
import { addQuantities, compareQuantities } from './quantity.ts';

export function isPodLevelResource(name: string): boolean {
  return name === 'cpu' || name === 'memory' || name.startsWith('hugepages-');
}

function combine(a: ResourceList, b: ResourceList | undefined, merge: (a: string, b: string) => string): ResourceList {
  const result = { ...a };
  for (const [name, amount] of Object.entries(b ?? {})) setOwn(result, name, merge(getOwn(a, name) ?? '0', amount));
  return result;
}

const larger = (a: string, b: string): string => (compareQuantities(a, b) > 0 ? a : b);

/** The most that a Pod's containers ask for at one time: sidecars run beside all that start after them. */
export function sumContainerResources(spec: PodSpec, which: 'requests' | 'limits'): ResourceList {
  let running: ResourceList = {};
  let peak: ResourceList = {};
  for (const { resources, restartPolicy } of spec.initContainers ?? []) {
    const withThis = combine(running, resources?.[which], addQuantities);
    if (restartPolicy === 'Always') running = withThis;
    peak = combine(peak, withThis, larger);
  }
  for (const { resources } of spec.containers) running = combine(running, resources?.[which], addQuantities);
  return combine(running, peak, larger);
}

/** The class of a Pod that has its defaults. Resources of the Pod itself take the place of its containers'. */
export function getQosClass(spec: PodSpec): 'Guaranteed' | 'Burstable' | 'BestEffort' {
  const hasPodLevelResources = Object.keys({ ...spec.resources?.requests, ...spec.resources?.limits }).some(
    isPodLevelResource,
  );
  const sources = hasPodLevelResources ? [spec] : [...spec.containers, ...(spec.initContainers ?? [])];
  const pairs = sources.flatMap(({ resources }) =>
    ['cpu', 'memory'].map((name) => ({
      request: resources?.requests?.[name] ?? '0',
      limit: resources?.limits?.[name] ?? '0',
    })),
  );
  if (pairs.every(({ request, limit }) => request === '0' && limit === '0')) return 'BestEffort';
  const guaranteed = pairs.every(({ request, limit }) => limit !== '0' && compareQuantities(request, limit) === 0);
  return guaranteed ? 'Guaranteed' : 'Burstable';
}
