// What a command has done so far, stored before it does it. However the command ends, the steps that it has not chosen
// to keep are undone: by itself, or else by the daemon.
import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError, errorMessage } from '../../base/errors.ts';
import { syncDirectory } from '../../base/host/files.ts';
import { isOwnFile, listMatching } from '../../base/host/own-files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { holdDeletions, releaseDeletions } from '../../base/state/deletion-hold.ts';
import { type Lock, tryLock, withLock } from '../../base/state/lock.ts';
import { readRecord, removeWithTempFiles, writeRecord } from '../../base/state/record.ts';
import type { Step } from './undo.ts';

const FORMAT = 2;
const SUFFIX = '.json';

interface JournalOptions {
  readonly paths: Paths;
  readonly namespace: string;
  readonly undo: (step: Step) => Promise<void>;
}

const directoryOf = (paths: Paths): string => join(paths.state, 'journals');
const lockOf = ({ paths, namespace }: JournalOptions): string => join(paths.run, 'journals', `${namespace}.lock`);

/** The namespaces where a command is at work, or has been killed. */
export async function namespacesWithJournals(paths: Paths): Promise<string[]> {
  const names = await listMatching(directoryOf(paths), /^[a-z0-9-]+\.json$/);
  const own = await Promise.all(names.map((name) => isOwnFile(join(directoryOf(paths), name))));
  return names.filter((_, at) => own[at]).map((name) => name.slice(0, -SUFFIX.length));
}

export class Journal {
  readonly #options: JournalOptions;
  readonly #file: string;
  #steps: Step[] = [];

  /** Runs `work` once no other command is at work in the namespace. Deletions there wait for its end. */
  static async run<T>(
    options: JournalOptions,
    waiting: { signal: AbortSignal; onWait: () => void },
    work: (journal: Journal) => Promise<T>,
  ): Promise<T> {
    const locked = async (): Promise<T> => {
      const journal = await new Journal(options).#rollBackStored();
      await holdDeletions(options.paths, options.namespace);
      return journal.scope(() => work(journal)).finally(() => releaseDeletions(options.paths, options.namespace));
    };
    const lock = await tryLock(lockOf(options));
    if (lock) return releasing(lock, locked);
    waiting.onWait();
    return withLock(lockOf(options), waiting, locked);
  }

  /** Undoes what a killed command has left. It does nothing while one is at work. */
  static async recover(options: JournalOptions): Promise<void> {
    const lock = await tryLock(lockOf(options));
    if (lock) await releasing(lock, () => new Journal(options).#rollBackStored());
  }

  private constructor(options: JournalOptions) {
    this.#options = options;
    this.#file = join(directoryOf(options.paths), options.namespace + SUFFIX);
  }

  /** Call it before doing what the steps name. */
  async add(...steps: Step[]): Promise<void> {
    await this.#write([...this.#steps, ...steps]);
  }

  /** Makes the steps of these types final, all at one moment. */
  async commit(...types: Step['type'][]): Promise<void> {
    await this.#write(this.#steps.filter(({ type }) => !types.includes(type)));
  }

  /** Undoes the steps that `work` has added and not kept, whether or not it succeeds. */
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

  /** Every step can be undone twice, so the file is written only at the end, and a full disk keeps no Pod frozen. */
  async #rollBack(retained: ReadonlySet<Step>): Promise<void> {
    for (const step of this.#steps.filter((each) => !retained.has(each)).reverse()) {
      // Undoing these is a deletion itself.
      if (step.type === 'namespace' || step.type === 'objects')
        await releaseDeletions(this.#options.paths, this.#options.namespace);
      await this.#options.undo(step).catch((cause: unknown) => {
        const hint = 'The daemon keeps trying.';
        const message = `cannot clear up after a command in the namespace ${this.#options.namespace}: ${errorMessage(cause)}`;
        throw new LxpodError('failed', message, { cause, hint });
      });
    }
    await this.#write(this.#steps.filter((step) => retained.has(step)));
  }

  async #write(steps: Step[]): Promise<void> {
    await mkdir(directoryOf(this.#options.paths), { recursive: true, mode: 0o700 });
    if (steps.length === 0) await removeWithTempFiles(this.#file);
    else await writeRecord(this.#file, FORMAT, { steps }, { durable: true });
    // The folder too, or a power cut could bring back steps that were kept, and have them undone.
    await syncDirectory(directoryOf(this.#options.paths));
    this.#steps = steps;
  }
}

function releasing<T>(lock: Lock, work: () => Promise<T>): Promise<T> {
  return work().finally(() => lock.release());
}
