import { LxpodError, errorMessage } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { EventInfo } from '../../../client/events.ts';
import { readLog } from '../../../node/kubelet/logs/read.ts';
import { type Action, KILL_IMMEDIATELY } from '../../../node/kubelet/plan/pod-state.ts';
import { waitForExit } from '../../../node/kubelet/worker/containers.ts';
import type { PodHost, PodObserver } from '../../../node/kubelet/worker/context.ts';
import { runPeriodically, HOUSEKEEPING_PERIOD_MS } from '../../../node/kubelet/worker/housekeeping.ts';
import { PodWorker } from '../../../node/kubelet/worker/pod-worker.ts';
import { gracePeriodMs, findContainer, podContainers, type PodStatus, type StoredPod } from '../../../node/pod/spec.ts';
import type { PullProgress } from '../../../runtime/images.ts';
import type { Container } from '../../../runtime/runtime.ts';
import type { Output } from './output.ts';

export interface ForegroundOptions {
  readonly host: PodHost;
  readonly pods: readonly StoredPod[];
  readonly output: Output;
  /** Hears what the user should know, such as a restart, and the error that ends the run if one does. */
  readonly onNote: (note: string | Error) => void;
  /** With no progress, the pull has ended. */
  readonly onPull: (image: string, progress?: PullProgress) => void;
}

export interface Outcome {
  /** The first failing container's, or 1 for a Pod that failed without one. */
  readonly code: number;
  /** False if a container was stopped before it could start. */
  readonly isComplete: boolean;
}

/** How long a run that was killed waits for its output to be taken. */
const LAST_WORDS_MS = 500;

/** Runs Pods to their end, and passes their output on. Nobody is there to mend a Pod that can't start, so that ends all. */
export class Foreground {
  readonly #options: ForegroundOptions;
  readonly #workers: PodWorker[] = [];
  readonly #statuses = new Map<StoredPod, PodStatus>();
  readonly #followers = new Map<string, Promise<void>>();
  readonly #notes: Notes;
  readonly #killed = new AbortController();
  #killAt: ((pod: StoredPod) => number) | undefined;
  #failureCode: number | undefined;
  #giveUp = (): void => {};

  constructor(options: ForegroundOptions) {
    this.#options = options;
    this.#notes = new Notes(options.onNote);
  }

