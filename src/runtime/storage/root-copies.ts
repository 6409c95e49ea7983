// A copy of a system container's root is an instance of its own. The engine's snapshots would go with the container's
// instance, and ZFS can return only to the latest.
import { randomBytes } from 'node:crypto';
import { mkdir } from 'node:fs/promises';
import { ignoring } from '../../base/errors.ts';
import { pathsFromEnv } from '../../base/host/paths.ts';
import type { IdMap } from '../config.ts';
import { onThisMember } from '../engine/cluster.ts';
import { type Engine, postAndWait } from '../engine/engine.ts';
import { inspectInstallation } from '../engine/installation.ts';
import type { Devices, Settings } from '../engine/instances.ts';
import { deleteProtected, getRootDisk } from '../engine/kept-instance.ts';
import { parseEngineIdMap } from '../security/user-namespace.ts';
import { poolPath, viaEngineNamespace } from './engine-paths.ts';
import { STATE_KEY, filterOwn } from './ownership.ts';
import { choosePool, mountedPools } from './pools.ts';

export interface RootCopy {
  readonly name: string;
  readonly config: Settings;
  readonly location: string;
  readonly created_at: string;
  readonly expanded_devices: Devices;
}

/** Holds the instance's own name, so that a copy which inherits it is not taken for one of these. */
const MARK = 'user.lxpod.root';
const PREFIX = 'lxpod-root-';
export const META_DATA_KEY = 'user.meta-data';

/** A new name. It is random, as other lxpods that share the engine draw from the same names. */
export function newRootCopyName(): string {
  return PREFIX + randomBytes(8).toString('hex');
}

export function isRootCopy({ name, config }: Pick<RootCopy, 'name' | 'config'>): boolean {
  return config[MARK] === name;
}

export function getRoot(engine: Engine, name: string): Promise<RootCopy> {
  return engine.call('GET', `/1.0/instances/${name}`);
}

/** Those of this lxpod. */
export async function listRoots(engine: Engine): Promise<RootCopy[]> {
  const names = (await engine.call<string[]>('GET', '/1.0/instances')).map((url) =>
    url.slice(url.lastIndexOf('/') + 1),
  );
  const found = names
    .filter((name) => name.startsWith(PREFIX))
    .map((name) => getRoot(engine, name).catch(ignoring('not-found')));
  const all = (await Promise.all(found)).flatMap((root) => (root && isRootCopy(root) ? [root] : []));
  return filterOwn(engine, all);
}

export interface CopyOptions {
  readonly source: string;
  readonly name: string;
  /** Whether its files will be read from the host, which not every pool allows. */
  readonly toRead?: boolean;
  /** Its pool and its quota. Without this it has the source's pool, and no quota. */
  readonly disk?: Settings;
  /** Further settings, which it gets once it is complete. */
  readonly settings?: Settings;
  readonly signal: AbortSignal;
}

/** The caller has frozen the source, or does without a consistent copy. */
export async function copyRoot(engine: Engine, options: CopyOptions): Promise<void> {
  const { source, name, toRead, settings, signal } = options;
  const own = poolOf(await getRoot(engine, source));
  const pool = !toRead || (await mountedPools(engine)).includes(own) ? own : await choosePool(engine, undefined);
  const { disk = { pool } } = options;
  const from = { type: 'copy', source, instance_only: true, allow_inconsistent: true };
  await create(engine, { name, disk, source: from, signal });
  await settleRoot(engine, { name, disk, settings });
}

/** Replaces what a copy has inherited, which would run it as the container, and pass on to whatever is copied from it. */
export async function settleRoot(
  engine: Engine,
  { name, disk, settings }: { name: string; disk: Settings; settings?: Settings },
): Promise<void> {
  const copy = await getRoot(engine, name);
  const kept = Object.entries(copy.config).filter(([key]) => /^(volatile|image)\./.test(key) || key === META_DATA_KEY);
  const config = { ...Object.fromEntries(kept), ...settings, ...rootCopySettings(name) };
  await engine.callAndWait('PUT', `/1.0/instances/${name}`, {
    body: { ...copy, config, devices: devicesFor(disk), profiles: [] },
  });
}

/** Makes one with no files, and returns their folder. The engine shifts their owners when a container starts from it. */
export async function emptyRoot(
  engine: Engine,
  { name, pool, metaData }: { name: string; pool: string; metaData: string },
): Promise<string> {
  await create(engine, { name, disk: { pool }, source: { type: 'none' }, config: { [META_DATA_KEY]: metaData } });
  const { directory } = await filesOf(engine, name);
  // The volume's own folder is the engine's to make. If it is missing, the pool is not mounted here.
  await mkdir(directory).catch(ignoring('EEXIST'));
  return directory;
}

export async function filesOf(
  engine: Engine,
  name: string,
): Promise<{ directory: string; idMap: IdMap; metaData: string }> {
  const [installation, root] = await Promise.all([inspectInstallation(engine), getRoot(engine, name)]);
  return {
    directory: await viaEngineNamespace(
      installation,
      poolPath(installation, poolOf(root), 'containers', name, 'rootfs'),
    ),
    idMap: parseEngineIdMap(root.config['volatile.last_state.idmap'] ?? '[]'),
    metaData: root.config[META_DATA_KEY] ?? '',
  };
}

/** Succeeds if it is gone, or isn't this lxpod's. */
export async function deleteRootCopy(engine: Engine, name: string): Promise<void> {
  const root = await getRoot(engine, name).catch(ignoring('not-found'));
  if (!root || !isRootCopy(root) || (await filterOwn(engine, [root])).length === 0) return;
  await deleteProtected(engine, name);
}

async function create(
  engine: Engine,
  {
    name,
    disk,
    source,
    config,
    signal,
  }: { name: string; disk: Settings; source: object; config?: Settings; signal?: AbortSignal },
): Promise<void> {
  const body = {
    name,
    type: 'container',
    description: "A copy of a system container's root, kept by lxpod",
    source,
    profiles: [],
    config: { ...config, ...rootCopySettings(name) },
    devices: devicesFor(disk),
  };
  await postAndWait(engine, await onThisMember(engine, '/1.0/instances'), { body, signal });
}

export const rootCopySettings = (name: string): Settings => ({
  [MARK]: name,
  [STATE_KEY]: pathsFromEnv().state,
  'boot.autostart': 'false',
});
const devicesFor = (disk: Settings): Devices => ({ root: { ...disk, type: 'disk', path: '/' } });

function poolOf(root: RootCopy): string {
  return getRootDisk(root)[1].pool ?? '';
}
