import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { type Action, actionKey, type SyncError } from '../plan/pod-state.ts';

interface RunningAction {
  readonly action: Action;
  readonly controller: AbortController;
  readonly done: Promise<void>;
}

interface ActionRunnerOptions {
  /** Carries out an action. `isEscalation` is true for a stop that replaces one with a later deadline. */
  readonly perform: (action: Action, signal: AbortSignal, isEscalation: boolean) => Promise<void>;
  readonly onError: (action: Action, error: unknown) => void;
  readonly onDone: () => void;
}

const INITIAL_RETRY_MS = 1000;
const MAX_RETRY_MS = 30_000;

/** Runs one Pod's actions concurrently. It remembers each failure, and when that action may be retried. */
export class ActionRunner {
  readonly syncErrors = new Map<string, SyncError & { count: number }>();
  readonly #running = new Map<string, RunningAction>();
  readonly #options: ActionRunnerOptions;

  constructor(options: ActionRunnerOptions) {
    this.#options = options;
  }

  get inFlight(): ReadonlyMap<string, Action> {
    return new Map([...this.#running].map(([key, { action }]) => [key, action]));
  }

  start(action: Action): void {
    const key = actionKey(action);
    const previous = this.#running.get(key);
    previous?.controller.abort();
    const controller = new AbortController();
    const onError = (error: unknown): void => {
      if (controller.signal.aborted) return;
      this.backOff(key, error);
      this.#options.onError(action, error);
    };
    const done = this.#options
      .perform(action, controller.signal, previous !== undefined)
      .then(() => void this.syncErrors.delete(key), onError)
      .finally(() => {
        if (this.#running.get(key)?.controller === controller) this.#running.delete(key);
        this.#options.onDone();
      });
    this.#running.set(key, { action, controller, done });
  }

  /** Aborts the matching actions' pulls, hooks and waits. A call to the runtime is never interrupted. */
  abort(predicate: (action: Action) => boolean): void {
    for (const { action, controller } of this.#running.values()) if (predicate(action)) controller.abort();
  }

  async settled(predicate: (action: Action) => boolean): Promise<void> {
    await Promise.all([...this.#running.values()].filter(({ action }) => predicate(action)).map(({ done }) => done));
  }

  /** Clears every back-off, because something that the failed actions lacked may have appeared. */
  retryNow(): void {
    for (const [key, syncError] of this.syncErrors) this.syncErrors.set(key, { ...syncError, retryAt: 0 });
  }

  /** Records a failure for the action with this key, and delays its next attempt. */
  backOff(key: string, error: unknown): void {
    const count = (this.syncErrors.get(key)?.count ?? 0) + 1;
    const known = error instanceof WaitingError ? error : undefined;
    const retryAt = known?.retryAt ?? monotonicNow() + Math.min(INITIAL_RETRY_MS * 2 ** (count - 1), MAX_RETRY_MS);
    this.syncErrors.set(key, { reason: known?.reason ?? 'Error', message: errorMessage(error), retryAt, count });
  }
}

/** An error with one of kubelet's waiting reasons, such as `ErrImagePull`, which the container's status then shows. */
export class WaitingError extends LxpodError {
  readonly reason: string;
  /** When to retry, on the monotonic clock. The default is an exponential back-off. */
  readonly retryAt: number | undefined;

  constructor(reason: string, cause: unknown, options: { retryAt?: number; hint?: string } = {}) {
    const known = cause instanceof LxpodError ? cause : undefined;
    super(known?.code ?? 'failed', errorMessage(cause), { cause, hint: known?.hint ?? options.hint });
    this.reason = reason;
    this.retryAt = options.retryAt;
  }
}

/** Returns a `catch` handler that rethrows an error with this waiting reason, unless it already has one. */
export function withWaitingReason(reason: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof WaitingError ? error : new WaitingError(reason, error);
  };
}
