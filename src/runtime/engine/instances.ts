import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { waitUntil } from '../../base/concurrency.ts';
import { hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import { isAlive, readProcessFile } from '../../base/host/process.ts';
import { withTarget } from './cluster.ts';
import type { EngineAddress } from './discover.ts';
import { Engine } from './engine.ts';
import { inspectInstallation, type Installation } from './installation.ts';
import {
  BUSY_TIMEOUT_MS,
  type Devices,
  findInstance,
  forceStop,
  getRootDisk,
  type Instance,
  type InstanceState,
  instanceSuffix,
  instanceUrl,
  isInstanceName,
  listInstanceNames,
  type NewInstance,
  type Settings,
  withInstanceLock,
} from './instance-api.ts';
import { getImageName, isKept, keptSettings, releaseInstance } from './kept-instance.ts';
import { CONTAINER_ID_KEY, META_DATA_KEY } from './keys.ts';
import { INIT_PATH } from './lxc-config.ts';

/** Names one of lxpod's instances. */
export interface InstanceRef {
  readonly id: string;
  readonly instance: string;
  readonly engine: EngineAddress;
  /** Whether it is kept, even if it has lost its marks, as it does with the restore of an earlier snapshot. */
  readonly keptInstance?: boolean;
}

/** What follows from a container's configuration, and so must not pass on to the next one in a kept instance. */
const PER_CONTAINER_KEYS = /^(security\.(nesting|idmap\.\w+)|(user|cloud-init)\.user-data)$/;
/** Past this, the engines get slower with each further call. */
const MAX_CONCURRENT_CALLS = 6;
/** Unpacking a system image can take minutes, and must not keep other containers waiting. */
const MAX_CONCURRENT_UNPACKS = 2;
/** How long after a removal the engine may still be going through a list that has the instance. */
const STRAY_WINDOW_MS = 10_000;

/** The engine's instances, as far as they are lxpod's. */
export class Instances {
  readonly #engine: Engine;
  readonly #queue = pLimit(MAX_CONCURRENT_CALLS);
  readonly #unpacks = pLimit(MAX_CONCURRENT_UNPACKS);
  #installation: Installation | undefined;
  #pool: string | undefined;
  /** An earlier process may have removed one just now. */
  #lastRemoval = performance.now();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  async installation(): Promise<Installation> {
    if (!this.#installation || !isAlive(this.#installation.daemon))
      this.#installation = await inspectInstallation(this.#engine);
    return this.#installation;
  }

  async profile(name: string): Promise<{ config: Settings; devices: Devices }> {
    const path = `/1.0/profiles/${encodeURIComponent(name)}`;
    const profile = await this.#engine
      .call<{ config: Settings; devices: Devices }>('GET', path)
      .catch(ignoring('not-found'));
    if (!profile) throw new LxpodError('invalid', `${this.#engine.title} has no profile ${name}`);
    return profile;
  }

  /** The pool that the engine's own instances go to. */
  async pool(): Promise<string> {
    this.#pool ??= Object.values((await this.profile('default')).devices).find((device) => device.path === '/')?.pool;
    this.#pool ??= (await this.#engine.call<{ name: string }[]>('GET', '/1.0/storage-pools?recursion=1'))[0]?.name;
    if (this.#pool) return this.#pool;
    const client = this.#engine.kind === 'lxd' ? 'lxc' : 'incus';
    throw new LxpodError('unavailable', `${this.#engine.title} has no storage pool`, {
      hint: `\`${client} storage create default dir\` makes one.`,
    });
  }

  async create(id: string, instance: NewInstance, options: { unpacks: boolean }): Promise<void> {
    const { member } = await this.installation();
    const path = member ? withTarget('/1.0/instances', member) : '/1.0/instances';
    const body = { ...instance, type: 'container', config: { ...instance.config, [CONTAINER_ID_KEY]: id } };
    const queue = options.unpacks ? this.#unpacks : this.#queue;
    await queue(() => this.#engine.callAndWait('POST', path, { body })).catch((error: unknown) => {
      this.#pool = undefined;
      throw error;
    });
  }

  /** Marks the instance, so that `remove` only stops it. */
  async keep({ instance, engine }: InstanceRef, image: string): Promise<void> {
    const body = { config: keptSettings(instance, image) };
    await this.#withLock(instance, () => new Engine(engine).callAndWait('PATCH', instanceUrl(instance), { body }));
  }

  /** Gives a stopped instance to another container. Its root disk, and the ID that cloud-init knows it by, stay. */
  reuse(id: string, planned: Omit<NewInstance, 'source'>, image: string): Promise<void> {
    return this.#withLock(planned.name, async () => {
      await this.#stopIfIdle({ id, instance: planned.name, engine: this.#engine }).catch(ignoring('not-found'));
      await this.#reconfigure(id, planned, image);
    });
  }

  /** The engine's own `restart` leaves the launcher waiting for a command that never comes. */
  async #stopIfIdle(ref: InstanceRef): Promise<void> {
    const { pid } = await this.state(ref);
    if (pid > 0 && readProcessFile(pid, 'cmdline')?.startsWith(`${INIT_PATH}\0`))
      await forceStop(new Engine(ref.engine), ref.instance);
  }

  async #reconfigure(
    id: string,
    { name, profiles, config, devices }: Omit<NewInstance, 'source'>,
    image: string,
  ): Promise<void> {
    const present = await findInstance(this.#engine, name);
    if (present?.status !== 'Stopped') {
      const state = present ? `is ${present.status.toLowerCase()}, though no container runs in it` : 'is gone';
      throw new LxpodError('unavailable', `the instance ${name}, which holds the root, ${state}`);
    }
    const [diskName, disk] = getRootDisk(present);
    const inherited = await Promise.all(profiles.map(async (each) => (await this.profile(each)).devices));
    const otherDisks = Object.entries(Object.assign({}, ...inherited, devices) as Devices).filter(
      ([, { path }]) => path === '/',
    );
    const { [META_DATA_KEY]: _, ...settings } = config;
    const body = {
      ...present,
      profiles,
      config: {
        ...Object.fromEntries(Object.entries(present.config).filter(([key]) => !PER_CONTAINER_KEYS.test(key))),
        ...settings,
        ...keptSettings(name, getImageName(present) || image),
        [CONTAINER_ID_KEY]: id,
      },
      devices: {
        ...devices,
        ...Object.fromEntries(otherDisks.map(([key]) => [key, { type: 'none' }])),
        [diskName]: disk,
      },
    };
    await this.#engine.callAndWait('PUT', instanceUrl(name), { body });
  }

  get({ instance, engine }: InstanceRef): Promise<Instance> {
    return new Engine(engine).call('GET', instanceUrl(instance));
  }

  state({ instance, engine }: InstanceRef): Promise<InstanceState> {
    return new Engine(engine).call('GET', `${instanceUrl(instance)}/state`);
  }

  async start({ instance, engine }: InstanceRef): Promise<void> {
    const body = { action: 'start' };
    await this.#withLock(instance, () =>
      new Engine(engine).callAndWait('PUT', `${instanceUrl(instance)}/state`, { body }),
    );
  }

  /** Succeeds if the instance is gone, or isn't ours, and only stops a kept one. An engine is busy with one for a moment after it stops. */
  async remove(ref: InstanceRef): Promise<void> {
    let failure: unknown;
    const outcome = await waitUntil(async () => {
      try {
        return await this.#withLock(ref.instance, () => this.#tryRemove(ref));
      } catch (error) {
        if (hasCode(error, 'not-found')) return 'gone';
        if (!hasCode(error, 'failed')) throw error;
        failure = error;
        return undefined;
      }
    }, BUSY_TIMEOUT_MS);
    if (!outcome) throw failure;
    if (outcome === 'gone' && ref.engine.socket === this.#engine.socket) await this.#removeDirectories(ref);
  }

  /** Finds the instance of a container whose record is lost. */
  async findByContainer(id: string): Promise<InstanceRef | undefined> {
    const instance = (await listInstanceNames(this.#engine)).find((name) => name.endsWith(`-${instanceSuffix(id)}`));
    return instance === undefined ? undefined : { id, instance, engine: this.#engine };
  }

  /**
   * After each stop, the engine loads all its instances, and liblxc makes a log for each. One that is deleted meanwhile
   * gets its folder back, with that one file in it.
   */
  async removeStrayLogs(): Promise<void> {
    if (performance.now() - this.#lastRemoval > STRAY_WINDOW_MS) return;
    const { logDirectory } = await this.installation();
    const list = async (path: string): Promise<string[]> => (await readdir(path).catch(ignoring('ENOENT'))) ?? [];
    // In this order, as the engine lists an instance before it makes the folder.
    const directories = (await list(logDirectory)).filter(isInstanceName);
    const present = new Set(await listInstanceNames(this.#engine));
    for (const name of directories.filter((each) => !present.has(each))) {
      const directory = join(logDirectory, name);
      if (String(await list(directory)) === 'lxc.log') await rm(directory, { recursive: true, force: true });
    }
  }

  #withLock<T>(name: string, change: () => Promise<T>): Promise<T> {
    return withInstanceLock(name, () => this.#queue(change));
  }

  async #tryRemove(ref: InstanceRef): Promise<'gone' | 'left'> {
    const present = await this.get(ref);
    const { status, config } = present;
    if (config[CONTAINER_ID_KEY] !== ref.id) return 'left';
    const engine = new Engine(ref.engine);
    if (ref.keptInstance || isKept(present)) {
      await releaseInstance(engine, ref.instance, keptSettings(ref.instance));
      return 'left';
    }
    if (status === 'Running' || status === 'Frozen') await forceStop(engine, ref.instance);
    await engine.callAndWait('DELETE', instanceUrl(ref.instance));
    return 'gone';
  }

  /** LXD keeps these when it deletes an instance. */
  async #removeDirectories({ instance }: InstanceRef): Promise<void> {
    this.#lastRemoval = performance.now();
    const { configDirectory, logDirectory } = await this.installation();
    for (const directory of new Set([configDirectory, logDirectory]))
      await rm(join(directory, instance), { recursive: true, force: true, maxRetries: 5 });
  }
}

export function hasContainer({ config }: Pick<Instance, 'config'>): boolean {
  return Boolean(config[CONTAINER_ID_KEY]);
}
