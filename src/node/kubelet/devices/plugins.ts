// Keeps the registration socket open, and tracks each resource's plugin and the health of its devices.
import { setMaxListeners } from 'node:events';
import type { Socket } from 'node:net';
import { errorMessage, hasCode } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { EventInfo } from '../../../client/events.ts';
import type { ResourceAmounts } from '../../pod/resources.ts';
import type { DeviceHealth, DevicePlugin } from './plugin.ts';
import { RegistrationSocket } from './socket.ts';

export interface PluginRegistryOptions {
  /** The directory of the sockets, if not Kubernetes' own. */
  readonly directory?: string;
  /** Called soon after a plugin has come or gone, or its devices have changed. */
  readonly onChange: () => void;
  readonly recordNodeEvent: (event: EventInfo) => void;
  readonly onWarning: (error: unknown) => void;
}

interface Resource {
  readonly devices: DeviceHealth;
  /** Either `plugin` is set, or the time since which there has been none. */
  readonly plugin?: DevicePlugin;
  readonly lostAt?: number;
}

export type DeviceCounts = Readonly<Record<'capacity' | 'allocatable', ResourceAmounts>>;

/**
 * As under kubelet, the devices of a lost plugin count as unhealthy for this long, and then leave the Node's capacity.
 * After as long again, the resource is an ordinary extended resource, which the user may set.
 */
const LOST_PLUGIN_GRACE_MS = 5 * 60_000;
/** Changes are reported at most this often, however often a plugin sends its list. */
const CHANGE_DELAY_MS = 100;

export class PluginRegistry {
  readonly #options: PluginRegistryOptions;
  readonly #socket: RegistrationSocket;
  readonly #resources = new Map<string, Resource>();
  readonly #closing = new AbortController();
  #server: Promise<(socket: Socket) => void> | undefined;
  #changeTimer: NodeJS.Timeout | undefined;
  #lastObstacle: string | undefined;

  /** The `known` resources have no devices until their plugins register again. */
  constructor(known: Iterable<string>, options: PluginRegistryOptions) {
    this.#options = options;
    setMaxListeners(0, this.signal);
    this.#socket = new RegistrationSocket(options.directory);
    for (const name of known) this.#resources.set(name, { devices: new Map(), lostAt: monotonicNow() });
  }

  /** Aborts when the registry closes. */
  get signal(): AbortSignal {
    return this.#closing.signal;
  }

  get names(): string[] {
    return [...this.#resources.keys()];
  }

  get counts(): DeviceCounts {
    const count = (counts: (isHealthy: boolean) => boolean): ResourceAmounts =>
      Object.fromEntries(
        [...this.#resources].map(([name, each]) => [name, [...each.devices.values()].filter(counts).length]),
      );
    return { capacity: count(() => true), allocatable: count(Boolean) };
  }

  /** Finds nothing once a kubelet has taken the socket, as the devices are then its to give. */
  find(name: string): Resource | undefined {
    return this.#socket.isLinked ? this.#resources.get(name) : undefined;
  }

  /** Opens the socket unless it is open, and expires lost plugins. Returns the topmost directory that it has created. */
  async sync(): Promise<string | undefined> {
    for (const [name, { devices, lostAt = Infinity }] of this.#resources) {
      const periods = (monotonicNow() - lostAt) / LOST_PLUGIN_GRACE_MS;
      if (periods >= 1 && devices.size > 0) this.#set(name, { devices: new Map(), lostAt });
      else if (periods >= 2) this.#set(name, undefined);
    }
    if (!this.#socket.isOpen) return this.signal.aborted ? undefined : this.#listen();
    // The next sync tries again. By then, a kubelet that has just deleted the socket has made its own.
    if (!this.#socket.isLinked) await this.#disconnect();
    return undefined;
  }

  close(): Promise<void> {
    this.#closing.abort();
    clearTimeout(this.#changeTimer);
    return this.#disconnect();
  }

  #disconnect(): Promise<void> {
    for (const { plugin } of this.#resources.values()) plugin?.close();
    return this.#socket.close();
  }

  async #listen(): Promise<string | undefined> {
    const { onWarning, recordNodeEvent } = this.#options;
    try {
      const created = await this.#socket.open((socket) => void this.#accept(socket).catch(onWarning), onWarning);
      if (this.signal.aborted) await this.#socket.close();
      return created;
    } catch (error) {
      const message = `Device plugins can't register with lxpod: ${errorMessage(error)}`;
      const type = hasCode(error, 'exists') ? 'Normal' : 'Warning';
      if (message !== this.#lastObstacle) recordNodeEvent({ type, reason: 'DevicePluginsDisabled', message });
      this.#lastObstacle = message;
      return undefined;
    }
  }

  async #accept(socket: Socket): Promise<void> {
    socket.on('error', () => {});
    this.#server ??= import('./registration.ts').then(({ createRegistrationServer }) =>
      createRegistrationServer({
        directory: this.#socket.directory,
        onRegistered: (name, plugin) => void this.#follow(name, plugin).catch(this.#options.onWarning),
        onRefused: (message) => this.#warn('DevicePluginRefused', message),
        signal: this.signal,
      }),
    );
    (await this.#server)(socket);
  }

  /** Takes the plugin's lists of devices until it ends, or a later plugin registers the same resource. */
  async #follow(name: string, plugin: DevicePlugin): Promise<void> {
    const earlier = this.#resources.get(name);
    let devices = earlier?.devices ?? new Map<string, boolean>();
    this.#set(name, { plugin, devices });
    earlier?.plugin?.close();
    const isCurrent = (): boolean => this.#resources.get(name)?.plugin === plugin;
    let cause = 'it ended its list of devices';
    try {
      for await (devices of plugin.watch()) if (isCurrent()) this.#set(name, { plugin, devices });
    } catch (error) {
      cause = errorMessage(error);
    }
    plugin.close();
    if (!isCurrent()) return;
    this.#set(name, { devices: new Map([...devices.keys()].map((id) => [id, false])), lostAt: monotonicNow() });
    this.#warn('DevicePluginLost', `The plugin of ${name} is gone, so its devices count as unhealthy: ${cause}`);
  }

  #set(name: string, resource: Resource | undefined): void {
    if (resource) this.#resources.set(name, resource);
    else this.#resources.delete(name);
    if (this.signal.aborted) return;
    this.#changeTimer ??= setTimeout(() => {
      this.#changeTimer = undefined;
      this.#options.onChange();
    }, CHANGE_DELAY_MS);
  }

  #warn(reason: string, message: string): void {
    if (!this.signal.aborted) this.#options.recordNodeEvent({ type: 'Warning', reason, message });
  }
}
