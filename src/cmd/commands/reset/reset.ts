// Removes everything that lxpod has created. Pods are first removed in order, by their records. A second pass goes by
// config keys and names, and removes whatever a damaged record has hidden. The records are deleted last, so that a
// failed reset can be run again.
import { join } from 'node:path';
import { removeAdoptedProfiles } from '../../../addons/adopt/engine/profiles.ts';
import { Journal, namespacesWithJournals } from '../../../addons/backup/journal.ts';
import { undoOnHost } from '../../../addons/backup/undo.ts';
import { clusterNetwork } from '../../../base/cluster-network.ts';
import { errorMessage, ignoring, LxpodError } from '../../../base/errors.ts';
import { hasInterface } from '../../../base/host/network.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { withLock } from '../../../base/state/lock.ts';
import { pluralize } from '../../../base/text.ts';
import { LOCAL_SCOPE, removeLogMirrors } from '../../../node/kubelet/host/pod-files.ts';
import { thaw } from '../../../runtime/cgroups/freezer.ts';
import { isSandboxCgroup } from '../../../runtime/cgroups/paths.ts';
import { removePodsCgroup } from '../../../runtime/cgroups/pods-cgroup.ts';
import { CgroupTree } from '../../../runtime/cgroups/tree.ts';
import { DEFAULT_PROJECT } from '../../../runtime/engine/discover.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { inspectInstallation } from '../../../runtime/engine/installation.ts';
import { Instances } from '../../../runtime/engine/instances.ts';
import { releaseInstance } from '../../../runtime/engine/kept-instance.ts';
import { pruneUnpackedImages } from '../../../runtime/engine/unpacked-images.ts';
import { storeProject } from '../../../runtime/service/project.ts';
import { openSnapshotService } from '../../../runtime/service/snapshots.ts';
import { enginePools } from '../../../runtime/storage/claim-volumes.ts';
import { deleteRootCopy } from '../../../runtime/storage/root-copies.ts';
import { dataDirectory } from '../../../runtime/storage/volume-api.ts';
import { listScopes } from '../../../runtime/store/scopes.ts';
import { printNotice, printWarning } from '../../cli/messages.ts';
import { lockDaemon } from '../../daemon/daemon.ts';
import { removeSelfTestResources } from '../doctor/self-test-resources.ts';
import { markLeftBehind, removeEmptyImage, removeEngineBridges, removeOwnPool, removePulledImages } from './engine.ts';
import { removeDeadSockets, removeFiles } from './files.ts';
import { type Inventory, takeInventory } from './inventory.ts';
import { detachLost, removeHostPortChains, removeNamespaces, removeSharedNetwork } from './network.ts';
import { podCgroups, removePods, sandboxIds, unloadAppArmorProfiles } from './pods.ts';
import { stopProcesses } from './processes.ts';

interface ResetOptions {
  readonly paths: Paths;
  readonly engines: readonly Engine[];
  /** Whether `engines` are all the engines of this host. */
  readonly hasAllEngines: boolean;
  /** What may be deleted: volumes by their directories, and kept roots and their snapshots by instance name. */
  readonly dataToDelete: ReadonlySet<string>;
  /** Whether any data is to be kept. */
  readonly keepsData: boolean;
  readonly graceSeconds: number;
}

/** Runs one removal. If it fails, the reset continues, and reports the failure at the end. */
type Attempt = (what: string, work: () => Promise<unknown>) => Promise<void>;

/** How much longer than its Pods' grace period a process may take to exit. */
const MARGIN_MS = 15_000;

export function reset(options: ResetOptions): Promise<void> {
  const { paths, graceSeconds } = options;
  // Holding the start lock and the daemon's lock keeps every command from starting a daemon meanwhile.
  return withLock(join(paths.run, 'start.lock'), {}, async () => {
    await stopProcesses(paths, { timeoutMs: 1000 * graceSeconds + MARGIN_MS, keepsData: options.keepsData });
    const lock = await lockDaemon(paths);
    try {
      const failures: string[] = [];
      await removeAll(options, async (what, work) => {
        await work().catch((error: unknown) => failures.push(`cannot remove ${what}: ${errorMessage(error)}`));
      });
      if (failures.length > 0) {
        const hint = 'The rest is gone. Mend this, and run the reset again.';
        throw new LxpodError('failed', failures.join('\n'), { hint });
      }
      printNotice("Removing lxpod's files");
      await removeDeadSockets(paths);
      for (const path of await removeFiles(paths)) printWarning(`${path} stays, as lxpod did not make it`);
      // Later commands must still find what is kept.
      if (options.keepsData) for (const engine of options.engines) await storeProject(engine, paths);
    } finally {
      await lock.close();
    }
  });
}

