import type { Occurrence } from '../../client/event-recorder.ts';
import { LxpodError, messageOf } from '../../errors.ts';
import type { PullProgress } from '../../image/types.ts';
import type { Container } from '../../runtime/types.ts';
import { type Action, AT_ONCE } from '../life/action.ts';
import { readLog } from '../logs/log-read.ts';
import { graceMs, memberNamed, membersOf, type PodStatus, type StoredPod } from '../spec.ts';
import { untilExited } from '../worker/container-wait.ts';
import type { PodHost, PodObserver } from '../worker/types.ts';
import { HOUSEKEEPING_MS, PodWorker } from '../worker/worker.ts';
import type { Output } from './output.ts';

export interface ForegroundOptions {
  readonly host: PodHost;
  readonly pods: readonly StoredPod[];
  readonly output: Output;
  /** Hears what a user who watches the run should know, such as a restart. */
  readonly onNote: (text: string) => void;
  /** With no progress, the pull has ended. */
  readonly onPull: (image: string, progress?: PullProgress) => void;
}

export interface Outcome {
  /** The first failing container's, or 1 for a Pod that failed without one. */
  readonly code: number;
  /** False if a container was stopped before it could start. */
  readonly isComplete: boolean;
  /** What kept a Pod from running. */
  readonly error?: unknown;
}

/** How long a run that was killed waits for its output to be taken. */
const LAST_WORDS_MS = 500;
/** Events that tell of trouble which no other message covers. */
const NOTED = new Set([
  'BackOff',
  'Unhealthy',
  'FailedPostStartHook',
  'FailedPreStopHook',
  'FailedToRetrieveImagePullSecret',
  'Evicted',
  'DeadlineExceeded',
]);

/** Runs Pods to their end, and passes their output on. Nobody is there to mend a Pod that can't start, so that ends all. */
export class Foreground {
  readonly #options: ForegroundOptions;
  readonly #workers: PodWorker[] = [];
  readonly #statuses = new Map<StoredPod, PodStatus>();
  readonly #followers = new Map<string, Promise<void>>();
  /** The last note about each container, so that a probe that keeps failing is told of once. */
  readonly #notes = new Map<string, string>();
  readonly #killed = new AbortController();
  #killAt: ((pod: StoredPod) => number) | undefined;
  #failure: { error: unknown; code: number } | undefined;
  #giveUp = (): void => {};

  constructor(options: ForegroundOptions) {
    this.#options = options;
  }

