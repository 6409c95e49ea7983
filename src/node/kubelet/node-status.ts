import { readFile } from 'node:fs/promises';
import { release } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { clusterNetwork } from '../../base/cluster-network.ts';
import { ignoring } from '../../base/errors.ts';
import { formatCidr } from '../../base/ip.ts';
import { copyJson } from '../../base/json.ts';
import { KUBERNETES_VERSION, VERSION } from '../../base/version.ts';
import type { Manager } from '../../client/controller/manager.ts';
import { normalEvent } from '../../client/controller/plan.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import type { EventInfo } from '../../client/events.ts';
import { formatQuantity, parseQuantity } from '../../kube/machinery/quantity.ts';
import { type Node, NODES, type ResourceList } from '../../kube/types/core.ts';
import { omitEmpty } from '../../kube/types/meta.ts';
import { describeRuntimeHandlers } from '../../runtime/spec/runtime-handler.ts';
import { RETRY_EVERY_SECOND } from '../pod/api.ts';
import { parseAmounts, type ResourceAmounts } from '../pod/resources.ts';
import type { NodeInfo } from '../scheduler/filters.ts';
import type { DeviceCounts } from './devices/plugins.ts';
import { formatThreshold, SIGNALS, type Threshold, toAmount } from './eviction/thresholds.ts';
import { formatBinaryQuantity, type NodeSettings, readMachineIds, writeNodeSettings } from './host/local-node.ts';
import {
  generateConditions,
  getRestrictions,
  isConditionTaint,
  listTransitions,
  type NodeHealth,
} from './node-conditions.ts';
import type { PodHost } from './worker/context.ts';

export type NodeState = Omit<NodeInfo, 'pods' | 'namespaceLabels'>;
type NodeStatus = NonNullable<Node['status']>;

interface NodeStatusOptions {
  readonly thresholds: readonly Threshold[];
  readonly getPressure: () => NodeHealth['pressure'];
  readonly getDevices?: () => DeviceCounts;
  readonly kubeletPort: () => number;
  /** Receives the Node's state whenever that may have changed. */
  readonly onSync: (node: NodeState) => void;
}

interface NodeStatusController {
  /** Call it when the pressure or the devices have changed. */
  refresh(): void;
  recordEvent(event: EventInfo): void;
}

/** How often to check whether the engine and the network are ready. */
const PERIOD_MS = 10_000;
/** Pending Pods wait for the check that ends an outage, so the first checks of one follow each other sooner. */
const OUTAGE_CHECKS = { count: 60, periodMs: 1000 };

/**
 * Registers the host's Node and keeps its status current, like kubelet's syncNodeStatus, and its condition taints, like
 * the node lifecycle controller. Its labels, other taints, and the extended resources of no device plugin belong to the
 * user.
 */
