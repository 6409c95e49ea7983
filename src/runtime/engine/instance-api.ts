// The engine's instances as its REST API has them, and the calls that need no knowledge of Pods.
import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { KeyedMutex } from '../../base/concurrency.ts';
import { errorMessage } from '../../base/errors.ts';
import type { Engine, RunningTask } from './engine.ts';

export type Settings = Readonly<Record<string, string>>;
export type Devices = Readonly<Record<string, Settings>>;

export interface NewInstance {
  readonly name: string;
  readonly source: Settings;
  /** An instance that is made from an image has the image's. The default is otherwise the host's. */
  readonly architecture?: string;
  readonly profiles: readonly string[];
  readonly config: Settings;
  readonly devices: Devices;
}

export interface Instance {
  readonly name: string;
  readonly description: string;
  readonly status: string;
  /** The cluster member that has it. */
  readonly location: string;
  readonly created_at: string;
  readonly ephemeral: boolean;
  readonly profiles: readonly string[];
  readonly config: Settings;
  readonly devices: Devices;
  readonly expanded_devices: Devices;
}

export interface InstanceState {
  readonly status: string;
  readonly pid: number;
  readonly disk: { readonly root?: { readonly usage: number } } | null;
}

export function instanceUrl(name: string): string {
  return `/1.0/instances/${encodeURIComponent(name)}`;
}

export function worksOnInstance({ subjects }: RunningTask, name: string): boolean {
  return ['"', '?', '/'].some((end) => subjects.includes(instanceUrl(name) + end));
}

export function findInstance(engine: Engine, name: string): Promise<Instance | undefined> {
  return engine.find<Instance>(instanceUrl(name));
}

export function patchInstance(engine: Engine, name: string, body: object): Promise<void> {
  return engine.callAndWait('PATCH', instanceUrl(name), { body });
}

/** Kills whatever runs in the instance. */
export async function forceStop(engine: Engine, name: string): Promise<void> {
  await engine.callAndWait('PUT', `${instanceUrl(name)}/state`, { body: { action: 'stop', force: true } });
}

export async function listInstanceNames(engine: Engine): Promise<string[]> {
  return (await engine.call<string[]>('GET', '/1.0/instances')).map((url) => basename(url).replace(/\?.*/, ''));
}

/** Returns the root disk's device name and settings, from the instance or from its profile. */
export function getRootDisk({ expanded_devices: devices }: Pick<Instance, 'expanded_devices'>): [string, Settings] {
  return Object.entries(devices).find(([, device]) => isRootDisk(device)) ?? ['root', {}];
}

export function isRootDisk({ type, path }: Settings): boolean {
  return type === 'disk' && path === '/';
}

export const BUSY_TIMEOUT_MS = 60_000;
/** The engines have no error code for this. The second is their answer to an update that overlapped with another. */
const BUSY = /Instance is busy|A matching non-reusable operation/;
const RETRY_MS = 100;
const locks = new KeyedMutex();

/**
 * Runs `change` after this process's earlier changes to the instance, and retries while the engine says that it is
 * busy.
 *
 * The runtime and the volume controller both change kept instances. The engine fails an operation that overlaps with
 * another, and each update stores the whole configuration, so one could undo the other.
 */
export function withInstanceLock<T>(name: string, change: () => Promise<T>): Promise<T> {
  return locks.run(name, async () => {
    const deadline = performance.now() + BUSY_TIMEOUT_MS;
    for (;;) {
      try {
        return await change();
      } catch (error) {
        if (!BUSY.test(errorMessage(error)) || performance.now() > deadline) throw error;
        await sleep(RETRY_MS);
      }
    }
  });
}

const MAX_NAME_LENGTH = 63;
const ID_DIGITS = 8;

/** Returns `POD-CONTAINER-ID`, reduced to the length and the characters that an engine accepts. */
export function instanceName(pod: string, container: string, id: string): string {
  const room = MAX_NAME_LENGTH - ID_DIGITS - 2;
  const sanitize = (name: string, maxLength: number): string => name.replace(/[^A-Za-z0-9]+/g, '-').slice(0, maxLength);
  const second = sanitize(container, Math.max(room - pod.length - 'pod-'.length, 20));
  const first = sanitize(/^[A-Za-z]/.test(pod) ? pod : `pod-${pod}`, room - second.length);
  return `${first}-${second}-${instanceSuffix(id)}`.replace(/-+/g, '-');
}

export function instanceSuffix(id: string): string {
  return id.slice(0, ID_DIGITS);
}

/** Whether `instanceName` could have returned this name. Another project's directory has `_` in its name. */
export function isInstanceName(name: string): boolean {
  return new RegExp(`^[A-Za-z][^_]*-[^_]+-[0-9a-f]{${ID_DIGITS}}$`).test(name);
}
