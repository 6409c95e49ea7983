// What a LimitRange does to a Pod or a PVC: the pure part of the admission plugin LimitRanger.
import { getPodResources } from '../machinery/pod.ts';
import { compareQuantities, mustParseQuantity } from '../machinery/quantity.ts';
import type { Container, LimitRange, PersistentVolumeClaim, Pod, ResourceList } from '../types/core.ts';
import { type Part, withMetadata } from '../types/meta.ts';

type Limit = Part<LimitRange['spec'], 'limits'>;
type Resources = NonNullable<Container['resources']>;

const ANNOTATION = 'kubernetes.io/limit-ranger';

/** Gives each container the default requests and limits that it lacks, and names them in an annotation. */
export function withLimitRangeDefaults(pod: Pod, range: LimitRange): Pod {
  const limit = range.spec?.limits?.find(({ type }) => type === 'Container');
  if (!limit || !pod.spec) return pod;
  const notes: string[] = [];
  const withDefaults =
    (role: string) =>
    (container: Container): Container => {
      const fill = (
        noun: string,
        given: ResourceList | undefined,
        defaults: ResourceList = {},
      ): ResourceList | undefined => {
        const missing = Object.keys(defaults).filter((name) => given?.[name] === undefined);
        if (missing.length === 0) return given;
        notes.push(`${missing.sort().join(', ')} ${noun} for ${role} ${container.name}`);
        return { ...defaults, ...given };
      };
      const requests = fill('request', container.resources?.requests, limit.defaultRequest);
      const limits = fill('limit', container.resources?.limits, limit.default);
      return { ...container, resources: { ...container.resources, requests, limits } };
    };
  const containers = pod.spec.containers.map(withDefaults('container'));
  const initContainers = pod.spec.initContainers?.map(withDefaults('init container'));
  if (notes.length === 0) return pod;
  const annotations = { ...pod.metadata?.annotations, [ANNOTATION]: `LimitRanger plugin set: ${notes.join('; ')}` };
  return withMetadata({ ...pod, spec: { ...pod.spec, containers, initContainers } }, { annotations });
}

/** Returns a message for each bound of the range that the Pod or one of its containers breaks. */
export function checkPodLimits({ spec = { containers: [] } }: Pod, range: LimitRange): string[] {
  return (range.spec?.limits ?? []).flatMap((limit) => {
    if (limit.type === 'Pod')
      return checkResources(
        { requests: getPodResources(spec, 'requests'), limits: getPodResources(spec, 'limits') },
        limit,
      );
    if (limit.type !== 'Container') return [];
    return [...spec.containers, ...(spec.initContainers ?? [])].flatMap(({ resources = {} }) =>
      checkResources(resources, limit),
    );
  });
}

/** Only a PVC's requests are bounded. */
export function checkPvcLimits({ spec }: PersistentVolumeClaim, range: LimitRange): string[] {
  const limit = range.spec?.limits?.find(({ type }) => type === 'PersistentVolumeClaim');
  const { requests } = spec?.resources ?? {};
  return limit
    ? [...checkBounds('min', limit, { request: requests }), ...checkBounds('max', limit, { request: requests })]
    : [];
}

function checkResources({ requests: request, limits }: Resources, limit: Limit): string[] {
  return [
    ...checkBounds('min', limit, { request, limit: limits }),
    ...checkBounds('max', limit, { limit: limits, request }),
    ...Object.entries(limit.maxLimitRequestRatio ?? {}).flatMap(([name, max]) => {
      const problem = checkRatio(request?.[name], limits?.[name], max);
      return problem ? `${name} max limit to request ratio per ${limit.type} is ${max}, but ${problem}` : [];
    }),
  ];
}

/** `lists` are named as in the messages. The first must have each bounded resource, and the others may. */
function checkBounds(side: 'min' | 'max', limit: Limit, lists: Record<string, ResourceList | undefined>): string[] {
  return Object.entries(limit[side] ?? {}).flatMap(([name, bound]) => {
    const rule = `${side}imum ${name} usage per ${limit.type} is ${bound}`;
    for (const [index, [noun, list]] of Object.entries(lists).entries()) {
      const amount = list?.[name];
      if (!amount && index === 0) return `${rule}.  No ${noun} is specified`;
      if (amount && compareQuantities(amount, bound) === (side === 'min' ? -1 : 1))
        return `${rule}, but ${noun} is ${amount}`;
    }
    return [];
  });
}

function checkRatio(request = '0', limit = '0', max: string): string | undefined {
  if (request === '0') return 'no request is specified or request is 0';
  if (limit === '0') return 'no limit is specified or limit is 0';
  const nanos = (amount: string): bigint => mustParseQuantity(amount).nanos;
  if (nanos(limit) * nanos('1') <= nanos(max) * nanos(request)) return undefined;
  return `provided ratio is ${(Number(nanos(limit)) / Number(nanos(request))).toFixed(6)}`;
}
