// Implements `SnapshotService`, apart from open.ts so that a backup command doesn't load the container operations.
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import { freeze, killAll, thaw } from '../cgroups/freezer.ts';
import type { EngineAddress } from '../engine/discover.ts';
import { Engine, waitForOperations } from '../engine/engine.ts';
import { deleteUnfinishedImage } from '../image/publish.ts';
import type { RecordedPods, SnapshotService } from '../snapshots.ts';
import { rootCopies } from '../storage/root-copies.ts';
import { volumeSnapshots } from '../storage/volume-snapshots.ts';
import { measureVolume } from '../storage/volume-usage.ts';
import { getRootKind } from '../store/records.ts';
import { scopeStores } from '../store/scopes.ts';

const ENGINE_FILE = 'engine.json';
const ENGINE_FILE_FORMAT = 1;

/** For a command: opens the service on the engine that the daemon has published. */
export async function connectToSnapshotService(paths: Paths, scope: string): Promise<SnapshotService> {
  const engine = await connectToEngine(paths);
  return openSnapshotService(paths, scope, () => engine);
}

/** For a command: returns the engine that the daemon has published. */
export async function connectToEngine(paths: Paths): Promise<Engine> {
  const address = await readRecord<EngineAddress>(join(paths.run, ENGINE_FILE), ENGINE_FILE_FORMAT);
  if (address) return new Engine(address);
  const hint = '`lxpod doctor` says what is missing. After an upgrade, restart the daemon; its Pods run on.';
  throw new LxpodError('unavailable', 'the daemon has found no engine, or is older than this command', { hint });
}

/** `engine` may throw while there is none. Opening touches nothing, and there is nothing to close. */
export function openSnapshotService(paths: Paths, scope: string, engine: () => Engine): SnapshotService {
  return {
    pods: { read: () => readPods(paths, scope), freeze, thaw, kill: killAll },
    volumes: volumeSnapshots(engine),
    roots: rootCopies(paths, engine),
    deleteProfile: (name) =>
      engine()
        .callAndWait('DELETE', `/1.0/profiles/${encodeURIComponent(name)}`)
        .catch(ignoring('not-found')),
    deleteUnfinishedImage: (instance) => deleteUnfinishedImage(engine(), instance),
    engineTitle: () => engine().title,
    async publishEngine() {
      const file = join(paths.run, ENGINE_FILE);
      await rm(file, { force: true });
      await writeRecord(file, ENGINE_FILE_FORMAT, engine().address);
    },
    waitUntilIdle: (name) => waitForOperations(engine(), name),
    measure: (volume) => measureVolume(engine(), volume),
  };
}

/** Reads a scope's records without taking its lock. */
export async function readPods(paths: Paths, scope: string): Promise<RecordedPods> {
  const { sandboxes, containers } = scopeStores(paths, scope);
  await Promise.all([sandboxes.load(), containers.load()]);
  return {
    cgroupsOf: (uid) => sandboxes.list().flatMap(({ config, cgroup }) => (config.uid === uid ? [cgroup] : [])),
    containersOf(uid) {
      const attempts = containers.list().filter(({ sandboxId }) => sandboxes.find(sandboxId)?.config.uid === uid);
      const latest = new Map(
        attempts.sort((a, b) => a.createdAt - b.createdAt).map((each) => [each.config.name, each]),
      );
      return [...latest.values()].map((each) => ({ ...each, root: getRootKind(each), cgroup: each.cgroups.inner }));
    },
  };
}
