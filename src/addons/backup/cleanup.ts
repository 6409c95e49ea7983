// The daemon's part in backups: it clears up after commands that were killed, and removes seeds that have served.
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage, ignoring } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import type { Client } from '../../client/client.ts';
import { PODS } from '../../kube/types/core.ts';
import { containerStatuses, isTerminal } from '../../node/pod/spec.ts';
import type { Seed, SnapshotService } from '../../runtime/snapshots.ts';
import { Journal, namespacesWithJournals } from './journal.ts';
import { undo } from './undo.ts';

export interface CleanupOptions {
  readonly client: Client;
  readonly runtime: SnapshotService;
  readonly paths: Paths;
  readonly onWarning: (error: unknown) => void;
}

/** A killed command's Pods stay frozen for no longer than this. */
const CLEANUP_INTERVAL_MS = 2000;

export async function startBackupCleanup(options: CleanupOptions): Promise<{ close(): Promise<void> }> {
  const { client, runtime, paths, onWarning } = options;
  const closing = new AbortController();
  const told = new Set<string>();
  const complain = (error: unknown): void => {
    if (!closing.signal.aborted && !told.has(errorMessage(error))) onWarning(error);
    told.add(errorMessage(error));
  };
  let isAnnounced = false;
  const announce = async (): Promise<void> => {
    await runtime.publishEngine();
    isAnnounced = true;
  };
  const round = async (): Promise<void> => {
    for (const namespace of await namespacesWithJournals(paths)) {
      await Journal.recover({ paths, namespace, undo: (step) => undo(step, { client, runtime, namespace }) }).catch(
        complain,
      );
    }
    if (!isAnnounced) await announce();
    for (const seed of await runtime.roots.listSeeds()) {
      if (await isSeedUsed(client, seed)) await runtime.roots.deleteSeed(seed);
    }
  };
  // The daemon says by itself that it has no engine.
  const attempt = (work: () => Promise<void>): Promise<void> => work().catch(ignoring('unavailable')).catch(complain);

  await attempt(announce);
  const rounds = (async (): Promise<void> => {
    do await attempt(round);
    while (await sleep(CLEANUP_INTERVAL_MS, true, { signal: closing.signal, ref: false }).catch(() => false));
  })();
  return {
    close() {
      closing.abort();
      return rounds;
    },
  };
}

async function isSeedUsed(client: Client, { namespace, pod: name, uid, container, attempt }: Seed): Promise<boolean> {
  const pod = await client.resource(PODS, namespace).get(name).catch(ignoring('not-found'));
  if (pod?.metadata?.uid !== uid || isTerminal(pod.status)) return true;
  const { restartCount = 0, state } = containerStatuses(pod.status).find((each) => each.name === container) ?? {};
  return restartCount > attempt || (restartCount === attempt && state?.running !== undefined);
}
