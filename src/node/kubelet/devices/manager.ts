// Gives the devices of Kubernetes' device plugins to containers, like kubelet's device manager. A Pod gets its devices
// when it is admitted, and holds them until it has ended.
import { isDeepStrictEqual } from 'node:util';
import { KeyedMutex } from '../../../base/concurrency.ts';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { bootId } from '../../../base/host/process.ts';
import { lastAtEachTarget } from '../../../runtime/config.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import { parseAmounts } from '../../pod/resources.ts';
import { type ContainerSpec, podContainers, type Reason, type StoredPod } from '../../pod/spec.ts';
import { type DeviceRequest, findCandidates, noHealthyDevices } from './candidates.ts';
import { type Allocation, type Checkpoint, readCheckpoint, type RunOptions, writeCheckpoint } from './checkpoint.ts';
import { type DeviceCounts, PluginRegistry, type PluginRegistryOptions } from './plugins.ts';

interface DeviceManagerOptions extends PluginRegistryOptions {
  readonly paths: Paths;
  readonly runtime: Pick<Runtime, 'listContainers'>;
}

/** A container's annotation that repeats its allocations, so that a lost checkpoint frees no device that is in use. */
const ALLOCATIONS_ANNOTATION = 'lxpod.io/device-allocations';

export class DeviceManager {
  readonly #options: DeviceManagerOptions;
  readonly #plugins: PluginRegistry;
  /** By resource. A plugin gets one allocation at a time, and no device is chosen twice. */
  readonly #allocating = new KeyedMutex();
  #state: Checkpoint;
  #saved = Promise.resolve();

  /** Loads the allocations. Plugins can register after the first `sync`. */
  static async open(options: DeviceManagerOptions): Promise<DeviceManager> {
    const checkpoint = await readCheckpoint(options.paths);
    const inUse = options.runtime
      .listContainers()
      .flatMap(({ exit, config }) => (exit ? [] : (config.annotations?.[ALLOCATIONS_ANNOTATION] ?? [])))
      .flatMap((text) => JSON.parse(text) as Allocation[]);
    const lost = inUse.filter((each) => !checkpoint.allocations.some((known) => isSameHolder(each, known)));
    return new DeviceManager({ ...checkpoint, allocations: [...checkpoint.allocations, ...lost] }, options);
  }

