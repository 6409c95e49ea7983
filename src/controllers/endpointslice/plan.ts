// Keeps a Service's EndpointSlices, and the older Endpoints object, in step with its Pods.
import { createHash } from 'node:crypto';
import { isIPv4 } from 'node:net';
import { isDeepStrictEqual } from 'node:util';
import type { Write } from '../../client/controller/plan.ts';
import { type Endpoints, ENDPOINTS, type Pod, type Service, type ServicePort } from '../../kube/types/core.ts';
import {
  type Endpoint,
  ENDPOINT_SLICES,
  type EndpointSlice,
  isEndpointReady,
  SERVICE_NAME_LABEL,
  SKIP_MIRROR_LABEL,
} from '../../kube/types/discovery.ts';
import type { KubeObject, Part, ResourceType } from '../../kube/types/meta.ts';
import { controllerOf, isDeleted, newControllerRef, type Stored } from '../../kube/types/object-meta.ts';

type Port = Part<EndpointSlice, 'ports'>;

/** Endpoints that have the same ports. A named port can have another number in each Pod. */
interface Group {
  readonly ports: Port[];
  readonly endpoints: Endpoint[];
}

export interface EndpointsView {
  /** Of the Service's namespace. */
  readonly pods: readonly Stored<Pod>[];
  /** Those that the Service controls. */
  readonly slices: readonly Stored<EndpointSlice>[];
  readonly endpoints: Stored<Endpoints> | undefined;
}

export function selectsPod({ spec }: Service, pod: Pod): boolean {
  const wanted = Object.entries(spec?.selector ?? {});
  return wanted.length > 0 && wanted.every(([key, value]) => pod.metadata?.labels?.[key] === value);
}

export function planEndpoints(service: Stored<Service>, view: EndpointsView): Write[] {
  const { spec = {}, metadata } = service;
  if (isDeleted(service)) return [];
  const hasSelector = spec.type !== 'ExternalName' && Object.keys(spec.selector ?? {}).length > 0;
  // With no selector, the user keeps the Endpoints, and the slices mirror it.
  const isMirrored = spec.type !== 'ExternalName' && view.endpoints?.metadata.labels?.[SKIP_MIRROR_LABEL] !== 'true';
  const groups = hasSelector
    ? groupsOfPods(service, view.pods)
    : groupsOfEndpoints(isMirrored ? (view.endpoints ?? {}) : {});
  const labels = { ...metadata.labels, ...(spec.clusterIP === 'None' && { 'service.kubernetes.io/headless': '' }) };
  const own = { namespace: metadata.namespace, ownerReferences: [newControllerRef(service)] };
  const manager = hasSelector ? 'endpointslice-controller.k8s.io' : 'endpointslicemirroring-controller.k8s.io';
  const sliceLabels = {
    ...labels,
    [SERVICE_NAME_LABEL]: metadata.name,
    'endpointslice.kubernetes.io/managed-by': manager,
  };

  const slices = groups.map(({ ports, endpoints }): EndpointSlice => {
    const suffix = createHash('sha256')
      .update(JSON.stringify([metadata.uid, ports]))
      .digest('hex')
      .slice(0, 5);
    return {
      metadata: { ...own, name: `${metadata.name}-${suffix}`, labels: sliceLabels },
      addressType: 'IPv4',
      ports,
      endpoints,
    };
  });
  const named = (name: string | undefined): Stored<EndpointSlice> | undefined =>
    view.slices.find((each) => each.metadata.name === name);
  const stale = view.slices.filter((old) => !slices.some((each) => each.metadata?.name === old.metadata.name));
  const writes = [
    ...slices.flatMap((slice) =>
      createOrUpdate(ENDPOINT_SLICES, slice, named(slice.metadata?.name), ['ports', 'endpoints']),
    ),
    ...stale.map((object): Write => ({ verb: 'delete', type: ENDPOINT_SLICES, object })),
  ];
  // One that an earlier Service of this name left is about to be collected.
  const owner = view.endpoints && controllerOf(view.endpoints);
  if (!hasSelector || (owner && owner.uid !== metadata.uid)) return writes;
  const endpoints = { metadata: { ...own, name: metadata.name, labels }, subsets: subsetsOf(groups) };
  return [...writes, ...createOrUpdate(ENDPOINTS, endpoints, view.endpoints, ['subsets'])];
}

