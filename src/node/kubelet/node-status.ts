import { readFile } from 'node:fs/promises';
import { release } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { clusterNetwork } from '../../base/cluster-network.ts';
import { ignoring } from '../../base/errors.ts';
import { formatCidr } from '../../base/ip.ts';
import { KUBERNETES_VERSION, VERSION } from '../../base/version.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { type Node, NODES } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { RETRY_EVERY_SECOND } from '../pod/api.ts';
import { parseAmounts } from '../pod/resources.ts';
import type { NodeInfo } from '../scheduler/filters.ts';
import { formatBinaryQuantity, type NodeSettings, readMachineIds, writeNodeSettings } from './host/local-node.ts';
import type { PodHost } from './worker/context.ts';

export type NodeState = Omit<NodeInfo, 'pods' | 'namespaceLabels'>;
type NodeStatus = NonNullable<Node['status']>;

/** How often to check whether the engine and the network are ready. */
const NODE_STATUS_PERIOD_MS = 10_000;

/**
 * Registers the host's Node and keeps its status current, like kubelet's syncNodeStatus. The Node's labels, taints and
 * extended resources belong to the user. `onSync` receives the Node's state at each sync.
 */
export async function startNodeStatus(
  manager: Manager,
  host: PodHost,
  { onSync, kubeletPort }: { onSync: (node: NodeState) => void; kubeletPort: () => number },
): Promise<void> {
  const { name, labels, capacity } = host.node;
  const nodes = manager.client.resource(NODES);
  const podCIDRs = clusterNetwork().stacks.map(({ pods }) => formatCidr(pods));
  const ranges = { podCIDR: podCIDRs[0], podCIDRs };
  let saved: NodeSettings | undefined;
  const reconcile = async (): Promise<Result> => {
    const node =
      (await nodes.get(name).catch(ignoring('not-found'))) ??
      (await nodes.create({ metadata: { name, labels }, spec: ranges }));
    const { metadata, spec } = node;
    const settings = { labels: metadata?.labels ?? {}, taints: spec?.taints, unschedulable: spec?.unschedulable };
    onSync({ name, capacity: { ...parseAmounts(node.status?.capacity), ...capacity }, ...settings });
    if (!isDeepStrictEqual(spec?.podCIDRs, podCIDRs)) await nodes.patch(name, { spec: ranges });
    // This asks the engine, which may be slow. A cordon or a taint must not wait for that.
    const generated = await generateNodeStatus(host, node.status);
    const status = { ...generated, daemonEndpoints: { kubeletEndpoint: { Port: kubeletPort() } } };
    if (!isDeepStrictEqual({ ...node.status, ...status }, node.status)) {
      await nodes.patch(name, { status }, { subresource: 'status' });
    }
    if (!isDeepStrictEqual(settings, saved)) await writeNodeSettings(host.paths, settings);
    saved = settings;
    return { requeueAfterMs: NODE_STATUS_PERIOD_MS };
  };
  const informer = await manager.informer(NODES);
  await reconcile();
  manager
    .controller({ subject: 'Node', reconcile, backoff: RETRY_EVERY_SECOND })
    .watches(informer, ({ metadata }) => (metadata.name === name ? [name] : []))
    .queue.add(name);
}

async function generateNodeStatus({ node, runtime }: PodHost, stored: NodeStatus | undefined): Promise<NodeStatus> {
  const [{ engineError, networkError }, osRelease] = await Promise.all([
    runtime.status(),
    readFile('/etc/os-release', 'utf8').catch(() => ''),
  ]);
  const error = engineError ?? networkError;
  const ready = error
    ? { status: 'False', reason: 'KubeletNotReady', message: error }
    : { status: 'True', reason: 'KubeletReady', message: 'lxpod is ready' };
  const previous = stored?.conditions?.find(({ type, status }) => type === 'Ready' && status === ready.status);
  // The heartbeat time only changes with the condition, so that an idle node causes no writes.
  const since = previous?.lastTransitionTime ?? timestamp();
  const measured = Object.entries(node.capacity).map(([resource, amount]): [string, string] => [
    resource,
    resource === 'cpu' ? String(amount / 1000) : formatBinaryQuantity(amount),
  ]);
  const capacity = { ...stored?.capacity, ...Object.fromEntries(measured) };
  return {
    capacity,
    allocatable: capacity,
    conditions: [{ type: 'Ready', ...ready, lastHeartbeatTime: since, lastTransitionTime: since }],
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
