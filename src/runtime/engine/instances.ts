import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { waitUntil } from '../../base/concurrency.ts';
import { hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import { listDirectory } from '../../base/host/files.ts';
import { isAlive, readProcessFile } from '../../base/host/process.ts';
import { STAY_ON_MEMBER, withTarget } from './cluster.ts';
import { DEFAULT_PROJECT, type EngineAddress } from './discover.ts';
import { Engine, waitForOperations } from './engine.ts';
import { inspectInstallation, type Installation, instanceDirectoryName } from './installation.ts';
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
  patchInstance,
  type Settings,
  withInstanceLock,
} from './instance-api.ts';
import {
  desiredSettings,
  freeSettings,
  type InstanceSettings,
  listAdditions,
  listChanges,
} from './instance-settings.ts';
import { getImageName, isKept, keptMarks, releaseInstance, unprotect } from './kept-instance.ts';
import {
  CONTAINER_ID_KEY,
  CPU_LIMIT_KEY,
  CREATED_KEY,
  DELETE_PROTECTION_KEY,
  META_DATA_KEY,
  OVERLAY_KEY,
  POD_KEY,
  RECORD_KEY,
} from './keys.ts';
import { INIT_PATH, releasedLxc } from './lxc-config.ts';
import { findOverlayRoot } from './overlay-root.ts';
import { ensureOwnPool, OWN_POOL } from './own-pool.ts';
import { pruneUnpackedImages } from './unpacked-images.ts';

type Profile = Pick<NewInstance, 'config' | 'devices'>;

/** Identifies a container's instance. A `ContainerRecord` is one. */
export interface InstanceRef {
  readonly id: string;
  readonly instance: string;
  readonly engine: EngineAddress;
  /** If true, the instance counts as kept even if restoring an earlier snapshot has removed its keys. */
  readonly keptInstance?: boolean;
}

/** With more concurrent calls than this, the engines get slower. */
const MAX_CONCURRENT_CALLS = 6;
/** Unpacking a system image can take minutes, so it has a queue of its own and doesn't delay other containers. */
const MAX_CONCURRENT_UNPACKS = 2;
/** For how long after a removal the engine may still be working through a list that includes the instance. */
const STRAY_WINDOW_MS = 10_000;

/** Creates, starts and removes containers' instances through the engine's API, with a limit on concurrent calls. */
export class Instances {
  readonly #engine: Engine;
  readonly #queue = pLimit(MAX_CONCURRENT_CALLS);
  readonly #unpacks = pLimit(MAX_CONCURRENT_UNPACKS);
  #installation: Installation | undefined;
  #pool: string | undefined;
  #ownPool: Promise<string> | undefined;
  /** It is initially the current time, because a previous process may have just removed an instance. */
  #lastRemoval = performance.now();

  constructor(engine: Engine) {
    this.#engine = engine;
  }

  async installation(): Promise<Installation> {
    if (!this.#installation || !isAlive(this.#installation.daemon))
      this.#installation = await inspectInstallation(this.#engine);
    return this.#installation;
  }

  async profile(name: string): Promise<Profile> {
    const profile = await this.#engine.find<Profile>(`/1.0/profiles/${encodeURIComponent(name)}`);
    if (!profile) throw new LxpodError('invalid', `${this.#engine.title} has no profile ${name}`);
    return profile;
  }

  profiles(names: readonly string[]): Promise<Profile[]> {
    return Promise.all(names.map((name) => this.profile(name)));
  }

  /**
   * Returns the default profile's pool. A new project's profile has none, so the default project's comes next, and then
   * the engine's first pool.
   */
  async pool(): Promise<string> {
    for (const project of new Set([this.#engine.project, DEFAULT_PROJECT]))
      this.#pool ??= await defaultProfilePool(this.#engine.inProject(project));
    this.#pool ??= await firstPool(this.#engine);
    if (this.#pool) return this.#pool;
    throw new LxpodError('unavailable', `${this.#engine.title} has no storage pool`, {
      hint: `\`${this.#engine.client} storage create default dir\` makes one.`,
    });
  }

  /** Returns the pool for an instance whose root is unused. A cluster can't make lxpod's own while a member is down. */
  async poolForUnusedRoot(): Promise<string> {
    // A reset on another member removes the pool if it is empty.
    if ((await this.installation()).member) this.#ownPool = undefined;
    return (this.#ownPool ??= ensureOwnPool(this.#engine).catch((error: unknown) => {
      this.#ownPool = undefined;
      if (hasCode(error, 'failed')) return this.pool();
      throw error;
    }));
  }

  async create(id: string, instance: NewInstance, options: { unpacks: boolean }): Promise<void> {
    const { member } = await this.installation();
    const path = member ? withTarget('/1.0/instances', member) : '/1.0/instances';
    const config = { ...instance.config, ...(member && STAY_ON_MEMBER), [CONTAINER_ID_KEY]: id };
    const body = { ...instance, type: 'container', config };
    const queue = options.unpacks ? this.#unpacks : this.#queue;
    await queue(() => this.#engine.callAndWait('POST', path, { body })).catch((error: unknown) => {
      this.#pool = this.#ownPool = undefined;
      throw error;
    });
  }

  /** Marks the instance as kept, so that `remove` only stops it. */
  async keep(ref: InstanceRef, image: string): Promise<void> {
    await this.#withLock(ref.instance, async () => {
      const config = keptMarks(await this.get(ref), image);
      await patchInstance(new Engine(ref.engine), ref.instance, { config });
    });
  }

