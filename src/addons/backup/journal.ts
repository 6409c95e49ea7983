// The undo log of a backup, restore or snapshot command. Each step is written to disk before it is taken. When the
// command ends, the steps that it has not committed are undone. If it is killed, the daemon undoes them.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { errorMessage, ignoring, LxpodError } from '../../base/errors.ts';
import { syncDirectory } from '../../base/host/files.ts';
import { isOwnFile, listMatching } from '../../base/host/own-files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { ALL_NAMESPACES, holdDeletions, releaseDeletions } from '../../base/state/deletion-hold.ts';
import { tryLock, withLock } from '../../base/state/lock.ts';
import { readRecord, removeWithTempFiles, writeRecord } from '../../base/state/record.ts';
import type { Step } from './undo.ts';

const FORMAT = 2;
const SUFFIX = '.json';

interface JournalOptions {
  readonly paths: Paths;
  /** `ALL_NAMESPACES` for a command on the whole host. */
  readonly namespace: string;
  /** `namespace` is that of the journal which has the step. */
  readonly undo: (step: Step, namespace: string) => Promise<void>;
}

interface Waiting {
  readonly signal: AbortSignal;
  readonly onWait: () => void;
}

const directoryOf = (paths: Paths): string => join(paths.state, 'journals');
const lockOf = ({ paths, namespace }: JournalOptions): string => join(paths.run, 'journals', `${namespace}.lock`);

async function waitForLock<T>(
  path: string,
  options: Waiting & { shared?: boolean },
  work: () => Promise<T>,
): Promise<T> {
  const lock = await tryLock(path, options);
  if (lock) return work().finally(() => lock.release());
  options.onWait();
  return withLock(path, options, work);
}

/** The namespaces where a command is running or was killed. */
export async function namespacesWithJournals(paths: Paths): Promise<string[]> {
  const names = await listMatching(directoryOf(paths), /^([a-z0-9-]+|ALL)\.json$/);
  const own = await Promise.all(names.map((name) => isOwnFile(join(directoryOf(paths), name))));
  return names.filter((_, at) => own[at]).map((name) => name.slice(0, -SUFFIX.length));
}

export class Journal {
  readonly #options: JournalOptions;
  readonly #file: string;
  #steps: Step[] = [];

  /**
   * Runs `work` while holding the namespace's lock. Deletions in the namespace wait until it ends. Commands in different
   * namespaces share the host's lock, and a command on the whole host has it alone.
   */
  static run<T>(options: JournalOptions, waiting: Waiting, work: (journal: Journal) => Promise<T>): Promise<T> {
    const { paths, namespace } = options;
    const shared = namespace !== ALL_NAMESPACES;
    return waitForLock(join(paths.run, 'journals', 'HOST.lock'), { ...waiting, shared }, async () => {
      // A killed command may have left steps in the same namespaces, which must not be undone under this one.
      for (const other of await namespacesWithJournals(paths)) {
        const killed = { ...options, namespace: other };
        if (shared === (other === ALL_NAMESPACES))
          await waitForLock(lockOf(killed), waiting, () => new Journal(killed).#rollBackStored());
      }
      return waitForLock(lockOf(options), waiting, async () => {
        const journal = await new Journal(options).#rollBackStored();
        await holdDeletions(paths, namespace);
        return journal.scope(() => work(journal)).finally(() => releaseDeletions(paths, namespace));
      });
    });
  }

  /** Rolls back the journal of a killed command. Does nothing while a command holds the lock. */
  static async recover(options: JournalOptions): Promise<void> {
    const lock = await tryLock(lockOf(options));
    if (lock) await new Journal(options).#rollBackStored().finally(() => lock.release());
  }

  private constructor(options: JournalOptions) {
    this.#options = options;
    this.#file = join(directoryOf(options.paths), options.namespace + SUFFIX);
  }

  /** Records steps. Call it before taking them. */
  async add(...steps: Step[]): Promise<void> {
    await this.#write([...this.#steps, ...steps]);
  }

  /** Atomically makes the steps of these types permanent. */
  async commit(...types: Step['type'][]): Promise<void> {
    await this.#write(this.#steps.filter(({ type }) => !types.includes(type)));
  }

  /** Runs `work`, and then undoes the steps that it added and did not commit, whether or not it succeeded. */
  async scope<T>(work: () => Promise<T>): Promise<T> {
    const earlier = new Set(this.#steps);
    const result = await work().catch(async (error: unknown) => {
      await this.#rollBack(earlier).catch((second: unknown) => {
        throw new LxpodError('failed', `${errorMessage(error)}; then ${errorMessage(second)}`, { cause: error });
      });
      throw error;
    });
    await this.#rollBack(earlier);
    return result;
  }

  async #rollBackStored(): Promise<this> {
    this.#steps = (await readRecord<{ steps: Step[] }>(this.#file, FORMAT).catch(ignoring('invalid')))?.steps ?? [];
    await this.#rollBack(new Set());
    return this;
  }

  /** Undoing is idempotent, so the file is written only at the end. A full disk then can't keep a Pod frozen. */
  async #rollBack(retained: ReadonlySet<Step>): Promise<void> {
    const { paths, namespace, undo } = this.#options;
    for (const step of this.#steps.filter((each) => !retained.has(each)).reverse()) {
      // Undoing these steps deletes objects, which must not wait for this command.
      if (step.type === 'namespace' || step.type === 'objects') await releaseDeletions(paths, namespace);
      await undo(step, namespace).catch((cause: unknown) => {
        const hint = 'The daemon keeps trying.';
        const where = namespace === ALL_NAMESPACES ? 'on the whole host' : `in the namespace ${namespace}`;
        const message = `cannot clear up after a command ${where}: ${errorMessage(cause)}`;
        throw new LxpodError('failed', message, { cause, hint });
      });
    }
    await this.#write(this.#steps.filter((step) => retained.has(step)));
  }

  async #write(steps: Step[]): Promise<void> {
    await mkdir(directoryOf(this.#options.paths), { recursive: true, mode: 0o700 });
    if (steps.length === 0) await removeWithTempFiles(this.#file);
    else await writeRecord(this.#file, FORMAT, { steps }, { durable: true });
    // Sync the directory too, or a power failure could bring back committed steps, which would then be undone.
    await syncDirectory(directoryOf(this.#options.paths));
    this.#steps = steps;
  }
}