function createOrUpdate<T extends KubeObject>(
  type: ResourceType<T>,
  wanted: T,
  old: Stored<T> | undefined,
  keys: (keyof T)[],
): Write[] {
  if (!old) return [{ verb: 'create', type, object: wanted }];
  // The API stores neither an empty list nor an empty name.
  const normalize = (object: T): unknown =>
    JSON.parse(
      JSON.stringify([object.metadata?.labels ?? {}, ...keys.map((key) => object[key] ?? [])], (_, value: unknown) =>
        value === '' ? undefined : value,
      ),
    );
  if (isDeepStrictEqual(normalize(wanted), normalize(old))) return [];
  return [{ verb: 'update', type, object: { ...old, ...wanted, metadata: { ...old.metadata, ...wanted.metadata } } }];
}

function groupsOfPods(service: Stored<Service>, pods: readonly Stored<Pod>[]): Group[] {
  const { ports: servicePorts = [] } = service.spec ?? {};
  const groups = new Map<string, Group>();
  for (const pod of pods
    .filter((each) => selectsPod(service, each))
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1))) {
    const { podIP, phase } = pod.status ?? {};
    const ports = servicePorts.flatMap((port) => findPort(pod, port));
    if (!podIP || phase === 'Succeeded' || phase === 'Failed' || (ports.length === 0 && servicePorts.length > 0))
      continue;
    const key = JSON.stringify(ports);
    groups.set(key, { ports, endpoints: [...(groups.get(key)?.endpoints ?? []), endpointOf(service, pod, podIP)] });
  }
  // An empty slice tells a Service with no Pods from one that hasn't been looked at.
  return groups.size > 0 ? [...groups.values()] : [{ ports: [], endpoints: [] }];
}

function findPort({ spec }: Pod, { name = '', protocol, appProtocol, targetPort }: ServicePort): Port[] {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  const declared = [...(spec?.containers ?? []), ...sidecars].flatMap(({ ports = [] }) => ports);
  const named = declared.find((each) => each.name === targetPort && each.protocol === protocol);
  const port = typeof targetPort === 'number' ? targetPort : named?.containerPort;
  return port ? [{ name, protocol, appProtocol, port }] : [];
}

function endpointOf(service: Stored<Service>, pod: Stored<Pod>, address: string): Endpoint {
  const { name, namespace, uid } = pod.metadata;
  const serving = pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
  const terminating = isDeleted(pod);
  return {
    addresses: [address],
    conditions: { ready: service.spec?.publishNotReadyAddresses || (serving && !terminating), serving, terminating },
    hostname: pod.spec?.subdomain === service.metadata.name ? pod.spec.hostname : undefined,
    nodeName: pod.spec?.nodeName,
    targetRef: { kind: 'Pod', namespace, name, uid },
  };
}

function subsetsOf(groups: readonly Group[]): Endpoints['subsets'] {
  const list = <T>(items: T[]): T[] | undefined => (items.length > 0 ? items : undefined);
  const addressesOf = (endpoints: Endpoint[]): Part<Endpoints, 'subsets'>['addresses'] =>
    list(
      endpoints.map(({ addresses: [ip = ''] = [], hostname, nodeName, targetRef }) => ({
        ip,
        hostname,
        nodeName,
        targetRef,
      })),
    );
  const subsets = groups.map(({ ports, endpoints }) => ({
    addresses: addressesOf(endpoints.filter(isEndpointReady)),
    notReadyAddresses: addressesOf(endpoints.filter((each) => !isEndpointReady(each) && !each.conditions?.terminating)),
    ports: list(ports.map(({ port = 0, ...rest }) => ({ ...rest, port }))),
  }));
  return subsets.filter(({ addresses, notReadyAddresses }) => addresses ?? notReadyAddresses);
}

function groupsOfEndpoints({ subsets = [] }: Endpoints): Group[] {
  const groups = new Map<string, Group>();
  for (const { addresses = [], notReadyAddresses = [], ports = [] } of subsets) {
    const all = [...addresses, ...notReadyAddresses].filter(({ ip }) => isIPv4(ip));
    const endpoints = all.map((address) => {
      const { ip, ...rest } = address;
      return { ...rest, addresses: [ip], conditions: { ready: addresses.includes(address) } };
    });
    const key = JSON.stringify(ports);
    groups.set(key, { ports, endpoints: [...(groups.get(key)?.endpoints ?? []), ...endpoints] });
  }
  return [...groups.values()];
}