  private constructor(checkpoint: Checkpoint, options: DeviceManagerOptions) {
    this.#options = options;
    this.#state = checkpoint;
    const known = [...checkpoint.resources, ...checkpoint.allocations.map(({ resource }) => resource)];
    const onChange = (): void => {
      const resources = this.#plugins.names;
      if (!isDeepStrictEqual(resources, this.#state.resources)) this.#save({ resources }).catch(options.onWarning);
      options.onChange();
    };
    this.#plugins = new PluginRegistry(known, { ...options, onChange });
  }

  /** The plugins' resources, for the Node's status. */
  get counts(): DeviceCounts {
    return this.#plugins.counts;
  }

  /** Keeps the registration socket open. Call it periodically. */
  async sync(): Promise<void> {
    const createdDirectory = await this.#plugins.sync();
    if (createdDirectory) await this.#save({ createdDirectory }, { durable: false });
  }

  /** Allocates the devices of a new Pod. Returns why it must be rejected, or `closed` if the daemon is stopping. */
  async admit(pod: StoredPod): Promise<Reason | 'closed' | undefined> {
    const { signal } = this.#plugins;
    try {
      for (const { spec } of podContainers(pod))
        for (const request of this.#requestsOf(pod, spec)) await this.#allocate(request, signal);
      return undefined;
    } catch (error) {
      if (signal.aborted) return 'closed';
      this.release((uid) => uid === pod.metadata.uid);
      const message = `Allocate failed due to ${errorMessage(error)}, which is unexpected`;
      return { reason: 'UnexpectedAdmissionError', message };
    }
  }

  /** Prepares the devices for one run of a container, and returns what to add to it. Throws while they aren't ready. */
  async getRunOptions(pod: StoredPod, spec: ContainerSpec, signal: AbortSignal): Promise<RunOptions | undefined> {
    const allocations: Required<Allocation>[] = [];
    for (const request of this.#requestsOf(pod, spec)) {
      const allocation = await this.#allocate(request, signal);
      allocations.push(allocation);
      if (!allocation.answer.needsPreStart) continue;
      const plugin = this.#plugins.find(request.resource)?.plugin;
      if (!plugin) throw new LxpodError('unavailable', `waiting for the device plugin of ${request.resource}`);
      await plugin.preStart(allocation.deviceIds, signal);
    }
    return allocations.length > 0 ? mergeRunOptions(allocations) : undefined;
  }

  /** Frees the devices of the Pods with these UIDs. */
  release(hasEnded: (podUid: string) => boolean): void {
    const allocations = this.#state.allocations.filter(({ podUid }) => !hasEnded(podUid));
    if (allocations.length < this.#state.allocations.length) this.#save({ allocations }).catch(this.#options.onWarning);
  }

  async close(): Promise<void> {
    await this.#plugins.close();
    await this.#saved;
  }

  /** Other extended resources are only counted. */
  #requestsOf(pod: StoredPod, { name: container, resources }: ContainerSpec): DeviceRequest[] {
    const managed = [...this.#plugins.names, ...this.#state.allocations.map(({ resource }) => resource)];
    return Object.entries(parseAmounts(resources?.limits)).flatMap(([resource, count]) =>
      count > 0 && managed.includes(resource) ? [{ pod, container, resource, count }] : [],
    );
  }

  /** Returns the container's allocation. It asks the plugin unless that has answered since the host's boot. */
  async #allocate(request: DeviceRequest, signal: AbortSignal): Promise<Required<Allocation>> {
    const { pod, container, resource, count } = request;
    const holder = { podUid: pod.metadata.uid, container, resource };
    const held = this.#state.allocations.find((each) => isSameHolder(each, holder));
    if (held?.answer?.bootId === bootId()) return { ...held, answer: held.answer };

    return this.#allocating.run(resource, async () => {
      const { plugin, devices } = this.#plugins.find(resource) ?? {};
      if (!plugin || !devices) throw noHealthyDevices(resource);
      const { reused, free } = findCandidates(request, devices, this.#state.allocations);
      const choice = { available: [...reused, ...free], mustInclude: reused, size: count };
      const preferred = new Set(reused.length < count ? await plugin.prefer(choice, signal) : []);
      const ranked = free.toSorted((a, b) => Number(preferred.has(b)) - Number(preferred.has(a)));
      const deviceIds = [...reused, ...ranked].slice(0, count);
      const options = await plugin.allocate(deviceIds, signal);

      const answer = { bootId: bootId(), needsPreStart: plugin.needsPreStart, options };
      const allocation = { ...holder, deviceIds, answer };
      const others = this.#state.allocations.filter((each) => !isSameHolder(each, holder));
      await this.#save({ allocations: [...others, allocation] });
      return allocation;
    });
  }

  /** Changes the state at once. Writes reach the disk in the order of the calls. */
  #save(changes: Partial<Checkpoint>, options = { durable: true }): Promise<void> {
    this.#state = { ...this.#state, ...changes };
    const saving = this.#saved.then(() => writeCheckpoint(this.#options.paths, this.#state, options));
    this.#saved = saving.catch(() => {});
    return saving;
  }
}

function isSameHolder(a: Omit<Allocation, 'deviceIds'>, b: Omit<Allocation, 'deviceIds'>): boolean {
  return a.podUid === b.podUid && a.container === b.container && a.resource === b.resource;
}

function mergeRunOptions(allocations: readonly Required<Allocation>[]): RunOptions {
  const all = allocations.map(({ answer }) => answer.options);
  const held = JSON.stringify(allocations.map((each) => ({ ...each, answer: undefined })));
  return {
    env: all.flatMap(({ env }) => env),
    mounts: lastAtEachTarget(all.flatMap(({ mounts }) => mounts)),
    devices: lastAtEachTarget(all.flatMap(({ devices }) => devices)),
    annotations: {
      ...Object.fromEntries(all.flatMap(({ annotations }) => Object.entries(annotations))),
      [ALLOCATIONS_ANNOTATION]: held,
    },
    cdiDevices: all.flatMap(({ cdiDevices }) => cdiDevices),
  };
}
