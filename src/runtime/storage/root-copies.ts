import { randomBytes } from 'node:crypto';
import { mkdir } from 'node:fs/promises';
import { ignoring } from '../../base/errors.ts';
import { type Paths, pathsFromEnv } from '../../base/host/paths.ts';
import { runProgram } from '../../base/host/program.ts';
import { onThisMember, STAY_ON_MEMBER } from '../engine/cluster.ts';
import { type Engine, postAndWait } from '../engine/engine.ts';
import { inspectInstallation, instancePath, viaEngineNamespace } from '../engine/installation.ts';
import {
  findInstance,
  getRootDisk,
  type Instance,
  instanceName,
  instanceUrl,
  listInstanceNames,
  type Settings,
} from '../engine/instance-api.ts';
import { Instances } from '../engine/instances.ts';
import {
  deleteProtected,
  forceDeleteKeptInstance,
  getImageName,
  inspectKeptRoot,
  keptSettings,
} from '../engine/kept-instance.ts';
import { DISK_ID_MAP_KEY, META_DATA_KEY, ROOT_COPY_KEY, SNAPSHOT_KEY, STATE_KEY } from '../engine/keys.ts';
import { findOverlayRoot } from '../engine/overlay-root.ts';
import { ensureOwnPool } from '../engine/own-pool.ts';
import { parseEngineIdMap } from '../security/user-namespace.ts';
import type { ImportRootOptions, RootCopies, RootFiles } from '../snapshots.ts';
import { deleteSeed, listSeeds, saveSeed } from '../store/seeds.ts';
import { filterOwn } from './ownership.ts';
import { findPool, isAlwaysMounted } from './pools.ts';

/** A copy's name, its root disk's pool and quota, and further configuration. */
interface Target {
  readonly name: string;
  readonly disk: Settings;
  readonly settings?: Settings;
}

const NAME_PREFIX = 'lxpod-root-';

/** Implements `RootCopies`, whose declaration says what each operation does. */
export function rootCopies(paths: Paths, engine: () => Engine): RootCopies {
  return {
    newName,
    async copy({ source, name, readable, snapshotKey, signal }) {
      const pool = readable ? await ensureOwnPool(engine()) : getPool(await getRoot(engine(), source));
      const settings = snapshotKey ? { [SNAPSHOT_KEY]: snapshotKey } : undefined;
      await copyInstance(engine(), source, { name, disk: { pool }, settings }, signal);
    },
    isReadable: async (name) => isAlwaysMounted(engine(), getPool(await getRoot(engine(), name))),
    files: (name) => locateRootFiles(engine(), name),
    listSnapshots: () => listRootSnapshots(engine()),
    delete: (name) => deleteRootCopy(engine(), name),

    inspectKept: (name) => inspectKeptRoot(engine(), name),
    async copyAsKept({ source, name, replaces, signal }) {
      const model = (await findInstance(engine(), replaces)) ?? (await getRoot(engine(), source));
      const [, disk] = getRootDisk(model);
      await copyInstance(engine(), source, { name, disk, settings: keptSettings(name, getImageName(model)) }, signal);
    },
    async choosePool({ previous, profiles }) {
      if (previous && (await findPool(engine(), previous))) return previous;
      const instances = new Instances(engine());
      for (const name of profiles.toReversed()) {
        const profile = await instances.profile(name).catch(ignoring('invalid'));
        const pool = getPool({ expanded_devices: profile?.devices ?? {} });
        if (pool) return pool;
      }
      return instances.pool();
    },
    importKept: (options) => importKeptRoot(engine(), options),
    deleteReplaced: (name) => forceDeleteKeptInstance(engine(), name),

    listSeeds: () => listSeeds(paths),
    saveSeed: (seed) => saveSeed(paths, seed),
    async deleteSeed(seed) {
      await deleteRootCopy(engine(), seed.instance);
      await deleteSeed(paths, seed);
    },
  };
}

/** Names are random, because other lxpods may share the engine. */
function newName(owner?: { pod: string; container: string }): string {
  const id = randomBytes(8).toString('hex');
  return owner ? instanceName(owner.pod, owner.container, id) : NAME_PREFIX + id;
}

export function isRootCopy({ name, config }: Pick<Instance, 'name' | 'config'>): boolean {
  return config[ROOT_COPY_KEY] === name;
}

export function rootCopySettings(name: string): Settings {
  return { ...STAY_ON_MEMBER, [ROOT_COPY_KEY]: name, [STATE_KEY]: pathsFromEnv().state, 'boot.autostart': 'false' };
}

