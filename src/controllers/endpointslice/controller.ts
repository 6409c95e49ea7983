import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { canonicalIp, familyOf } from '../../base/ip.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { updateWrite, type Write } from '../../client/controller/plan.ts';
import { findNamedPort, selectsPod } from '../../kube/machinery/pod.ts';
import {
  type Endpoints,
  ENDPOINTS,
  isPodTerminal,
  type Pod,
  PODS,
  type Service,
  type ServicePort,
  SERVICES,
} from '../../kube/types/core.ts';
import {
  type Endpoint,
  ENDPOINT_SLICES,
  type EndpointSlice,
  isEndpointReady,
  SERVICE_NAME_LABEL,
  SKIP_MIRROR_LABEL,
} from '../../kube/types/discovery.ts';
import {
  controllerOf,
  isDeleted,
  keyOf,
  type KubeObject,
  newControllerRef,
  type Part,
  type ResourceType,
  type Stored,
} from '../../kube/types/meta.ts';
import { isReady } from '../workload/pods.ts';

/**
 * Lists the Pods that each Service selects in its EndpointSlices and its Endpoints. It does the work of three upstream
 * controllers: endpointslice, endpoint and endpointslicemirroring.
 */
export async function startEndpointSliceController(manager: Manager): Promise<void> {
  const [services, slices, endpoints, pods] = await manager.informers(SERVICES, ENDPOINT_SLICES, ENDPOINTS, PODS);
  const controller = await startPlanController(manager, {
    name: 'endpoint-slice-controller',
    type: SERVICES,
    plan: (service) => ({
      writes: planEndpoints(service, {
        pods: pods.list(service.metadata.namespace),
        slices: slices.controlledBy(service),
        endpoints: endpoints.getByKey(keyOf(service)),
      }),
    }),
  });
  controller
    // Not `owns`: no Service adopts a user's slice, so a change of one needn't reconcile the whole namespace.
    .watches(slices, (slice) => {
      const owner = controllerOf(slice);
      return owner ? [keyOf({ metadata: { name: owner.name, namespace: slice.metadata.namespace } })] : [];
    })
    .watches(endpoints, (object) => [keyOf(object)])
    .watches(pods, (pod) => {
      const candidates = services.list(pod.metadata.namespace);
      return candidates.filter((service) => selectsPod(service, pod)).map(keyOf);
    });
}

type Subset = Part<Endpoints, 'subsets'>;
type Port = Part<EndpointSlice, 'ports'>;

/** The endpoints that share a family and a list of ports, and so a slice. A named port can have another number in each Pod. */
interface Group {
  readonly addressType: string;
  readonly ports: Port[];
  readonly endpoints: Endpoint[];
}

interface EndpointsView {
  /** The Pods in the Service's namespace. */
  readonly pods: readonly Stored<Pod>[];
  /** The slices that the Service controls. */
  readonly slices: readonly Stored<EndpointSlice>[];
  readonly endpoints: Stored<Endpoints> | undefined;
}

/** The writes that make a Service's EndpointSlices and its Endpoints match its Pods. */
function planEndpoints(service: Stored<Service>, view: EndpointsView): Write[] {
  const { spec = {}, metadata } = service;
  if (isDeleted(service)) return [];
  const hasSelector = spec.type !== 'ExternalName' && Object.keys(spec.selector ?? {}).length > 0;
  // Without a selector, the user writes the Endpoints, and the slices mirror that.
  const isMirrored = spec.type !== 'ExternalName' && view.endpoints?.metadata.labels?.[SKIP_MIRROR_LABEL] !== 'true';
  const groups = hasSelector
    ? groupsOfPods(service, view.pods)
    : groupsOfEndpoints(isMirrored ? (view.endpoints ?? {}) : {});
  const labels = { ...metadata.labels, ...(spec.clusterIP === 'None' && { 'service.kubernetes.io/headless': '' }) };
  const owned = { namespace: metadata.namespace, ownerReferences: [newControllerRef(service)] };
  const managedBy = hasSelector ? 'endpointslice-controller.k8s.io' : 'endpointslicemirroring-controller.k8s.io';
  const sliceLabels = {
    ...labels,
    [SERVICE_NAME_LABEL]: metadata.name,
    'endpointslice.kubernetes.io/managed-by': managedBy,
  };

  const slices = groups.map(({ addressType, ports, endpoints }): EndpointSlice => {
    const identity = [metadata.uid, ports, ...(addressType === 'IPv4' ? [] : [addressType])];
    const suffix = createHash('sha256').update(JSON.stringify(identity)).digest('hex').slice(0, 5);
    return {
      metadata: { ...owned, name: `${metadata.name}-${suffix}`, labels: sliceLabels },
      addressType,
      ports,
      endpoints,
    };
  });
  const writes = slices.flatMap((slice) => {
    const old = view.slices.find((each) => each.metadata.name === slice.metadata?.name);
    return createOrUpdate(ENDPOINT_SLICES, slice, old, ['ports', 'endpoints']);
  });
  const stale = view.slices.filter((old) => !slices.some((each) => each.metadata?.name === old.metadata.name));
  writes.push(...stale.map((object): Write => ({ verb: 'delete', type: ENDPOINT_SLICES, object })));
  // Leave alone an Endpoints that belongs to an earlier Service of this name. The garbage collector will delete it.
  const owner = view.endpoints && controllerOf(view.endpoints);
  if (!hasSelector || (owner && owner.uid !== metadata.uid)) return writes;
  // Endpoints predates dual-stack, and lists only the primary family.
  const subsets = subsetsOf(groups.filter(({ addressType }) => addressType === spec.ipFamilies?.[0]));
  const endpoints = { metadata: { ...owned, name: metadata.name, labels }, subsets };
  return [...writes, ...createOrUpdate(ENDPOINTS, endpoints, view.endpoints, ['subsets'])];
}

