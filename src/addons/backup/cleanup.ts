// The daemon's part in backups: it clears up after commands that were killed, and removes seeds that have served.
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage, ignoring, LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import type { Client } from '../../client/client.ts';
import { PODS } from '../../kube/types/core.ts';
import { containerStatuses, isTerminal } from '../../node/pod/spec.ts';
import type { EngineAddress } from '../../runtime/engine/discover.ts';
import { Engine } from '../../runtime/engine/engine.ts';
import { deleteRootCopy } from '../../runtime/storage/root-copies.ts';
import { deleteSeed, listSeeds, type Seed } from '../../runtime/store/seeds.ts';
import { Journal, namespacesWithJournals } from './journal.ts';
import { undo } from './undo.ts';

export interface CleanupOptions {
  readonly client: Client;
  /** Throws while there is none. */
  readonly engine: () => Engine;
  readonly paths: Paths;
  readonly onWarning: (error: unknown) => void;
}

const FORMAT = 1;
/** A killed command's Pods stay frozen for no longer than this. */
const CLEANUP_INTERVAL_MS = 2000;

const addressFile = (paths: Paths): string => join(paths.run, 'engine.json');

/** The engine that has the daemon's volumes, on a machine that may run both. */
export async function connectToDaemonEngine(paths: Paths): Promise<Engine> {
  const address = await readRecord<EngineAddress>(addressFile(paths), FORMAT);
  if (address) return new Engine(address);
  const hint = '`lxpod doctor` says what is missing. After an upgrade, restart the daemon; its Pods run on.';
  throw new LxpodError('unavailable', 'the daemon has found no engine, or is older than this command', { hint });
}

export async function startBackupCleanup(options: CleanupOptions): Promise<{ close(): Promise<void> }> {
  const { client, engine, paths, onWarning } = options;
  const closing = new AbortController();
  const told = new Set<string>();
  const complain = (error: unknown): void => {
    if (!closing.signal.aborted && !told.has(errorMessage(error))) onWarning(error);
    told.add(errorMessage(error));
  };
  let isAnnounced = false;
  const announce = async (): Promise<void> => {
    const { kind, socket } = engine();
    await writeRecord(addressFile(paths), FORMAT, { kind, socket });
    isAnnounced = true;
  };
  const round = async (): Promise<void> => {
    for (const namespace of await namespacesWithJournals(paths)) {
      await Journal.recover({ paths, namespace, undo: (step) => undo(step, { client, engine, namespace }) }).catch(
        complain,
      );
    }
    if (!isAnnounced) await announce();
    for (const seed of await listSeeds(paths)) {
      if (!(await isSeedUsed(client, seed))) continue;
      await deleteRootCopy(engine(), seed.instance);
      await deleteSeed(paths, seed);
    }
  };
  // The daemon says by itself that it has no engine.
  const attempt = (work: () => Promise<void>): Promise<void> => work().catch(ignoring('unavailable')).catch(complain);

  await rm(addressFile(paths), { force: true });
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