async function removeAll(options: ResetOptions, attempt: Attempt): Promise<void> {
  const { paths, engines, hasAllEngines } = options;
  const hadPods = hasInterface(clusterNetwork().bridge) || (await listScopes(paths)).length > 0;
  const takeInventories = (): Promise<Inventory[]> =>
    Promise.all(engines.map((engine) => takeInventory(engine, paths)));
  const before = await takeInventories();
  const instanceNames = before.flatMap(({ containers, keptRoots }) => [
    ...containers.map(({ instance }) => instance),
    ...keptRoots.map(({ name }) => name),
  ]);
  // A failure here aborts the reset, because these roots would otherwise be deleted with their Pods.
  for (const { engine, keptRoots } of before)
    for (const { name, owner } of keptRoots) await markLeftBehind(engine, name, owner);
  const remainingIds = await removeByRecords(options);

  const inventories = await takeInventories();
  const neighbours = [...new Set(inventories.flatMap((each) => each.neighbours))];
  // An engine that is down may hold another installation's containers.
  const isAlone = hasAllEngines && neighbours.length === 0;
  const cgroups = new CgroupTree();
  const lost = (await podCgroups()).filter((path) => isAlone || remainingIds.some((id) => isSandboxCgroup(path, id)));
  await thaw(lost);
  for (const path of lost) await attempt(`the cgroup ${path}`, () => cgroups.kill(path));
  for (const each of inventories) await emptyEngine(each, options, attempt);
  const isMonitor = (path: string): boolean => instanceNames.some((name) => path === `/lxc.monitor.${name}`);
  const monitors = (await cgroups.list()).filter(isMonitor);
  for (const path of [...lost, ...monitors]) await attempt(`the cgroup ${path}`, () => cgroups.remove(path));
  if (isAlone) await attempt("the Pods' common cgroup", () => removePodsCgroup(cgroups));
  await attempt("the Pods' addresses and host ports", () => detachLost(paths, remainingIds, isAlone));
  await attempt("the Pods' network namespaces", () => removeNamespaces(remainingIds, isAlone));
  await attempt("the Pods' logs in /var/log", () => removeLogMirrors(paths));
  if (neighbours.length === 0) return removeShared(inventories, hadPods, attempt);
  printWarning(`the bridge and the firewall rules stay, as the lxpod in ${neighbours.join(' and ')} uses them too`);
}

/** Removes what all installations of lxpod on a host share. */
async function removeShared(inventories: readonly Inventory[], hadPods: boolean, attempt: Attempt): Promise<void> {
  printNotice('Removing the bridge and the firewall rules');
  for (const { engine, reservations } of inventories) {
    const shared = engine.inProject(DEFAULT_PROJECT);
    for (const name of reservations) await attempt(name, () => shared.callAndWait('DELETE', `/1.0/instances/${name}`));
    await attempt(`lxe's bridge in ${engine.title}`, () => removeEngineBridges(shared));
    await attempt(`the empty image in ${engine.title}`, () => removeEmptyImage(engine));
    await attempt(`the unpacked images in ${engine.title}`, async () =>
      pruneUnpackedImages(engine, await inspectInstallation(engine), { all: true }),
    );
    await attempt(`lxpod's pool in ${engine.title}`, () => removeOwnPool(engine));
  }
  await attempt('the bridge and its rules', removeSharedNetwork);
  if (hadPods) await attempt("the host ports' chains", removeHostPortChains);
  await attempt('the AppArmor profile', unloadAppArmorProfiles);
}

/** The first pass. It returns the IDs of the sandboxes that remain, and leaves all failures to the second pass. */
async function removeByRecords({ paths, engines, graceSeconds }: ResetOptions): Promise<string[]> {
  const [engine] = engines;
  const { all, damaged } = await sandboxIds(paths);
  if (!engine) return all;
  const runtime = openSnapshotService(paths, LOCAL_SCOPE, () => engine);
  for (const namespace of await namespacesWithJournals(paths)) {
    await Journal.recover({ paths, namespace, undo: (step) => undoOnHost(step, runtime) }).catch(() => {});
  }
  if (all.length > 0) printNotice(`Stopping and removing ${pluralize(all.length, 'Pod')}`);
  const scopes = await listScopes(paths);
  await Promise.allSettled(scopes.map((scope) => removePods(scope, { paths, engine, graceSeconds })));
  return [...new Set([...damaged, ...(await sandboxIds(paths)).all])];
}

/** Removes this installation's instances, volumes and images from one engine, except for the data that is to be kept. */
async function emptyEngine(inventory: Inventory, options: ResetOptions, attempt: Attempt): Promise<void> {
  const { engine, containers, keptRoots, roots, volumes } = inventory;
  const { paths, dataToDelete } = options;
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
  const pools = enginePools(() => engine);
  for (const volume of volumes) {
    if (!dataToDelete.has(await dataDirectory(engine, volume))) {
      await attempt(`the profile of the volume ${volume.name}`, () => pools.unguard(volume));
      continue;
    }
    printNotice(`Deleting the volume ${volume.name}`);
    await attempt(`the volume ${volume.name}`, () => pools.remove(volume).catch(ignoring('not-found')));
  }
  if (!options.keepsData && inventory.neighbours.length === 0)
    await attempt(`the adopted machines' profiles in ${engine.title}`, () => removeAdoptedProfiles(engine));
  await attempt(`what a killed doctor left in ${engine.title}`, () => removeSelfTestResources(paths, engine));
  await attempt(`the images in ${engine.title}`, () => removePulledImages(engine, paths));
}
