import { readFile } from 'node:fs/promises';
import { release } from 'node:os';
import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { VERSION } from '../../base/version.ts';
import { Reflector } from '../../client/cache/reflector.ts';
import type { Client } from '../../client/client.ts';
import { type Node, NODES } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { parseAmounts } from '../pod/resources.ts';
import type { NodeInfo } from '../scheduler/filters.ts';
import { Coalesced } from './coalesce.ts';
import { formatBinaryQuantity, type LocalNode, type NodeSettings, writeNodeSettings } from './host/local-node.ts';

interface NodeOptions {
  readonly client: Client;
  readonly runtime: Runtime;
  readonly paths: Paths;
  readonly machine: LocalNode;
  readonly signal: AbortSignal;
  readonly onChange: () => void;
  readonly onError: (error: unknown) => void;
}

/** Keeps the machine's Node in the API. Its labels, its taints and any extended resources are the user's to change. */
export class NodeStatusManager {
  readonly #options: NodeOptions;
  readonly #sync: Coalesced;
  #node: Node = {};
  #saved: NodeSettings | undefined;

  static async open(options: NodeOptions): Promise<NodeStatusManager> {
    const { client, machine, signal, onError } = options;
    const registration = new NodeStatusManager(options);
    await Reflector.open(client.resource(NODES), {
      fieldSelector: `metadata.name=${machine.name}`,
      signal,
      onError,
      onChange: () => void registration.#sync.request(),
    });
    signal.addEventListener('abort', () => void registration.#sync.close());
    await registration.#register();
    return registration;
  }

  private constructor(options: NodeOptions) {
    this.#options = options;
    this.#sync = new Coalesced(() => this.#register(), options.onError);
  }

  get site(): Omit<NodeInfo, 'pods' | 'namespaceLabels'> {
    const { name, capacity } = this.#options.machine;
    return { name, capacity: { ...parseAmounts(this.#node.status?.capacity), ...capacity }, ...this.#settings() };
  }

  /** Looks again at whether the engine and the network are ready. */
  report(): Promise<void> {
    return this.#sync.request();
  }

  #settings(): NodeSettings {
    const { metadata, spec } = this.#node;
    return { labels: metadata?.labels ?? {}, taints: spec?.taints, unschedulable: spec?.unschedulable };
  }

  async #register(): Promise<void> {
    const { client, machine, paths, onChange } = this.#options;
    const { name, labels } = machine;
    const nodes = client.resource(NODES);
    this.#node =
      (await nodes.get(name).catch(ignoring('not-found'))) ?? (await nodes.create({ metadata: { name, labels } }));
    const status = await this.#status();
    const stored = this.#node.status;
    if (!isDeepStrictEqual({ ...stored, ...status }, stored)) {
      this.#node = await nodes.patch(name, { status }, { subresource: 'status' });
    }
    onChange();
    const settings = this.#settings();
    if (!isDeepStrictEqual(settings, this.#saved)) await writeNodeSettings(paths, settings);
    this.#saved = settings;
  }

  async #status(): Promise<NonNullable<Node['status']>> {
    const { machine, runtime } = this.#options;
    const text = (path: string): Promise<string> =>
      readFile(path, 'utf8').then(
        (all) => all.trim(),
        () => '',
      );
    const [problems, osRelease, machineID, bootID] = await Promise.all([
      runtime.status(),
      text('/etc/os-release'),
      text('/etc/machine-id'),
      text('/proc/sys/kernel/random/boot_id'),
    ]);
    const problem = problems.engineError ?? problems.networkError;
    const ready = problem
      ? { status: 'False', reason: 'KubeletNotReady', message: problem }
      : { status: 'True', reason: 'KubeletReady', message: 'lxpod is ready' };
    const before = this.#node.status?.conditions?.find(
      ({ type, status }) => type === 'Ready' && status === ready.status,
    );
    const since = before?.lastTransitionTime ?? timestamp();
    const own = Object.entries(machine.capacity).map(([resource, amount]): [string, string] => [
      resource,
      resource === 'cpu' ? String(amount / 1000) : formatBinaryQuantity(amount),
    ]);
    const capacity = { ...this.#node.status?.capacity, ...Object.fromEntries(own) };
    return {
      capacity,
      allocatable: capacity,
      conditions: [{ type: 'Ready', ...ready, lastHeartbeatTime: since, lastTransitionTime: since }],
      addresses: [
        ...machine.ips.map((address) => ({ type: 'InternalIP', address })),
        { type: 'Hostname', address: machine.name },
      ],
      nodeInfo: {
        architecture: machine.labels['kubernetes.io/arch'] ?? '',
        operatingSystem: 'linux',
        osImage: /^PRETTY_NAME="?([^"\n]*)/m.exec(osRelease)?.[1] ?? 'Linux',
        kernelVersion: release(),
        containerRuntimeVersion: `lxpod://${VERSION}`,
        kubeletVersion: `v1.34.0+lxpod.${VERSION}`,
        kubeProxyVersion: '',
        machineID,
        bootID,
        systemUUID: '',
      },
    };
  }
}
