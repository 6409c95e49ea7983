import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { type Action, actionKey, type SyncError } from '../plan/pod-state.ts';

interface RunningAction {
  readonly action: Action;
  readonly controller: AbortController;
  readonly done: Promise<void>;
}

export interface ActionRunnerOptions {
  /** `hastens` is set for a stop that takes the place of a slower one. */
  readonly perform: (action: Action, signal: AbortSignal, isEscalation: boolean) => Promise<void>;
  readonly onError: (action: Action, error: unknown) => void;
  readonly onDone: () => void;
}

const INITIAL_RETRY_MS = 1000;
const MAX_RETRY_MS = 30_000;

/** The actions that are underway for one Pod, and those that failed. */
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
    const done = this.#options
      .perform(action, controller.signal, previous !== undefined)
      .then(
        () => void this.syncErrors.delete(key),
        (error: unknown) => (controller.signal.aborted ? undefined : this.#recordError(action, error)),
      )
      .finally(() => {
        if (this.#running.get(key)?.controller === controller) this.#running.delete(key);
        this.#options.onDone();
      });
    this.#running.set(key, { action, controller, done });
  }

  /** Cuts short their pulls, hooks and waits. A call to the runtime runs to its end. */
  abort(predicate: (action: Action) => boolean): void {
    for (const { action, controller } of this.#running.values()) if (predicate(action)) controller.abort();
  }

  async settled(predicate: (action: Action) => boolean): Promise<void> {
    await Promise.all([...this.#running.values()].filter(({ action }) => predicate(action)).map(({ done }) => done));
  }

  /** Something that they may have lacked has changed. */
  retryNow(): void {
    for (const [key, syncError] of this.syncErrors) this.syncErrors.set(key, { ...syncError, retryAt: 0 });
  }

  /** Holds an action back, as if it had failed. */
  backOff(key: string, error: unknown): void {
    const count = (this.syncErrors.get(key)?.count ?? 0) + 1;
    const known = error instanceof WaitingError ? error : undefined;
    const retryAt = known?.retryAt ?? monotonicNow() + Math.min(INITIAL_RETRY_MS * 2 ** (count - 1), MAX_RETRY_MS);
    this.syncErrors.set(key, { reason: known?.reason ?? 'Error', message: errorMessage(error), retryAt, count });
  }

  #recordError(action: Action, error: unknown): void {
    this.backOff(actionKey(action), error);
    this.#options.onError(action, error);
  }
}

/** A failure for which kubelet has a name, such as `ErrImagePull`. A waiting container shows it as its reason. */
export class WaitingError extends LxpodError {
  readonly reason: string;
  /** On the monotonic clock. Without it, the worker chooses. */
  readonly retryAt: number | undefined;

  constructor(reason: string, cause: unknown, options: { retryAt?: number; hint?: string } = {}) {
    const known = cause instanceof LxpodError ? cause : undefined;
    super(known?.code ?? 'failed', errorMessage(cause), { cause, hint: known?.hint ?? options.hint });
    this.reason = reason;
    this.retryAt = options.retryAt;
  }
}

/** For `.catch()`: gives a failure its reason, unless it has one. */
export function withWaitingReason(reason: string): (error: unknown) => never {
  return (error) => {
    throw error instanceof WaitingError ? error : new WaitingError(reason, error);
  };
}
