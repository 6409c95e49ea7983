// Removes all that lxpod has made. Pods go by their records, which is orderly, and then a sweep by marks and names takes
// whatever a damaged record has hidden. The records go last, so a reset that fails can be run again.
import { join } from 'node:path';
import { Journal, namespacesWithJournals } from '../../../addons/backup/journal.ts';
import { undoOnHost } from '../../../addons/backup/undo.ts';
import { errorMessage, ignoring, LxpodError } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { withLock } from '../../../base/state/lock.ts';
import { LOCAL_SCOPE } from '../../../node/kubelet/host/pod-files.ts';
import { thaw } from '../../../runtime/cgroups/freezer.ts';
import { isSandboxCgroup } from '../../../runtime/cgroups/paths.ts';
import { CgroupTree } from '../../../runtime/cgroups/tree.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { Instances } from '../../../runtime/engine/instances.ts';
import { releaseInstance } from '../../../runtime/engine/kept-instance.ts';
import { openSnapshotService } from '../../../runtime/service/snapshots.ts';
import { dataDirectory, enginePools } from '../../../runtime/storage/pools.ts';
import { deleteRootCopy } from '../../../runtime/storage/root-copies.ts';
import { listScopes } from '../../../runtime/store/scopes.ts';
import { lockDaemon } from '../../daemon/daemon.ts';
import { removeEmptyImage, removeEngineBridges, removeOwnPool, removePulledImages } from './engine.ts';
import { removeFiles } from './files.ts';
import { removeDeadSockets, unloadProfiles } from './host.ts';
import { type Inventory, takeInventory } from './inventory.ts';
import { markLeftBehind } from './kept-roots.ts';
import { detachLost, hasBridge, removeHostPortChains, removeSharedNetwork } from './network.ts';
import { podCgroups, removePods, sandboxIds } from './pods.ts';
import { stopProcesses } from './processes.ts';

export interface ResetOptions {
  readonly paths: Paths;
  readonly engines: readonly Engine[];
  /** Whether those are all the engines of this machine. */
  readonly hasAllEngines: boolean;
  /** The volumes' folders, and the names of the kept roots and of the roots' snapshots, that may be deleted. */
  readonly dataToDelete: ReadonlySet<string>;
  /** Whether there is data that the user wants kept. */
  readonly keepsData: boolean;
  readonly graceSeconds: number;
  readonly onProgress: (message: string) => void;
  readonly onWarning: (message: string) => void;
}

/** Runs one removal. If it fails, the others go on, and the reset fails at its end. */
type Attempt = (what: string, work: () => Promise<unknown>) => Promise<void>;

/** How much longer than its Pods a command may take to end. */
const MARGIN_MS = 15_000;

export function reset(options: ResetOptions): Promise<void> {
  const { paths, graceSeconds, onProgress, onWarning } = options;
  // With these two locks, no command starts a daemon meanwhile.
  return withLock(join(paths.run, 'start.lock'), {}, async () => {
    await stopProcesses(paths, { timeoutMs: 1000 * graceSeconds + MARGIN_MS, keepsData: options.keepsData });
    const lock = await lockDaemon(paths);
    try {
      const failures: string[] = [];
      await removeAll(options, async (what, work) => {
        await work().catch((error: unknown) => failures.push(`cannot remove ${what}: ${errorMessage(error)}`));
      });
      if (failures.length > 0) {
        throw new LxpodError('failed', failures.join('\n'), {
          hint: 'The rest is gone. Mend this, and run the reset again.',
        });
      }
      onProgress("Removing lxpod's files");
      await removeDeadSockets(paths);
      for (const path of await removeFiles(paths)) onWarning(`${path} stays, as lxpod did not make it`);
    } finally {
      await lock.close();
    }
  });
}

