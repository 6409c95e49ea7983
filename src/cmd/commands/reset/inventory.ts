// Lists what lxpod has created in the engines. It goes by their config keys and names, so it works without a daemon and
// with damaged records.
import { existsSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { hasCode, ignoring } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { KEEP_ROOT_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { PodFiles, readPodRecord } from '../../../node/kubelet/host/pod-files.ts';
import { RESERVATION_NAME } from '../../../runtime/cards/engine-networks.ts';
import { listLocalInstances } from '../../../runtime/engine/cluster.ts';
import { DEFAULT_PROJECT, ENGINE_KINDS, engineAddresses } from '../../../runtime/engine/discover.ts';
import { Engine, findEngine } from '../../../runtime/engine/engine.ts';
import { instanceSuffix, type Instance } from '../../../runtime/engine/instance-api.ts';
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
import { listProjects } from '../../../runtime/engine/project.ts';
import { findDataProject } from '../../../runtime/service/project.ts';
import { listMarkedVolumes, type Located } from '../../../runtime/storage/ownership.ts';
import { isRootCopy } from '../../../runtime/storage/root-copies.ts';
import { getRootKind } from '../../../runtime/store/records.ts';
import { listScopes, scopeStores } from '../../../runtime/store/scopes.ts';
import { listSeeds } from '../../../runtime/store/seeds.ts';
import type { PoolVolume } from '../../../runtime/volumes.ts';

export interface Inventory {
  readonly engine: Engine;
  /** The containers whose roots hold no data to keep. */
  readonly containers: readonly InstanceRef[];
  /** The instances that hold a kept root, each with the container whose root it is. */
  readonly keptRoots: readonly { readonly name: string; readonly owner: string }[];
  /** The instances with which `lxe` reserves addresses. They are in the default project, with its bridge. */
  readonly reservations: readonly string[];
  /** Copies of roots. A copy that is not a snapshot is left from an interrupted backup or restore. */
  readonly roots: readonly { readonly name: string; readonly snapshot?: string }[];
  readonly volumes: readonly PoolVolume[];
  /** The state directories of other installations that use this engine. The lists above have nothing of theirs. */
  readonly neighbours: readonly string[];
}

/** Matches the native helper's mount in a container's `raw.lxc`, which shows the state directory of its lxpod. */
const NATIVE_HELPER_MOUNT = /= "?(?:\/var\/lib\/snapd\/hostfs)?(\/\S+)\/bin\/lxpod-[0-9a-f]{16}/;

/** An engine counts as down if it has been set up on this host but doesn't answer. It may hold lxpod's instances. */
export async function findEngines(paths: Paths): Promise<{ running: Engine[]; down: Engine[] }> {
  const found = { running: [] as Engine[], down: [] as Engine[] };
  for (const kind of ENGINE_KINDS) {
    try {
      found.running.push(await findDataProject(await findEngine(kind), paths));
    } catch (error) {
      // An engine that is too old can't hold anything of lxpod's.
      if (hasCode(error, 'unsupported')) continue;
      if (!hasCode(error, 'unavailable')) throw error;
      const isSetUp = ({ socket }: Engine): boolean => [socket, join(dirname(socket), 'database')].some(existsSync);
      const candidates = engineAddresses([kind]).map((address) => new Engine(address));
      found.down.push(...candidates.filter(isSetUp));
    }
  }
  return found;
}

export async function takeInventory(engine: Engine, paths: Paths): Promise<Inventory> {
  const { environment } = await engine.info();
  const real = (path: string): Promise<string | undefined> => realpath(path).catch(ignoring('ENOENT'));
  const neighbours = new Set<string>();
  const state = (await real(paths.state)) ?? paths.state;
  /** An item whose state directory no longer exists counts as this installation's, unless it holds data. */
  const selectOwn = async <T extends Located>(items: readonly T[], holdsData?: (item: T) => boolean): Promise<T[]> => {
    const own = [];
    for (const item of items) {
      if (environment.server_clustered && item.location !== environment.server_name) continue;
      const stateDirectory = NATIVE_HELPER_MOUNT.exec(item.config['raw.lxc'] ?? '')?.[1] ?? item.config[STATE_KEY];
      const directory = stateDirectory && (await real(stateDirectory));
      if (directory && directory !== state) neighbours.add(directory);
      else if (directory || !stateDirectory || stateDirectory === state || !holdsData?.(item)) own.push(item);
    }
    return own;
  };

  // A user's copy of one of lxpod's instances or volumes has the same config keys, so the name or the pool must match
  // too.
  const instances = await listLocalInstances(engine);
  const idOf = ({ config }: Instance): string => config[CONTAINER_ID_KEY] ?? '';
  const disposable = await disposableContainers(paths);
  const seeds = new Map((await listSeeds(paths).catch(ignoring('unsupported')))?.map((seed) => [seed.instance, seed]));
  const keptRootOwner = (item: Instance): string | undefined => {
    const { name, config } = item;
    const seed = seeds.get(name);
    if (seed && !(SNAPSHOT_KEY in config)) return `${seed.namespace}/${seed.pod}/${seed.container}`;
    const owner = config[POD_KEY] && `${config[POD_KEY]}/${config[CONTAINER_KEY]}`;
    if (isKept(item)) return owner ?? name;
    if (isRootCopy(item)) return config[LEFT_KEY];
    // Only a system container has this key.
    return 'user.network-config' in config && !disposable.has(idOf(item)) ? owner : undefined;
  };
  const isContainer = (item: Instance): boolean =>
    idOf(item) !== '' && item.name.endsWith(`-${instanceSuffix(idOf(item))}`);
  const created = await selectOwn(
    instances.filter((each) => isContainer(each) || isRootCopy(each) || isKept(each)),
    (each) => SNAPSHOT_KEY in each.config || keptRootOwner(each) !== undefined,
  );
  const containers = created.filter((each) => !isRootCopy(each) && !keptRootOwner(each));
  const roots = created.filter((each) => isRootCopy(each) && !keptRootOwner(each));
  // Another project may hold a neighbour's containers, or a user's copies under the same names. None is removed.
  let inDefaultProject = instances;
  for (const project of (await listProjects(engine)).filter((name) => name !== engine.project)) {
    const others = await listLocalInstances(engine.inProject(project));
    await selectOwn(others.filter(isContainer));
    if (project === DEFAULT_PROJECT) inDefaultProject = others;
  }
  const reservations = inDefaultProject.filter(
    ({ name, description }) => RESERVATION_NAME.test(name) && description.startsWith('Keeps '),
  );
  const volumes = await selectOwn(await listMarkedVolumes(engine), () => true);
  return {
    engine,
    containers: containers.map((each) => ({ id: idOf(each), instance: each.name, engine })),
    keptRoots: created
      .map((each) => ({ name: each.name, owner: keptRootOwner(each) ?? '' }))
      .filter(({ owner }) => owner),
    reservations: reservations.map(({ name }) => name),
    roots: roots.map(({ name, config }) => ({ name, snapshot: config[SNAPSHOT_KEY] })),
    volumes,
    neighbours: [...neighbours],
  };
}

/**
 * The IDs of the containers whose records show that their root need not be kept: the Pod has no `lxpod.io/keep-root`,
 * or a later run of the container has the root. Every other system container's root counts as kept, so that a damaged
 * record loses no data.
 */
async function disposableContainers(paths: Paths): Promise<Set<string>> {
  const disposable = new Set<string>();
  for (const scope of await listScopes(paths)) {
    const { sandboxes, containers } = scopeStores(paths, scope);
    await Promise.allSettled([sandboxes.load(), containers.load()]);
    const roots = new Set<string>();
    const latestFirst = containers.list().sort((a, b) => b.createdAt - a.createdAt);
    for (const container of latestFirst) {
      const { id, sandboxId, state, config } = container;
      const pod = sandboxes.find(sandboxId)?.config;
      if (!pod) continue;
      // The Pod may have been annotated after its sandbox was created.
      const later = await readPodRecord(new PodFiles(paths, scope, pod.uid)).catch(() => undefined);
      const keepsRoot = [pod, later?.pod.metadata].some((each) => each?.annotations?.[KEEP_ROOT_ANNOTATION] === 'true');
      const key = `${pod.uid} ${config.name}`;
      if (keepsRoot && getRootKind(container) !== 'volume' && state !== 'creating' && !roots.has(key)) roots.add(key);
      else disposable.add(id);
    }
  }
  return disposable;
}