/** The host can't write to a ZFS or LVM volume, so the files go there by way of a copy on another pool. */
async function importKeptRoot(engine: Engine, options: ImportRootOptions): Promise<void> {
  const { name, pool, size, image, metaData, signal } = options;
  const isDirect = await isAlwaysMounted(engine, pool);
  const staging = isDirect
    ? { name, disk: { pool } }
    : { name: newName(), disk: { pool: await ensureOwnPool(engine) } };
  await options.beforeCreate(isDirect ? [name] : [staging.name, name]);
  await createInstance(engine, { type: 'none' }, { ...staging, settings: { [META_DATA_KEY]: metaData } });
  const { directory } = await locateRootFiles(engine, staging.name);
  // This isn't recursive. The engine creates the parent, which is missing only if the pool is not mounted here.
  await mkdir(directory).catch(ignoring('EEXIST'));
  await options.writeFiles(directory);
  await runProgram('sync', ['--file-system', directory]);

  const target = { name, disk: { pool, ...(size && { size }) }, settings: keptSettings(name, image) };
  if (isDirect) return replaceConfig(engine, target);
  await copyInstance(engine, staging.name, target, signal);
  await deleteRootCopy(engine, staging.name);
}

export async function locateRootFiles(engine: Engine, name: string): Promise<RootFiles> {
  const [installation, root] = await Promise.all([inspectInstallation(engine), getRoot(engine, name)]);
  const path = instancePath(installation, getPool(root), name, 'rootfs');
  return {
    directory: await viaEngineNamespace(installation, path),
    idMap: parseEngineIdMap(root.config[DISK_ID_MAP_KEY] ?? '[]'),
    metaData: root.config[META_DATA_KEY] ?? '',
  };
}

async function listRootSnapshots(engine: Engine): ReturnType<RootCopies['listSnapshots']> {
  const names = (await listInstanceNames(engine)).filter((name) => name.startsWith(NAME_PREFIX));
  const found = await Promise.all(names.map((name) => engine.find<Instance>(instanceUrl(name))));
  const copies = found.filter((root) => root !== undefined).filter(isRootCopy);
  return (await filterOwn(engine, copies)).flatMap(({ name, config: { [SNAPSHOT_KEY]: key }, created_at: created }) =>
    key ? [{ instance: name, key, createdAt: Date.parse(created) }] : [],
  );
}

export async function deleteRootCopy(engine: Engine, name: string): Promise<void> {
  const root = await engine.find<Instance>(instanceUrl(name));
  if (root && isRootCopy(root) && (await filterOwn(engine, [root])).length > 0) await deleteProtected(engine, name);
}

async function copyInstance(engine: Engine, source: string, target: Target, signal: AbortSignal): Promise<void> {
  const from = { type: 'copy', source, instance_only: true, allow_inconsistent: true };
  // The copy gets its settings only once it is complete, so that half a copy is never taken for a snapshot.
  const copy = (): Promise<void> => createInstance(engine, from, { ...target, settings: undefined }, signal);
  const overlay = await findOverlayRoot(engine, source);
  await (overlay ? overlay.whileMounted(copy) : copy());
  await replaceConfig(engine, target);
}

async function createInstance(engine: Engine, source: object, target: Target, signal?: AbortSignal): Promise<void> {
  const description = "A copy of a system container's root, kept by lxpod";
  const body = { name: target.name, type: 'container', description, source, ...toInstanceFields(target) };
  await postAndWait(engine, await onThisMember(engine, '/1.0/instances'), { body, signal });
}

/** Drops a copy's inherited configuration, which would start it as the container and pass on to further copies. */
async function replaceConfig(engine: Engine, target: Target): Promise<void> {
  const copy = await getRoot(engine, target.name);
  const kept = Object.entries(copy.config).filter(([key]) => /^(volatile|image)\./.test(key) || key === META_DATA_KEY);
  const fields = toInstanceFields({ ...target, settings: { ...Object.fromEntries(kept), ...target.settings } });
  await engine.callAndWait('PUT', instanceUrl(target.name), { body: { ...copy, ...fields } });
}

function toInstanceFields({ name, disk, settings }: Target): object {
  const devices = { root: { ...disk, type: 'disk', path: '/' } };
  return { profiles: [], config: { ...settings, ...rootCopySettings(name) }, devices };
}

function getRoot(engine: Engine, name: string): Promise<Instance> {
  return engine.call('GET', instanceUrl(name));
}

function getPool(instance: Pick<Instance, 'expanded_devices'>): string {
  return getRootDisk(instance)[1].pool ?? '';
}