export async function startNodeStatus(
  manager: Manager,
  host: PodHost,
  { thresholds, getPressure, getDevices, kubeletPort, onSync }: NodeStatusOptions,
): Promise<NodeStatusController> {
  const { name, labels, capacity } = host.node;
  const nodes = manager.client.resource(NODES);
  const recorder = manager.recorder('kubelet', name);
  const podCIDRs = clusterNetwork().stacks.map(({ pods }) => formatCidr(pods));
  const ranges = { podCIDR: podCIDRs[0], podCIDRs };
  const hard = thresholds.filter(({ gracePeriodMs }) => gracePeriodMs === undefined);
  const allocatable = getAllocatable(capacity, hard);
  let node: Node = {};
  let error: string | undefined;
  let failedChecks = 0;
  let saved: NodeSettings | undefined;

  const recordEvent = (event: EventInfo): void => recorder.record(node, event);
  const publish = (): NodeState => {
    const { metadata, spec = {}, status } = node;
    const state = {
      name,
      labels: metadata?.labels ?? {},
      capacity: { ...parseAmounts(status?.capacity), ...getDevices?.().allocatable, ...allocatable },
      unschedulable: spec.unschedulable,
      ...getRestrictions(spec, { pressure: getPressure(), error }),
    };
    onSync(state);
    return state;
  };
  const saveSettings = async ({ labels, taints, unschedulable }: NodeState): Promise<void> => {
    const own = taints?.filter((taint) => !isConditionTaint(taint));
    const settings = { labels, taints: own, unschedulable, evictionHard: hard.map(formatThreshold).join() };
    if (!isDeepStrictEqual(settings, saved)) await writeNodeSettings(host.paths, settings);
    saved = settings;
  };
  const reconcile = async (): Promise<Result> => {
    node =
      (await nodes.get(name).catch(ignoring('not-found'))) ??
      (await nodes.create({ metadata: { name, labels }, spec: ranges }));
    publish();
    // This asks the engine, which may be slow. A cordon or a taint must not wait for that.
    const { engineError, networkError } = await host.runtime.status();
    error = engineError ?? networkError;
    const state = publish();

    const conditions = generateConditions({ pressure: getPressure(), error }, node.status?.conditions);
    const daemonEndpoints = { kubeletEndpoint: { Port: kubeletPort() } };
    const status = {
      ...node.status,
      ...(await describeHost(host, { allocatable, devices: getDevices?.() }, node.status)),
      conditions,
      daemonEndpoints,
    };
    const transitions = listTransitions(node.status?.conditions, conditions);
    if (!isDeepStrictEqual(status, node.status))
      node = await nodes.update({ ...node, status }, { subresource: 'status' });
    for (const reason of transitions) recordEvent(normalEvent(reason, `Node ${name} status is now: ${reason}`));
    const spec = copyJson({ ...node.spec, ...ranges, taints: omitEmpty([...(state.taints ?? [])]) });
    if (!isDeepStrictEqual(spec, node.spec)) node = await nodes.update({ ...node, spec });
    await saveSettings(state);
    failedChecks = error ? failedChecks + 1 : 0;
    return { requeueAfterMs: error && failedChecks <= OUTAGE_CHECKS.count ? OUTAGE_CHECKS.periodMs : PERIOD_MS };
  };

  const informer = await manager.informer(NODES);
  await reconcile();
  const { queue } = manager
    .controller({ subject: 'Node', reconcile, backoff: RETRY_EVERY_SECOND })
    .watches(informer, ({ metadata }) => (metadata.name === name ? [name] : []));
  queue.add(name);
  return {
    recordEvent,
    refresh() {
      publish();
      queue.add(name);
    },
  };
}

/** As under kubelet, Pods can't request the memory and the disk space that the hard thresholds keep free. */
function getAllocatable(capacity: ResourceAmounts, hard: readonly Threshold[]): ResourceAmounts {
  const allocatable = { ...capacity };
  for (const { signal, value } of hard.filter(({ signal }) => /^(memory|nodefs)\.available$/.test(signal))) {
    const { resource } = SIGNALS[signal];
    const total = capacity[resource] ?? 0;
    allocatable[resource] = Math.max(0, total - toAmount(value, total));
  }
  return allocatable;
}

/** The API stores 1000 as `1k`, and a status that differs from the stored one would be written again and again. */
function formatCount(count: number): string {
  const quantity = parseQuantity(count);
  return quantity ? formatQuantity(quantity) : '0';
}

async function describeHost(
  { node }: PodHost,
  { allocatable, devices }: { allocatable: ResourceAmounts; devices?: DeviceCounts },
  stored?: NodeStatus,
): Promise<NodeStatus> {
  const osRelease = await readFile('/etc/os-release', 'utf8').catch(() => '');
  const withExtendedResources = (amounts: ResourceAmounts, counts: ResourceAmounts = {}): ResourceList => {
    const measured = Object.entries(amounts).map(([resource, amount]): [string, string] => [
      resource,
      resource === 'cpu' ? String(amount / 1000) : formatBinaryQuantity(amount),
    ]);
    const counted = Object.entries(counts).map(([resource, count]): [string, string] => [resource, formatCount(count)]);
    return { ...stored?.capacity, ...Object.fromEntries([...measured, ...counted]) };
  };
  return {
    capacity: withExtendedResources(node.capacity, devices?.capacity),
    allocatable: withExtendedResources(allocatable, devices?.allocatable),
    runtimeHandlers: describeRuntimeHandlers(),
    addresses: [
      ...node.ips.map((address) => ({ type: 'InternalIP', address })),
      { type: 'Hostname', address: node.name },
    ],
    nodeInfo: {
      architecture: node.labels['kubernetes.io/arch'] ?? '',
      operatingSystem: 'linux',
      osImage: /^PRETTY_NAME="?([^"\n]*)/m.exec(osRelease)?.[1] ?? 'Linux',
      kernelVersion: release(),
      containerRuntimeVersion: `lxpod://${VERSION}`,
      kubeletVersion: KUBERNETES_VERSION,
      kubeProxyVersion: '',
      ...readMachineIds(),
      systemUUID: '',
    },
  };
}
