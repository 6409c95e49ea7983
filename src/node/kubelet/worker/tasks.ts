import { errorMessage } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { type Action, keyOf } from '../life/action.ts';
import type { Setback } from '../life/view.ts';
import { Obstacle } from './obstacle.ts';

interface Task {
  readonly action: Action;
  readonly controller: AbortController;
  readonly done: Promise<void>;
}

export interface TaskOptions {
  /** `hastens` is set for a stop that takes the place of a slower one. */
  readonly perform: (action: Action, signal: AbortSignal, hastens: boolean) => Promise<void>;
  readonly onSetback: (action: Action, error: unknown) => void;
  readonly onEnd: () => void;
}

const FIRST_RETRY_MS = 1000;
const LAST_RETRY_MS = 30_000;

/** The actions that are underway for one Pod, and those that failed. */
export class Tasks {
  readonly setbacks = new Map<string, Setback & { count: number }>();
  readonly #tasks = new Map<string, Task>();
  readonly #options: TaskOptions;

  constructor(options: TaskOptions) {
    this.#options = options;
  }

  get underway(): ReadonlyMap<string, Action> {
    return new Map([...this.#tasks].map(([key, { action }]) => [key, action]));
  }

  launch(action: Action): void {
    const key = keyOf(action);
    const slower = this.#tasks.get(key);
    slower?.controller.abort();
    const controller = new AbortController();
    const done = this.#options
      .perform(action, controller.signal, slower !== undefined)
      .then(
        () => void this.setbacks.delete(key),
        (error: unknown) => (controller.signal.aborted ? undefined : this.#noteSetback(action, error)),
      )
      .finally(() => {
        if (this.#tasks.get(key)?.controller === controller) this.#tasks.delete(key);
        this.#options.onEnd();
      });
    this.#tasks.set(key, { action, controller, done });
  }

  /** Cuts short their pulls, hooks and waits. A call to the runtime runs to its end. */
  abort(which: (action: Action) => boolean): void {
    for (const { action, controller } of this.#tasks.values()) if (which(action)) controller.abort();
  }

  async settled(which: (action: Action) => boolean): Promise<void> {
    await Promise.all([...this.#tasks.values()].filter(({ action }) => which(action)).map(({ done }) => done));
  }

  /** Something that they may have lacked has changed. */
  retryNow(): void {
    for (const [key, setback] of this.setbacks) this.setbacks.set(key, { ...setback, retryAt: 0 });
  }

  /** Holds an action back, as if it had failed. */
  postpone(key: string, error: unknown): void {
    const count = (this.setbacks.get(key)?.count ?? 0) + 1;
    const known = error instanceof Obstacle ? error : undefined;
    const retryAt = known?.retryAt ?? monotonicNow() + Math.min(FIRST_RETRY_MS * 2 ** (count - 1), LAST_RETRY_MS);
    this.setbacks.set(key, { reason: known?.reason ?? 'Error', message: errorMessage(error), retryAt, count });
  }

  #noteSetback(action: Action, error: unknown): void {
    this.postpone(keyOf(action), error);
    this.#options.onSetback(action, error);
  }
}
