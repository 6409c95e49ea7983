// Finds what lxpod has made in the engines. It goes by marks, so it needs no record and no daemon.
import { realpath } from 'node:fs/promises';
import { isRootCopy } from '../backup/roots.ts';
import { SNAPSHOT_KEY } from '../backup/snapshot-root.ts';
import { ENGINE_KINDS } from '../engine/discover.ts';
import { type Engine, findEngine } from '../engine/engine.ts';
import { ignoring } from '../errors.ts';
import type { Paths } from '../host/paths.ts';
import type { Owned, Settings } from '../runtime/instance/instances.ts';
import { instanceSuffix } from '../runtime/instance/name.ts';
import { listPools, POOL_MARK, type PoolVolume, STATE_MARK, VOLUME_MARK } from '../storage/pools.ts';

export interface Holdings {
  readonly engine: Engine;
  readonly containers: readonly Owned[];
  /** The instances by which `lxe` keeps addresses. */
  readonly reservations: readonly string[];
  /** Copies of roots. Those that are no snapshot were only on their way somewhere. */
  readonly roots: readonly { readonly name: string; readonly snapshot?: string }[];
  readonly volumes: readonly PoolVolume[];
  /** The state folders of other installations of lxpod that use this engine. Nothing of theirs is listed above. */
  readonly neighbours: readonly string[];
}

interface Listed {
  readonly name: string;
  readonly description: string;
  readonly config: Settings;
  readonly location: string;
}

/** Every container has the native program mounted, from its lxpod's state folder. */
const NATIVE_PROGRAM = /= "?(?:\/var\/lib\/snapd\/hostfs)?(\/\S+)\/bin\/lxpod-[0-9a-f]{16}/;

export async function runningEngines(): Promise<Engine[]> {
  const found = await Promise.all(
    ENGINE_KINDS.map((kind) => findEngine(kind).catch(ignoring('unavailable', 'unsupported'))),
  );
  return found.filter((engine) => engine !== undefined);
}

export async function survey(engine: Engine, paths: Paths): Promise<Holdings> {
  const { environment } = await engine.info();
  const real = (path: string): Promise<string | undefined> => realpath(path).catch(ignoring('ENOENT'));
  const neighbours = new Set<string>();
  const state = (await real(paths.state)) ?? paths.state;
  /** What belongs to another state folder that is gone is nobody's, and so goes too, unless it holds data. */
  const own = async (items: readonly Listed[], holdsData?: (item: Listed) => boolean): Promise<Listed[]> => {
    const kept = [];
    for (const item of items.filter(
      ({ location }) => !environment.server_clustered || location === environment.server_name,
    )) {
      const home = NATIVE_PROGRAM.exec(item.config['raw.lxc'] ?? '')?.[1] ?? item.config[STATE_MARK];
      const folder = home && (await real(home));
      if (folder && folder !== state) neighbours.add(folder);
      else if (folder || !home || home === state || !holdsData?.(item)) kept.push(item);
    }
    return kept;
  };

  // A user's copy of one of lxpod's instances or volumes has its marks, but not the name or the pool that goes with them.
  const instances = await engine.call<Listed[]>('GET', '/1.0/instances?recursion=1');
  const idOf = ({ config }: Listed): string => config['user.lxpod.id'] ?? '';
  const containers = await own(
    instances.filter((each) => idOf(each) && each.name.endsWith(`-${instanceSuffix(idOf(each))}`)),
  );
  const roots = await own(instances.filter(isRootCopy), ({ config }) => SNAPSHOT_KEY in config);
  const reservations = await own(
    instances.filter(({ name, description }) => /^lxe-ip-[0-9a-f]{16}$/.test(name) && description.startsWith('Keeps ')),
  );
  const volumes: PoolVolume[] = [];
  for (const { name: pool } of await listPools(engine)) {
    const all = await engine.call<Listed[]>(
      'GET',
      `/1.0/storage-pools/${encodeURIComponent(pool)}/volumes/custom?recursion=1`,
    );
    const isOriginal = ({ name, config }: Listed): boolean =>
      name === `pvc-${config[VOLUME_MARK]}` && (config[POOL_MARK] ?? pool) === pool;
    const marked = await own(all.filter(isOriginal), () => true);
    volumes.push(...marked.map(({ name, config }) => ({ pool, name, claim: config[VOLUME_MARK] ?? '' })));
  }
  return {
    engine,
    containers: containers.map((each) => ({ id: idOf(each), instance: each.name, engine })),
    reservations: reservations.map(({ name }) => name),
    roots: roots.map(({ name, config }) => ({ name, snapshot: config[SNAPSHOT_KEY] })),
    volumes,
    neighbours: [...neighbours],
  };
}