  /**
   * Hands a kept instance to another container. Its root disk and its cloud-init ID stay as they are. Returns the
   * settings that a user had added to it, which are dropped.
   */
  async reuse(id: string, planned: NewInstance, image: string): Promise<string[]> {
    // The engine doesn't lock an instance that it rebuilds or exports.
    await waitForOperations(this.#engine, `${instanceUrl(planned.name)}"`);
    return this.#withLock(planned.name, async () => {
      await this.#checkOnThisMember(planned.name);
      await this.#stopIfIdle({ id, instance: planned.name, engine: this.#engine }).catch(ignoring('not-found'));
      return this.#reconfigure(id, planned, image);
    });
  }

  async #checkOnThisMember(name: string): Promise<void> {
    const { member } = await this.installation();
    const location = member && (await findInstance(this.#engine, name))?.location;
    if (!location || location === member) return;
    throw new LxpodError(
      'unavailable',
      `the instance ${name}, which holds the root, was moved to the member ${location}`,
      {
        hint: `\`${this.#engine.client} move ${name} --target ${member} --project ${this.#engine.project}\` brings it back.`,
      },
    );
  }

  /** Stops an instance that the engine's own `restart` has left at the start barrier, where it would wait forever. */
  async #stopIfIdle(ref: InstanceRef): Promise<void> {
    const { pid } = await this.state(ref);
    if (pid > 0 && readProcessFile(pid, 'cmdline')?.startsWith(`${INIT_PATH}\0`))
      await forceStop(new Engine(ref.engine), ref.instance);
  }

  async #reconfigure(id: string, { name, profiles, config, devices }: NewInstance, image: string): Promise<string[]> {
    const present = await findInstance(this.#engine, name);
    if (present?.status !== 'Stopped') {
      const state = present ? `is ${present.status.toLowerCase()}, though no container runs in it` : 'is gone';
      throw new LxpodError('unavailable', `the instance ${name}, which holds the root, ${state}`);
    }
    await (await findOverlayRoot(this.#engine, name))?.flatten();
    const [diskName, disk] = getRootDisk(present);
    const inherited = (await this.profiles(profiles)).map((profile) => profile.devices);
    const allDevices = Object.assign({}, ...inherited, devices) as Devices;
    const otherDisks = Object.entries(allDevices).filter(([, { path }]) => path === '/');
    const { [META_DATA_KEY]: _, ...settings } = config;
    const body = {
      ...present,
      ephemeral: false,
      profiles,
      config: {
        ...freeSettings(present),
        [OVERLAY_KEY]: '',
        ...settings,
        ...keptMarks(present, getImageName(present) || image),
        [CONTAINER_ID_KEY]: id,
      },
      devices: {
        ...devices,
        ...Object.fromEntries(otherDisks.map(([key]) => [key, { type: 'none' }])),
        [diskName]: disk,
      },
    };
    await this.#engine.callAndWait('PUT', instanceUrl(name), { body });
    return listAdditions(present, body);
  }

  /** Gives a container's instance its planned settings again. Returns those that had been changed. */
  restoreSettings(ref: InstanceRef, planned: InstanceSettings): Promise<string[]> {
    return this.#withLock(ref.instance, async () => {
      const present = await this.get(ref);
      const marks = ref.keptInstance || isKept(present) ? keptMarks(present) : {};
      const { member } = await this.installation();
      const config = { ...planned.config, ...(member && STAY_ON_MEMBER), ...marks, [CONTAINER_ID_KEY]: ref.id };
      const desired = desiredSettings(present, { ...planned, config });
      const changes = listChanges(present, desired);
      const body = { ...present, ...desired };
      if (changes.length > 0) await new Engine(ref.engine).callAndWait('PUT', instanceUrl(ref.instance), { body });
      // These are missing, and not changed, on an instance that was kept a moment ago.
      return changes.filter((key) => key !== CREATED_KEY);
    });
  }

  /** Releases a stopped, kept instance that has no container, if that hasn't been done or a snapshot has undone it. */
  releaseIfUnused(name: string, isContainer: (id: string) => Promise<boolean>): Promise<void> {
    return this.#withLock(name, async () => {
      const present = await findInstance(this.#engine, name);
      if (present?.status !== 'Stopped' || !isKept(present)) return;
      const { [CONTAINER_ID_KEY]: id, 'raw.lxc': raw } = present.config;
      // A root that has neither a container nor a claim yet is still being made, by a command in another process.
      if (!id && !present.config[RECORD_KEY]) return;
      const released = await this.#releasedSettings(name);
      if (id ? await isContainer(id) : raw === released['raw.lxc']) return;
      await releaseInstance(this.#engine, name, released);
    });
  }

  async #releasedSettings(name: string): Promise<Settings> {
    return { [CPU_LIMIT_KEY]: '', 'raw.lxc': releasedLxc({ name, engine: await this.installation() }) };
  }

  /** Kills whatever runs in the instance. */
  stop(ref: InstanceRef): Promise<void> {
    return this.#withLock(ref.instance, async () => {
      if ((await this.get(ref)).status !== 'Stopped') await forceStop(new Engine(ref.engine), ref.instance);
    });
  }

  get({ instance, engine }: InstanceRef): Promise<Instance> {
    return new Engine(engine).call('GET', instanceUrl(instance));
  }

  state({ instance, engine }: InstanceRef): Promise<InstanceState> {
    return new Engine(engine).call('GET', `${instanceUrl(instance)}/state`);
  }

  async start({ instance, engine }: InstanceRef): Promise<void> {
    const path = `${instanceUrl(instance)}/state`;
    await this.#withLock(instance, async () => {
      await (await findOverlayRoot(new Engine(engine), instance, () => this.installation()))?.prepareStart();
      await new Engine(engine).callAndWait('PUT', path, { body: { action: 'start' } });
    });
  }

  /**
   * Deletes an instance, or only releases it if it is kept. It succeeds if the instance is gone or belongs to another
   * container. It retries, because the engine is busy with an instance for a moment after it stops.
   */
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

  /** Removes what deleted instances have left behind. It does nothing unless one has just been deleted. */
  async removeStrays(): Promise<void> {
    if (performance.now() - this.#lastRemoval > STRAY_WINDOW_MS) return;
    const installation = await this.installation();
    await this.#removeStrayLogs(installation);
    await pruneUnpackedImages(this.#engine, installation);
  }

  /**
   * Removes the log directories of deleted instances. After each stop, the engine loads all instances, and liblxc
   * creates a log for each. An instance that is deleted meanwhile gets its directory back, with only `lxc.log` in it.
   */
  async #removeStrayLogs(installation: Installation): Promise<void> {
    const { logDirectory } = installation;
    const prefix = instanceDirectoryName(installation, '');
    // The directories are read first, because the engine lists an instance before it creates the directory.
    const entries = (await listDirectory(logDirectory)).filter((entry) => entry.startsWith(prefix));
    const logged = entries.map((entry) => entry.slice(prefix.length)).filter(isInstanceName);
    const present = new Set(await listInstanceNames(this.#engine));
    for (const name of logged.filter((each) => !present.has(each))) {
      const directory = join(logDirectory, prefix + name);
      if (String(await listDirectory(directory)) === 'lxc.log') await rm(directory, { recursive: true, force: true });
    }
  }

  #withLock<T>(name: string, change: () => Promise<T>): Promise<T> {
    return withInstanceLock(name, () => this.#queue(change));
  }

  async #tryRemove(ref: InstanceRef): Promise<'gone' | 'left'> {
    const present = await this.get(ref);
    const { status, config } = present;
    // A user may have unset the ID, but a kept instance has none while it is released.
    const hasLostId = !config[CONTAINER_ID_KEY] && POD_KEY in config && !ref.keptInstance && !isKept(present);
    if (config[CONTAINER_ID_KEY] !== ref.id && !hasLostId) return 'left';
    const engine = new Engine(ref.engine);
    if (ref.keptInstance || isKept(present)) {
      await releaseInstance(engine, ref.instance, {
        ...keptMarks(present),
        ...(await this.#releasedSettings(ref.instance)),
      });
      return 'left';
    }
    if (status === 'Running' || status === 'Frozen') await forceStop(engine, ref.instance);
    if (config[OVERLAY_KEY] || config[DELETE_PROTECTION_KEY]) await unprotect(engine, ref.instance);
    await engine.callAndWait('DELETE', instanceUrl(ref.instance));
    return 'gone';
  }

  /** LXD leaves these directories behind when it deletes an instance. */
  async #removeDirectories({ instance }: InstanceRef): Promise<void> {
    this.#lastRemoval = performance.now();
    const installation = await this.installation();
    for (const directory of new Set([installation.configDirectory, installation.logDirectory]))
      await rm(join(directory, instanceDirectoryName(installation, instance)), {
        recursive: true,
        force: true,
        maxRetries: 5,
      });
  }
}

async function defaultProfilePool(engine: Engine): Promise<string | undefined> {
  const { devices } = await engine.call<Profile>('GET', '/1.0/profiles/default');
  return getRootDisk({ expanded_devices: devices })[1].pool;
}

/** lxpod's own pool comes last. */
async function firstPool(engine: Engine): Promise<string | undefined> {
  const names = (await engine.call<{ name: string }[]>('GET', '/1.0/storage-pools?recursion=1')).map(
    ({ name }) => name,
  );
  return names.find((name) => name !== OWN_POOL) ?? names[0];
}

export function hasContainer({ config }: Pick<Instance, 'config'>): boolean {
  return Boolean(config[CONTAINER_ID_KEY]);
}