  /** Leaves the Pods stopped, for the caller to remove. */
  async run(): Promise<Outcome> {
    const { host, pods } = this.#options;
    const unsubscribe = host.runtime.subscribe(() => this.#followNew());
    const housekeep = (): Promise<unknown> => Promise.all(this.#workers.map((worker) => worker.housekeep()));
    const endHousekeeping = runPeriodically(HOUSEKEEPING_PERIOD_MS, housekeep, host.onWarning);
    const givenUp = new Promise<void>((resolve) => (this.#giveUp = resolve));
    try {
      for (const pod of pods) if (!this.#killAt) this.#add(await PodWorker.open(host, pod, this.#observerOf(pod)));
      const allDown = Promise.all(this.#workers.map(({ terminated: down }) => down));
      await Promise.race([allDown.then(() => Promise.all(this.#followers.values())), givenUp]);
      return this.#outcome();
    } finally {
      endHousekeeping();
      unsubscribe();
      this.#killed.abort();
      await Promise.all(this.#workers.map((worker) => worker.close()));
    }
  }

  /** Stops every Pod, within its grace period or the shorter one given. */
  stop(mostGraceMs = Infinity): void {
    const now = monotonicNow();
    this.#order((pod) => now + Math.min(gracePeriodMs(pod), mostGraceMs));
  }

  /** Kills every Pod, and waits for no reader of the output. */
  kill(): void {
    this.#order(() => KILL_IMMEDIATELY);
    void Promise.all(this.#workers.map(({ terminated: down }) => down)).then(() =>
      setTimeout(this.#giveUp, LAST_WORDS_MS).unref(),
    );
  }

  #order(killAt: (pod: StoredPod) => number): void {
    this.#killAt = killAt;
    for (const worker of this.#workers) worker.stop({ cause: 'deletion', killAt: killAt(worker.pod) });
  }

  #add(worker: PodWorker): void {
    this.#workers.push(worker);
    if (this.#killAt) this.#order(this.#killAt);
  }

  #fail(subject: string, cause: unknown, code = 1): void {
    const hint = cause instanceof LxpodError ? cause.hint : undefined;
    if (!this.#failureCode)
      this.#options.onNote(new LxpodError('failed', `${subject}: ${errorMessage(cause)}`, { cause, hint }));
    this.#failureCode ??= code;
    this.stop();
  }

  #observerOf(pod: StoredPod): PodObserver {
    const { onPull } = this.#options;
    return {
      onStatus: (status) => this.#statuses.set(pod, status),
      // A container that is stopping is expected to fail its probes.
      onEvent: (event) => (this.#killAt && event.reason === 'Unhealthy' ? undefined : this.#notes.addEvent(pod, event)),
      onSyncError: (action, error) => this.#setback(pod, action, error),
      onPullProgress: onPull,
      onPulled: (name) => onPull(name),
      beforeRemove: async ({ id }) => this.#followers.get(id),
    };
  }

  #setback(pod: StoredPod, action: Action, cause: unknown): void {
    const subject = subjectOf(pod, 'name' in action ? action.name : undefined);
    // What has run before may well run again.
    if ('attempt' in action && action.attempt > 0) return this.#notes.add(subject, errorMessage(cause));
    this.#fail(subject, cause);
    // The removal that follows takes by force what wouldn't stop.
    if (!['create', 'start', 'run-sandbox', 'prepare-volumes'].includes(action.type)) this.#giveUp();
  }

  #followNew(): void {
    for (const worker of this.#workers) {
      for (const container of worker.containers()) {
        // One that is removed before it starts would never exit, and its removal waits for its follower.
        if (container.state === 'created' || this.#followers.has(container.id)) continue;
        const fail = (error: unknown): void => this.#fail(subjectOf(worker.pod, container.config.name), error);
        this.#followers.set(container.id, this.#follow(worker.pod, container).catch(fail));
      }
    }
  }

  async #follow(pod: StoredPod, { id, config: { name, attempt }, logPath = '' }: Container): Promise<void> {
    const { host, pods, output, onNote } = this.#options;
    const { signal } = this.#killed;
    const isAlone = pods.length === 1 && pod.spec.containers.length === 1;
    const prefix = isAlone ? '' : `[${pods.length > 1 ? `${pod.metadata.name}/` : ''}${name}] `;
    const voice = { prefix, isAside: findContainer(pod, name)?.role !== 'main' };
    const until = waitForExit(host.runtime, [id], signal);
    for await (const entries of readLog(logPath, { until, consume: true, signal })) await output.write(voice, entries);

    const exit = host.runtime.listContainers().find((each) => each.id === id)?.exit;
    const subject = subjectOf(pod, name);
    if (exit?.reason === 'OOMKilled') onNote(`${subject}: killed, as it ran out of memory`);
    if (exit?.reason !== 'StartError') return;
    if (!attempt) this.#fail(subject, exit.message, exit.code);
    // A restart may have begun before the first attempt ended the run.
    else if (!this.#failureCode) this.#notes.add(subject, exit.message ?? exit.reason);
  }

  #outcome(): Outcome {
    if (this.#failureCode) return { code: this.#failureCode, isComplete: false };
    const finals = this.#workers.flatMap((worker) => {
      const containers = worker.containers();
      return podContainers(worker.pod)
        .filter(({ role }) => role !== 'sidecar')
        .map(({ name }) => containers.find(({ config }) => config.name === name)?.exit)
        .map((exit) => exit && { code: exit.code, finishedAt: worker.toMonotonic(exit.finishedAt) });
    });
    const [first] = finals.flatMap((exit) => (exit?.code ? [exit] : [])).sort((a, b) => a.finishedAt - b.finishedAt);
    const wasCutShort = [...this.#statuses.values()].some(({ reason }) => reason);
    return {
      code: first?.code ?? (wasCutShort ? 1 : 0),
      isComplete: this.#workers.length === this.#options.pods.length && finals.every(Boolean),
    };
  }
}

/** Events that tell of trouble which no other message covers. */
const NOTED = new Set([
  'Unhealthy',
  'FailedPostStartHook',
  'FailedPreStopHook',
  'FailedToRetrieveImagePullSecret',
  'Evicted',
  'DeadlineExceeded',
]);

export function subjectOf({ metadata }: StoredPod, container: string | undefined): string {
  return container ? `container "${container}" in Pod "${metadata.name}"` : `Pod "${metadata.name}"`;
}

/** What someone who watches a run should know beside the containers' own output. */
export class Notes {
  readonly #say: (text: string) => void;
  readonly #last = new Map<string, string>();

  constructor(say: (text: string) => void) {
    this.#say = say;
  }

  /** A probe that keeps failing is told of once. */
  add(subject: string, text: string): void {
    if (this.#last.get(subject) !== text) this.#say(`${subject}: ${text}`);
    this.#last.set(subject, text);
  }

  addEvent(pod: StoredPod, { type, reason, message, fieldPath = '' }: EventInfo): void {
    const subject = subjectOf(pod, /\{(.*)\}/.exec(fieldPath)?.[1]);
    const isRestart = reason === 'Killing' && message.startsWith('Container');
    if (reason === 'BackOff' && type === 'Warning')
      this.#say(`${subject}: it keeps exiting, and restarts after a pause`);
    else if (isRestart || NOTED.has(reason)) this.add(subject, message.trim());
  }
}
