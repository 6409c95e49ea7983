// Starts the worker processes of runs, a few at a time, and keeps each outcome until the status has it.
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { errorMessage } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { DIST_DIRECTORY } from '../../../base/version.ts';
import { keyOf } from '../../../kube/types/meta.ts';
import type { Threshold } from '../../../node/kubelet/eviction/thresholds.ts';
import type { Cause, Outcome, Run } from './plan.ts';
import type { StoredSchedule } from './types.ts';

export interface WorkerRequest {
  readonly paths: Paths;
  readonly thresholds: readonly Threshold[];
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

interface Entry {
  readonly request: WorkerRequest;
  readonly cause: Cause;
  readonly stop: AbortController;
  outcome?: Outcome;
}

/** Each is a Node.js process, and many schedules are due at midnight. */
const MAX_WORKERS = 3;

export class Runner {
  readonly #settings: Pick<WorkerRequest, 'paths' | 'thresholds'>;
  readonly #onFinish: (key: string) => void;
  /** By the schedule's key. */
  readonly #entries = new Map<string, Entry>();
  readonly #waiting = new Map<Entry, string>();
  /** By namespace. A second worker there would only wait for the first one's lock. */
  readonly #workers = new Map<string, Promise<void>>();

  constructor(settings: Pick<WorkerRequest, 'paths' | 'thresholds'>, onFinish: (key: string) => void) {
    this.#settings = settings;
    this.#onFinish = onFinish;
  }

  find(schedule: StoredSchedule): Run | undefined {
    const entry = this.#entries.get(keyOf(schedule));
    return entry?.request.uid === schedule.metadata.uid ? { cause: entry.cause, outcome: entry.outcome } : undefined;
  }

  start(schedule: StoredSchedule, cause: Cause): void {
    const { namespace = '', name, uid } = schedule.metadata;
    const entry = { request: { ...this.#settings, namespace, name, uid }, cause, stop: new AbortController() };
    this.#entries.set(keyOf(schedule), entry);
    this.#waiting.set(entry, keyOf(schedule));
    this.#dispatch();
  }

  /** Drops a schedule's run. One that is in progress rolls back. */
  forget(key: string): void {
    const entry = this.#entries.get(key);
    if (!entry) return;
    entry.stop.abort();
    this.#waiting.delete(entry);
    this.#entries.delete(key);
  }

  /** Stops all runs, and resolves once they have rolled back. */
  async close(): Promise<void> {
    for (const key of this.#entries.keys()) this.forget(key);
    await Promise.all(this.#workers.values());
  }

  #dispatch(): void {
    for (const [entry, key] of this.#waiting) {
      const { namespace } = entry.request;
      if (this.#workers.size >= MAX_WORKERS || this.#workers.has(namespace)) continue;
      this.#waiting.delete(entry);
      const finished = runWorker(entry.request, entry.stop.signal).then((outcome) => {
        entry.outcome = outcome;
        this.#workers.delete(namespace);
        this.#onFinish(key);
        this.#dispatch();
      });
      this.#workers.set(namespace, finished);
    }
  }
}

async function runWorker(request: WorkerRequest, signal: AbortSignal): Promise<Outcome> {
  const failure = (message: string): Outcome => ({ warnings: [], result: { reason: 'Failed', message } });
  try {
    // In a session of its own, the worker outlives a signal to the daemon's group, and can thaw the Pods.
    const options = { detached: true, stdio: 'ignore', execArgv: [] as string[] } as const;
    const worker = fork(join(DIST_DIRECTORY, 'backup-worker.js'), [JSON.stringify(request)], options);
    let outcome: Outcome | undefined;
    worker.on('message', (message) => (outcome = message as Outcome));
    signal.addEventListener('abort', () => worker.kill('SIGTERM'));
    await once(worker, 'close');
    return outcome ?? failure(`the run's process ended with ${worker.signalCode ?? `the code ${worker.exitCode}`}`);
  } catch (error) {
    return failure(`cannot start the run's process: ${errorMessage(error)}`);
  }
}