async function removeAll(options: ResetOptions, attempt: Attempt): Promise<void> {
  const { paths, engines, hasAllEngines, onProgress, onWarning } = options;
  const hadPods = (await hasBridge()) || (await listScopes(paths)).length > 0;
  const surveyAll = (): Promise<Inventory[]> => Promise.all(engines.map((engine) => takeInventory(engine, paths)));
  const before = await surveyAll();
  const made = before.flatMap(({ containers, keptRoots }) => [
    ...containers.map(({ instance }) => instance),
    ...keptRoots.map(({ name }) => name),
  ]);
  // A failure here ends the reset, as these roots would go with their Pods.
  for (const { engine, keptRoots } of before)
    for (const { name, owner } of keptRoots) await markLeftBehind(engine, name, owner);
  const recorded = await removeByRecords(options);

  const inventories = await surveyAll();
  const neighbours = [...new Set(inventories.flatMap((each) => each.neighbours))];
  // Only an engine can tell that there are no neighbours.
  const isAlone = hasAllEngines && neighbours.length === 0;
  const cgroups = new CgroupTree();
  const lost = (await podCgroups()).filter((path) => isAlone || recorded.some((id) => isSandboxCgroup(path, id)));
  await thaw(lost);
  for (const path of lost) await attempt(`the cgroup ${path}`, () => cgroups.kill(path));
  for (const each of inventories) await emptyEngine(each, options, attempt);
  const monitors = (await cgroups.list()).filter((path) =>
    made.some((instance) => path === `/lxc.monitor.${instance}`),
  );
  for (const path of [...lost, ...monitors]) await attempt(`the cgroup ${path}`, () => cgroups.remove(path));
  await attempt("the Pods' addresses and host ports", () => detachLost(paths, { ids: recorded, isAlone }));
  if (neighbours.length > 0)
    return onWarning(
      `the bridge and the firewall rules stay, as the lxpod in ${neighbours.join(' and ')} uses them too`,
    );

  onProgress('Removing the bridge and the firewall rules');
  for (const { engine, reservations } of inventories) {
    for (const name of reservations) await attempt(name, () => engine.callAndWait('DELETE', `/1.0/instances/${name}`));
    await attempt(`lxe's bridge in ${engine.title}`, () => removeEngineBridges(engine, onWarning));
    await attempt(`the empty image in ${engine.title}`, () => removeEmptyImage(engine));
    await attempt(`lxpod's pool in ${engine.title}`, () => removeOwnPool(engine, onWarning));
  }
  await attempt('the bridge and its rules', () => removeSharedNetwork(onWarning));
  if (hadPods) await attempt("the host ports' chains", removeHostPortChains);
  await attempt('the AppArmor profile', unloadProfiles);
}

/** Returns the IDs of the sandboxes that could not be removed in this way. It reports no failure, as the sweep follows. */
async function removeByRecords({ paths, engines, graceSeconds, onProgress }: ResetOptions): Promise<string[]> {
  const [engine] = engines;
  const { all, damaged } = await sandboxIds(paths);
  if (!engine) return all;
  const runtime = openSnapshotService(paths, LOCAL_SCOPE, () => engine);
  for (const namespace of await namespacesWithJournals(paths)) {
    await Journal.recover({ paths, namespace, undo: (step) => undoOnHost(step, runtime) }).catch(() => {});
  }
  if (all.length > 0) onProgress(`Stopping and removing ${all.length} ${all.length === 1 ? 'Pod' : 'Pods'}`);
  await Promise.allSettled(
    (await listScopes(paths)).map((scope) => removePods(scope, { paths, engine, graceSeconds })),
  );
  return [...new Set([...damaged, ...(await sandboxIds(paths)).all])];
}

async function emptyEngine(
  { engine, containers, keptRoots, roots, volumes }: Inventory,
  options: ResetOptions,
  attempt: Attempt,
): Promise<void> {
  const { paths, dataToDelete, onProgress, onWarning } = options;
  const instances = new Instances(engine);
  const removals = containers.map((owned) => attempt(`the instance ${owned.instance}`, () => instances.remove(owned)));
  await Promise.all(removals);
  for (const { name } of keptRoots) {
    await attempt(`the instance ${name}`, async () => {
      await releaseInstance(engine, name);
      if (dataToDelete.has(name)) await deleteRootCopy(engine, name);
    });
  }
  for (const { name } of roots.filter((root) => !root.snapshot || dataToDelete.has(root.name))) {
    await attempt(`the instance ${name}`, () => deleteRootCopy(engine, name));
  }
  for (const volume of volumes) {
    if (!dataToDelete.has(await dataDirectory(engine, volume))) {
      await attempt(`the profile of the volume ${volume.name}`, () => enginePools(() => engine).unguard(volume));
      continue;
    }
    onProgress(`Deleting the volume ${volume.name}`);
    await attempt(`the volume ${volume.name}`, () =>
      enginePools(() => engine)
        .remove(volume)
        .catch(ignoring('not-found')),
    );
  }
  await attempt(`the images in ${engine.title}`, () => removePulledImages(engine, paths, onWarning));
}
