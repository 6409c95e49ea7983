// The daemon's part in backups: it rolls back the journals of killed commands, and deletes seeds that were used.
import { ignoring } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import type { Client } from '../../client/client.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { isPodTerminal, PODS } from '../../kube/types/core.ts';
import { containerStatuses } from '../../node/pod/spec.ts';
import type { Seed, SnapshotService } from '../../runtime/snapshots.ts';
import { Journal, namespacesWithJournals } from './journal.ts';
import { undo } from './undo.ts';

/** The Pods of a killed command stay frozen for at most this long. */
const INTERVAL_MS = 2000;
const BACKOFF = { initialMs: INTERVAL_MS, maxMs: INTERVAL_MS };

export async function startBackupCleanup(manager: Manager, runtime: SnapshotService, paths: Paths): Promise<void> {
  const { client } = manager;
  const journals = manager.controller({
    subject: 'the backup journal of the namespace',
    reconcile: (namespace) =>
      Journal.recover({ paths, namespace, undo: (step) => undo(step, { client, runtime, namespace }) }),
    backoff: BACKOFF,
  });

  // Commands need the engine's address as soon as the API serves. If this attempt fails, `scan` retries and reports it.
  let isPublished = false;
  const publishEngine = async (): Promise<void> => {
    if (!isPublished) await runtime.publishEngine();
    isPublished = true;
  };
  await publishEngine().catch(() => {});
  const scan = async (): Promise<void> => {
    for (const namespace of await namespacesWithJournals(paths)) journals.queue.add(namespace);
    await publishEngine();
    for (const seed of await runtime.roots.listSeeds()) {
      if (await isSeedUsed(client, seed)) await runtime.roots.deleteSeed(seed);
    }
  };
  const reconcile = async (): Promise<Result> => {
    // The daemon already logs that it has no engine.
    await scan().catch(ignoring('unavailable'));
    return { requeueAfterMs: INTERVAL_MS };
  };
  manager.controller({ subject: 'backups', reconcile, backoff: BACKOFF }).queue.add(SINGLETON_KEY);
}

/** Whether the container has started from the seed, or never will. */
async function isSeedUsed(client: Client, { namespace, pod: name, uid, container, attempt }: Seed): Promise<boolean> {
  const pod = await client.resource(PODS, namespace).get(name).catch(ignoring('not-found'));
  if (pod?.metadata?.uid !== uid || isPodTerminal(pod)) return true;
  const { restartCount = 0, state } = containerStatuses(pod.status).find((each) => each.name === container) ?? {};
  return restartCount > attempt || (restartCount === attempt && state?.running !== undefined);
}