  /** Leaves the Pods stopped, for the caller to remove. */
  async run(): Promise<Outcome> {
    const { host, pods } = this.#options;
    const unsubscribe = host.runtime.subscribe(() => this.#followNew());
    const housekeeping = setInterval(() => {
      for (const worker of this.#workers) worker.housekeep().catch(host.onWarning);
    }, HOUSEKEEPING_MS);
    const givenUp = new Promise<void>((resolve) => (this.#giveUp = resolve));
    try {
      for (const pod of pods) if (!this.#killAt) this.#add(await PodWorker.open(host, pod, this.#observerOf(pod)));
      const allDown = Promise.all(this.#workers.map(({ down }) => down));
      await Promise.race([allDown.then(() => Promise.all(this.#followers.values())), givenUp]);
      return this.#outcome();
    } finally {
      clearInterval(housekeeping);
      unsubscribe();
      this.#killed.abort();
      await Promise.all(this.#workers.map((worker) => worker.close()));
    }
  }

  /** Stops every Pod, within its grace period or the shorter one given. */
  stop(mostGraceMs = Infinity): void {
    const now = Date.now();
    this.#order((pod) => now + Math.min(graceMs(pod), mostGraceMs));
  }

  /** Kills every Pod, and waits for no reader of the output. */
  kill(): void {
    this.#order(() => AT_ONCE);
    void Promise.all(this.#workers.map(({ down }) => down)).then(() => setTimeout(this.#giveUp, LAST_WORDS_MS).unref());
  }

  #order(killAt: (pod: StoredPod) => number): void {
    this.#killAt = killAt;
    for (const worker of this.#workers) worker.stop({ cause: 'deletion', killAt: killAt(worker.pod) });
  }

  #add(worker: PodWorker): void {
    this.#workers.push(worker);
    if (this.#killAt) this.#order(this.#killAt);
  }

  #fail(error: unknown, code = 1): void {
    this.#failure ??= { error, code };
    this.stop();
  }

  #observerOf(pod: StoredPod): PodObserver {
    const { onPull } = this.#options;
    return {
      status: (status) => this.#statuses.set(pod, status),
      event: (occurrence) => this.#noteEvent(pod, occurrence),
      setback: (action, error) => this.#setback(pod, action, error),
      pulling: onPull,
      pulled: (name) => onPull(name),
      beforeRemove: async ({ id }) => this.#followers.get(id),
    };
  }

  #setback(pod: StoredPod, action: Action, cause: unknown): void {
    const hint = cause instanceof LxpodError ? cause.hint : undefined;
    const subject = this.#subject(pod, 'name' in action ? action.name : undefined);
    const error = new LxpodError('failed', `${subject}: ${messageOf(cause)}`, { cause, hint });
    // What has run before may well run again.
    if ('attempt' in action && action.attempt > 0) return this.#note(subject, error.message);
    this.#fail(error);
    // The removal that follows takes by force what wouldn't stop.
    if (!['create', 'start', 'run-sandbox', 'prepare-volumes'].includes(action.type)) this.#giveUp();
  }

  #noteEvent(pod: StoredPod, { type, reason, message, fieldPath = '' }: Occurrence): void {
    const subject = this.#subject(pod, /\{(.*)\}/.exec(fieldPath)?.[1]);
    if (reason === 'BackOff') {
      if (type === 'Warning') this.#options.onNote(`${subject}: it keeps exiting, and restarts after a pause`);
    } else if (NOTED.has(reason) || (reason === 'Killing' && message.startsWith('Container'))) {
      if (!this.#killAt || reason !== 'Unhealthy') this.#note(subject, `${subject}: ${message.trim()}`);
    }
  }

  #note(subject: string, text: string): void {
    if (this.#notes.get(subject) !== text) this.#options.onNote(text);
    this.#notes.set(subject, text);
  }

  #subject({ metadata }: StoredPod, container: string | undefined): string {
    return container ? `container "${container}" in Pod "${metadata.name}"` : `Pod "${metadata.name}"`;
  }

  #followNew(): void {
    for (const worker of this.#workers) {
      for (const container of worker.containers()) {
        if (this.#followers.has(container.id)) continue;
        this.#followers.set(
          container.id,
          this.#follow(worker.pod, container).catch((error: unknown) => this.#fail(error)),
        );
      }
    }
  }

  async #follow(pod: StoredPod, { id, config: { name, attempt }, logPath = '' }: Container): Promise<void> {
    const { host, pods, output, onNote } = this.#options;
    const { signal } = this.#killed;
    const isAlone = pods.length === 1 && pod.spec.containers.length === 1;
    const prefix = isAlone ? '' : `[${pods.length > 1 ? `${pod.metadata.name}/` : ''}${name}] `;
    const voice = { prefix, isAside: memberNamed(pod, name)?.role !== 'main' };
    const until = untilExited(host.runtime, [id], signal);
    for await (const entries of readLog(logPath, { until, consume: true, signal })) await output.write(voice, entries);

    const exit = host.runtime.containers().find((each) => each.id === id)?.exit;
    const subject = this.#subject(pod, name);
    if (exit?.reason === 'OOMKilled') onNote(`${subject}: killed, as it ran out of memory`);
    if (exit?.reason !== 'StartError') return;
    const error = new LxpodError('failed', `${subject}: ${exit.message}`);
    if (attempt) this.#note(subject, error.message);
    else this.#fail(error, exit.code);
  }

  #outcome(): Outcome {
    if (this.#failure) return { ...this.#failure, isComplete: false };
    const finals = this.#workers.flatMap((worker) => {
      const containers = worker.containers();
      return membersOf(worker.pod)
        .filter(({ role }) => role !== 'sidecar')
        .map(({ name }) => containers.find(({ config }) => config.name === name)?.exit);
    });
    const [first] = finals.flatMap((exit) => (exit?.code ? [exit] : [])).sort((a, b) => a.finishedAt - b.finishedAt);
    const wasCutShort = [...this.#statuses.values()].some(({ reason }) => reason);
    return {
      code: first?.code ?? (wasCutShort ? 1 : 0),
      isComplete: this.#workers.length === this.#options.pods.length && finals.every(Boolean),
    };
  }
}
