// Finds what lxpod has made in the engines. It goes by marks, so it needs no record and no daemon.
import { existsSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { hasCode, ignoring } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { ENGINE_KINDS, engineAddresses } from '../../../runtime/engine/discover.ts';
import { Engine, findEngine } from '../../../runtime/engine/engine.ts';
import { instanceSuffix, type Settings } from '../../../runtime/engine/instance-api.ts';
import type { InstanceRef } from '../../../runtime/engine/instances.ts';
import { isKept } from '../../../runtime/engine/kept-instance.ts';
import {
  CONTAINER_ID_KEY,
  CONTAINER_KEY,
  LEFT_KEY,
  POD_KEY,
  SNAPSHOT_KEY,
  STATE_KEY,
} from '../../../runtime/engine/keys.ts';
import { listMarkedVolumes, type Located } from '../../../runtime/storage/ownership.ts';
import { isRootCopy } from '../../../runtime/storage/root-copies.ts';
import { listSeeds } from '../../../runtime/store/seeds.ts';
import type { PoolVolume } from '../../../runtime/volumes.ts';
import { disposableContainers } from './kept-roots.ts';

export interface Inventory {
  readonly engine: Engine;
  /** Those whose root is no data. */
  readonly containers: readonly InstanceRef[];
  /** The instances that hold a kept root, each with the container whose root it is. */
  readonly keptRoots: readonly { readonly name: string; readonly owner: string }[];
  /** The instances by which `lxe` keeps addresses. */
  readonly reservations: readonly string[];
  /** Copies of roots. Those that are no snapshot were only on their way somewhere. */
  readonly roots: readonly { readonly name: string; readonly snapshot?: string }[];
  readonly volumes: readonly PoolVolume[];
  /** The state folders of other installations of lxpod that use this engine. Nothing of theirs is listed above. */
  readonly neighbours: readonly string[];
}

interface ListedInstance {
  readonly name: string;
  readonly description: string;
  readonly config: Settings;
  readonly location: string;
}

/** Every container has the native program mounted, from its lxpod's state folder. */
const NATIVE_HELPER_MOUNT = /= "?(?:\/var\/lib\/snapd\/hostfs)?(\/\S+)\/bin\/lxpod-[0-9a-f]{16}/;

/** An engine is down if it has been set up on this machine and doesn't answer. It may hold something of lxpod's. */
export async function findEngines(): Promise<{ running: Engine[]; down: Engine[] }> {
  const found = { running: [] as Engine[], down: [] as Engine[] };
  for (const kind of ENGINE_KINDS) {
    try {
      found.running.push(await findEngine(kind));
    } catch (error) {
      // lxpod has never used an engine that is too old.
      if (hasCode(error, 'unsupported')) continue;
      if (!hasCode(error, 'unavailable')) throw error;
      const isSetUp = ({ socket }: Engine): boolean => [socket, join(dirname(socket), 'database')].some(existsSync);
      found.down.push(
        ...engineAddresses([kind])
          .map((address) => new Engine(address))
          .filter(isSetUp),
      );
    }
  }
  return found;
}

export async function takeInventory(engine: Engine, paths: Paths): Promise<Inventory> {
  const { environment } = await engine.info();
  const real = (path: string): Promise<string | undefined> => realpath(path).catch(ignoring('ENOENT'));
  const neighbours = new Set<string>();
  const state = (await real(paths.state)) ?? paths.state;
  /** What belongs to another state folder that is gone is nobody's, and so goes too, unless it holds data. */
  const filterOwn = async <T extends Located>(items: readonly T[], holdsData?: (item: T) => boolean): Promise<T[]> => {
    const kept = [];
    for (const item of items.filter(
      ({ location }) => !environment.server_clustered || location === environment.server_name,
    )) {
      const stateDirectory = NATIVE_HELPER_MOUNT.exec(item.config['raw.lxc'] ?? '')?.[1] ?? item.config[STATE_KEY];
      const directory = stateDirectory && (await real(stateDirectory));
      if (directory && directory !== state) neighbours.add(directory);
      else if (directory || !stateDirectory || stateDirectory === state || !holdsData?.(item)) kept.push(item);
    }
    return kept;
  };

  // A user's copy of one of lxpod's instances or volumes has its marks, but not the name or the pool that goes with them.
  const instances = await engine.call<ListedInstance[]>('GET', '/1.0/instances?recursion=1');
  const idOf = ({ config }: ListedInstance): string => config[CONTAINER_ID_KEY] ?? '';
  const disposable = await disposableContainers(paths);
  const seeds = new Map((await listSeeds(paths).catch(ignoring('unsupported')))?.map((seed) => [seed.instance, seed]));
  const keptRootOwner = (item: ListedInstance): string | undefined => {
    const { name, config } = item;
    const seed = seeds.get(name);
    if (seed && !(SNAPSHOT_KEY in config)) return `${seed.namespace}/${seed.pod}/${seed.container}`;
    const owner = config[POD_KEY] && `${config[POD_KEY]}/${config[CONTAINER_KEY]}`;
    if (isKept(item)) return owner ?? name;
    if (isRootCopy(item)) return config[LEFT_KEY];
    // Only a system container has this key.
    return 'user.network-config' in config && !disposable.has(idOf(item)) ? owner : undefined;
  };
  const isContainer = (item: ListedInstance): boolean =>
    idOf(item) !== '' && item.name.endsWith(`-${instanceSuffix(idOf(item))}`);
  const made = await filterOwn(
    instances.filter((each) => isContainer(each) || isRootCopy(each) || isKept(each)),
    (each) => SNAPSHOT_KEY in each.config || keptRootOwner(each) !== undefined,
  );
  const containers = made.filter((each) => !isRootCopy(each) && !keptRootOwner(each));
  const roots = made.filter((each) => isRootCopy(each) && !keptRootOwner(each));
  const reservations = await filterOwn(
    instances.filter(({ name, description }) => /^lxe-ip-[0-9a-f]{16}$/.test(name) && description.startsWith('Keeps ')),
  );
  const volumes = await filterOwn(await listMarkedVolumes(engine), () => true);
  return {
    engine,
    containers: containers.map((each) => ({ id: idOf(each), instance: each.name, engine })),
    keptRoots: made.map((each) => ({ name: each.name, owner: keptRootOwner(each) ?? '' })).filter(({ owner }) => owner),
    reservations: reservations.map(({ name }) => name),
    roots: roots.map(({ name, config }) => ({ name, snapshot: config[SNAPSHOT_KEY] })),
    volumes,
    neighbours: [...neighbours],
  };
}