function createOrUpdate<T extends KubeObject>(
  type: ResourceType<T>,
  desired: T,
  old: Stored<T> | undefined,
  keys: (keyof T)[],
): Write[] {
  if (!old) return [{ verb: 'create', type, object: desired }];
  // The API drops empty lists and empty names, so the comparison must ignore them.
  const normalize = (object: T): unknown =>
    JSON.parse(
      JSON.stringify([object.metadata?.labels ?? {}, ...keys.map((key) => object[key] ?? [])], (_, value: unknown) =>
        value === '' ? undefined : value,
      ),
    );
  if (isDeepStrictEqual(normalize(desired), normalize(old))) return [];
  return [updateWrite(type, { ...old, ...desired, metadata: old.metadata }, desired.metadata)];
}

function groupsOfPods(service: Stored<Service>, pods: readonly Stored<Pod>[]): Group[] {
  const { ports: servicePorts = [], ipFamilies = [] } = service.spec ?? {};
  const selected = pods.filter((pod) => selectsPod(service, pod) && !isPodTerminal(pod));
  selected.sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  return ipFamilies.flatMap((addressType) => {
    const groups = selected.flatMap((pod) => {
      const address = getPodIps(pod).find((ip) => familyOf(ip) === addressType);
      const ports = servicePorts.flatMap((port) => findPort(pod, port));
      if (!address || (ports.length === 0 && servicePorts.length > 0)) return [];
      return { addressType, ports, endpoints: [endpointOf(service, pod, address)] };
    });
    // As upstream, a family without Pods gets an empty slice, which shows that it has been reconciled.
    return groups.length > 0 ? mergeGroups(groups) : { addressType, ports: [], endpoints: [] };
  });
}

/** A client that writes a Pod's status may know only `podIP`. */
function getPodIps({ status: { podIP, podIPs = [] } = {} }: Pod): string[] {
  return [podIP, ...podIPs.map(({ ip }) => ip)].flatMap((ip) => (ip ? canonicalIp(ip) : []));
}

function mergeGroups(groups: readonly Group[]): Group[] {
  const merged = new Map<string, Group>();
  for (const group of groups) {
    const key = JSON.stringify([group.addressType, group.ports]);
    const first = merged.get(key);
    if (first) first.endpoints.push(...group.endpoints);
    else merged.set(key, group);
  }
  return [...merged.values()];
}

function findPort({ spec }: Pod, { name = '', protocol, appProtocol, targetPort }: ServicePort): Port[] {
  const port = typeof targetPort === 'string' ? findNamedPort(spec, targetPort, protocol) : targetPort;
  return port ? [{ name, protocol, appProtocol, port }] : [];
}

function endpointOf(service: Stored<Service>, pod: Stored<Pod>, address: string): Endpoint {
  const { name, namespace, uid } = pod.metadata;
  const serving = isReady(pod);
  const terminating = isDeleted(pod);
  return {
    addresses: [address],
    conditions: { ready: service.spec?.publishNotReadyAddresses || (serving && !terminating), serving, terminating },
    hostname: pod.spec?.subdomain === service.metadata.name ? pod.spec.hostname : undefined,
    nodeName: pod.spec?.nodeName,
    targetRef: { kind: 'Pod', namespace, name, uid },
  };
}

function subsetsOf(groups: readonly Group[]): Subset[] {
  const nonEmpty = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);
  const isNotReady = (endpoint: Endpoint): boolean => !isEndpointReady(endpoint) && !endpoint.conditions?.terminating;
  const subsets = groups.map(({ ports, endpoints }) => ({
    addresses: nonEmpty(endpoints.filter(isEndpointReady).map(toAddress)),
    notReadyAddresses: nonEmpty(endpoints.filter(isNotReady).map(toAddress)),
    ports: nonEmpty(ports.map(({ port = 0, ...rest }) => ({ ...rest, port }))),
  }));
  return subsets.filter(({ addresses, notReadyAddresses }) => addresses ?? notReadyAddresses);
}

function toAddress({ addresses, hostname, nodeName, targetRef }: Endpoint): Part<Subset, 'addresses'> {
  return { ip: addresses?.[0] ?? '', hostname, nodeName, targetRef };
}

function groupsOfEndpoints({ subsets = [] }: Endpoints): Group[] {
  const groups = subsets.flatMap(({ addresses = [], notReadyAddresses = [], ports = [] }) =>
    [...addresses, ...notReadyAddresses].map(({ ip, ...rest }, index): Group => {
      const address = canonicalIp(ip);
      const endpoint = { ...rest, addresses: [address], conditions: { ready: index < addresses.length } };
      return { addressType: familyOf(address), ports, endpoints: [endpoint] };
    }),
  );
  return mergeGroups(groups);
}
