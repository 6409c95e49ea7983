// Lists a schedule's backups between its runs, so that the status catches up with those that someone has deleted.
import { KeyedMutex, waitAtMost } from '../../../base/concurrency.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { keyOf } from '../../../kube/types/meta.ts';
import { namespacesWithJournals } from '../journal.ts';
import type { NamespaceContext } from '../task.ts';
import { listItems, toBackups } from './inventory.ts';
import type { Backup, StoredSchedule } from './types.ts';

export const LIST_INTERVAL_MS = 60_000;
const TIMEOUT_MS = 5000;

export class Lister {
  readonly #context: Omit<NamespaceContext, 'namespace'>;
  readonly #signal: AbortSignal;
  readonly #listedAt = new Map<string, number>();
  readonly #pending = new Set<string>();
  /** A dead network share never answers. One listing at a time then blocks only one of the daemon's I/O threads. */
  readonly #mutex = new KeyedMutex();

  constructor(context: Omit<NamespaceContext, 'namespace'>, signal: AbortSignal) {
    this.#context = context;
    this.#signal = signal;
  }

  /** Undefined if the status's list is recent, or if there is no better one. The next run reports a lasting fault. */
  async listIfStale(schedule: StoredSchedule): Promise<Backup[] | undefined> {
    const { metadata, spec, status } = schedule;
    const key = keyOf(schedule);
    const isRecent = monotonicNow() - (this.#listedAt.get(key) ?? -Infinity) < LIST_INTERVAL_MS;
    if (this.#pending.has(key) || (isRecent && metadata.generation === status?.observedGeneration)) return undefined;
    this.#listedAt.set(key, monotonicNow());
    this.#pending.add(key);
    let backups: Backup[] | undefined;
    const listing = this.#mutex
      .run(spec.method, async () => (backups = await this.#list(schedule)))
      .catch(() => {})
      .finally(() => this.#pending.delete(key));
    await waitAtMost(listing, TIMEOUT_MS, this.#signal);
    return backups;
  }

  forget(key: string): void {
    this.#listedAt.delete(key);
  }

  async #list(schedule: StoredSchedule): Promise<Backup[] | undefined> {
    const { namespace = '' } = schedule.metadata;
    // A journal's snapshots may yet be rolled back.
    if ((await namespacesWithJournals(this.#context.paths)).includes(namespace)) return undefined;
    return toBackups(await listItems({ ...this.#context, namespace }, schedule), schedule.status?.backups ?? []);
  }
}
