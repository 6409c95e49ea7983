import { isDeepStrictEqual } from 'node:util';
import { monotonicNow, MonotonicTimeCache } from '../../../base/host/clock.ts';
import { removeTree } from '../../../base/host/mounts.ts';
import { hasReason } from '../../../client/status-error.ts';
import { type Container, type Sandbox, wasInterrupted } from '../../../runtime/runtime.ts';
import { type Action, keyOf } from '../life/action.ts';
import { planPod, rootsToKeep } from '../life/plan.ts';
import type { PodView, Reason } from '../life/view.ts';
import { Probers } from '../probes/probers.ts';
import { timerDelay } from '../probes/timeout.ts';
import { fieldPathOf, graceMs, memberNamed, type StoredPod } from '../spec.ts';
import { createContainer } from './container-create.ts';
import { removeContainer, resizeContainer, startContainer, stopContainer } from './container-operations.ts';
import { PodFiles } from './files.ts';
import { lostRuns } from './lost-runs.ts';
import { RecordKeeper } from './record.ts';
import { keepRoot } from './root.ts';
import { runSandbox, stopSandbox } from './sandbox-operations.ts';
import { StatusReporter } from './status-reporter.ts';
import { storageExcess } from './storage-check.ts';
import { Tasks } from './tasks.ts';
import type { PodContext, PodHost, PodObserver } from './types.ts';
import { PodVolumes } from './volumes.ts';
import { WatchedObjects } from './watched-objects.ts';

/**
 * Keeps one Pod as its spec asks. Each change leads to one step: look, plan, launch what the plan holds, and report.
 * It has no loop, and an idle Pod has no timer but its probes'.
 */
export class PodWorker {
  #markDown = (): void => {};
  /** Settles once nothing runs or is left to do: the Pod has ended, or was told to stop. */
  readonly down = new Promise<void>((resolve) => (this.#markDown = resolve));
  /** Converts the times of this Pod's containers. */
  readonly toMonotonic = new MonotonicTimeCache().toMonotonic;
  readonly #context: PodContext;
  readonly #tasks: Tasks;
  readonly #volumes: PodVolumes;
  readonly #probers: Probers;
  readonly #reporter: StatusReporter;
  readonly #released = new Set<string>();
  readonly #unsubscribe: (() => void)[];
  readonly #record: RecordKeeper;
  #lost: Container[] = [];
  #sandboxIds = new Set<string>();
  #order: PodView['order'];
  #failure: PodView['failure'];
  #resizeRefusal: Reason | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isScheduled = false;
  #isClosed = false;

  /** Starts a new Pod, or takes one up where its last worker left it. */
  static async open(host: PodHost, pod: StoredPod, observer: PodObserver): Promise<PodWorker> {
    const files = new PodFiles(host.paths, host.scope, pod.metadata.uid);
    return new PodWorker({ host, observer, files, pod }, await RecordKeeper.open(files, pod));
  }

  private constructor(base: Pick<PodContext, 'host' | 'observer' | 'files' | 'pod'>, record: RecordKeeper) {
    const { host, observer, pod } = base;
    const objects = new WatchedObjects(host.objects, pod.metadata.namespace, () => this.#inputsChanged());
    this.#record = record;
    const { failure } = record.current;
    // The clock may have been set back since that was stored.
    this.#failure = failure && {
      ...failure,
      killAt: monotonicNow() + Math.min(failure.killAt - Date.now(), graceMs(pod)),
    };
    this.#context = {
      ...base,
      objects,
      volumes: new Map(),
      outgrown: new Set(),
      failedPulls: new Map(),
      event: (type, reason, message, about) =>
        observer.event({ type, reason, message, fieldPath: about && fieldPathOf(about) }),
    };
    this.#lost = lostRuns(this.#context, { sandboxes: this.sandboxes(), containers: this.containers() });
    this.#volumes = new PodVolumes(this.#context);
    this.#probers = new Probers(this.#context, () => this.#schedule());
    this.#reporter = new StatusReporter(this.#context, () => this.#schedule());
    this.#tasks = new Tasks({
      perform: (action, signal, hastens) => this.#perform(action, signal, hastens),
      onSetback: (action, error) => observer.setback?.(action, error),
      onEnd: () => this.#schedule(),
    });
    this.#unsubscribe = [
      () => objects.close(),
      host.runtime.subscribe(({ sandboxId }) => this.#sandboxIds.has(sandboxId) && this.#schedule()),
    ];
    this.#schedule();
  }

  get pod(): StoredPod {
    return this.#context.pod;
  }

  /** The newest first. */
  sandboxes(): Sandbox[] {
    const own = this.#context.host.runtime.listSandboxes().filter(({ config }) => config.uid === this.pod.metadata.uid);
    return own.sort(newestFirst);
  }

  /** Of those with one name, the newest first. */
  containers(): Container[] {
    const ids = new Set(this.sandboxes().map(({ id }) => id));
    const own = this.#context.host.runtime.listContainers().filter(({ sandboxId }) => ids.has(sandboxId));
    return [...own, ...this.#lost].sort(newestFirst);
  }

  /** `pod` has the resources that it is granted, and `resizeRefusal` says why those are not the ones it asks for. */
  update(pod: StoredPod, resizeRefusal?: Reason): void {
    const before = this.pod;
    this.#context.pod = pod;
    this.#resizeRefusal = resizeRefusal;
    const inputsOf = ({ spec, metadata }: StoredPod): unknown => [spec, metadata.labels, metadata.annotations];
    if (isDeepStrictEqual(inputsOf(before), inputsOf(pod))) return this.#schedule();
    this.#record.save({ pod }).catch(this.#context.host.onWarning);
    const hasNewImage = (name: string): boolean =>
      memberNamed(before, name)?.spec.image !== memberNamed(pod, name)?.spec.image;
    this.#tasks.abort((action) => action.type === 'create' && hasNewImage(action.name));
    this.#inputsChanged();
  }

  /** A later order can only hasten an earlier one, or make it final. */
  stop({ cause, killAt }: NonNullable<PodView['order']>): void {
    const earlier = this.#order ?? { cause, killAt };
    this.#order = {
      cause: earlier.cause === 'deletion' ? 'deletion' : cause,
      killAt: Math.min(killAt, earlier.killAt),
    };
    this.#schedule();
  }

  /** Rotates the tokens, and evicts the Pod if it takes more of the disk than it may. */
  async housekeep(): Promise<void> {
    if (this.#volumes.tokensAreDue && this.#volumes.state === 'ready') {
      this.#volumes.markStale();
      this.#schedule();
    }
    const running = this.containers().filter(({ state }) => state === 'running');
    if (running.length === 0 || this.#failure || this.#order) return;
    const message = await storageExcess(this.#context, running);
    if (message) await this.#fail({ reason: 'Evicted', message }, 0);
  }

  /** The last chance, before the Pod is removed. If the API refuses a claim, as in a Namespace that is going, the root goes too. */
  async keepRoots(): Promise<void> {
    for (const action of rootsToKeep(this.#look())) {
      await keepRoot(this.#context, action).catch((error: unknown) => {
        if (!hasReason(error, 'Forbidden', 'Invalid', 'BadRequest', 'NotFound')) throw error;
      });
    }
  }

  /** Lets go of the Pod, which runs on. */
  async close(): Promise<void> {
    this.#isClosed = true;
    clearTimeout(this.#timer);
    for (const unsubscribe of this.#unsubscribe.splice(0)) unsubscribe();
    this.#probers.close();
    this.#tasks.abort(() => true);
    // A stop may have minutes of grace left, and the next worker will repeat it.
    await this.#tasks.settled(({ type }) => type !== 'stop');
    await this.#record.close();
  }

  #inputsChanged(): void {
    this.#volumes.markStale();
    this.#tasks.retryNow();
    this.#schedule();
  }

  #schedule(): void {
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      try {
        if (!this.#isClosed) this.#step();
      } catch (error) {
        this.#context.host.onWarning(error);
      }
    });
  }

  #step(): void {
    const view = this.#look();
    const { actions, wakeAt, stage } = planPod(view);
    const isStopping = (id: string): boolean => actions.some((each) => each.type === 'stop' && each.id === id);
    const hasExited = (id: string): boolean => view.containers.some((each) => each.id === id && each.exit);
    this.#tasks.abort((action) => {
      if (action.type === 'create' || action.type === 'prepare-volumes') return stage !== 'up';
      if (action.type === 'start') return isStopping(action.id) || hasExited(action.id);
      return action.type === 'stop' && hasExited(action.id);
    });
    for (const action of actions) this.#tasks.launch(action);
    clearTimeout(this.#timer);
    if (wakeAt) this.#timer = setTimeout(() => this.#schedule(), timerDelay(wakeAt - view.now));

    const isReported = this.#reporter.report(view, this.#resizeRefusal);
    if (isReported && stage === 'down' && this.#tasks.underway.size === 0) this.#markDown();
  }

  #look(): PodView {
    const { startTime, replaced } = this.#record.current;
    const { underway, setbacks } = this.#tasks;
    const { outgrown } = this.#context;
    const sandboxes = this.sandboxes().map((each) => (outgrown.has(each.id) ? { ...each, ready: false } : each));
    const all = this.containers();
    const abandoned = all.filter(wasInterrupted);
    const containers = all.filter((each) => !abandoned.includes(each));
    this.#sandboxIds = new Set(sandboxes.map(({ id }) => id));
    const started = containers.filter(
      ({ id, state }) => state === 'running' && !underway.has(keyOf({ type: 'start', id })),
    );
    // Each time is converted as soon as it appears, before the clock can be set.
    for (const time of [startTime, ...all.flatMap(({ createdAt, exit }) => [createdAt, exit?.finishedAt ?? createdAt])])
      this.toMonotonic(time);
    return {
      now: monotonicNow(),
      wallNow: Date.now(),
      toMonotonic: this.toMonotonic,
      pod: this.pod,
      startTime,
      sandboxes,
      released: this.#released,
      containers,
      abandoned,
      volumes: this.#volumes.state,
      health: this.#probers.follow(started),
      replaced: new Set(replaced),
      underway,
      setbacks,
      failure: this.#failure,
      order: this.#order,
    };
  }

  async #perform(action: Action, signal: AbortSignal, hastens: boolean): Promise<void> {
    const context = this.#context;
    switch (action.type) {
      case 'prepare-volumes':
        return this.#volumes.prepare(signal);
      case 'remove-volumes':
        return this.#volumes.remove();
      case 'run-sandbox':
        return runSandbox(context, action.attempt);
      case 'stop-sandbox':
        await stopSandbox(context, action.id);
        return void this.#released.add(action.id);
      case 'remove-sandbox':
        await context.host.runtime.removeSandbox(action.id);
        return removeTree(context.files.hosts(action.id));
      case 'create':
        return createContainer(context, action, signal);
      case 'start':
        return this.#start(action, signal);
      case 'stop':
        if (action.replace) await this.#markReplaced(action.id);
        return stopContainer(context, action, { signal, hastens });
      case 'keep-root':
        return keepRoot(context, action);
      case 'resize':
        return resizeContainer(context, action);
      case 'remove':
        await removeContainer(
          context,
          this.containers().find(({ id }) => id === action.id),
        );
        this.#lost = this.#lost.filter(({ id }) => id !== action.id);
        return;
      case 'fail':
        return this.#fail(action, graceMs(this.pod));
    }
  }

  async #start({ id, name }: { id: string; name: string }, signal: AbortSignal): Promise<void> {
    const failure = await startContainer(this.#context, { id, name }, signal);
    if (failure === 'hook-failed') this.#probers.hookFailed(id);
    else if (failure) this.#tasks.postpone(keyOf({ type: 'create', name }), failure);
  }

  async #markReplaced(id: string): Promise<void> {
    const others = this.containers().filter(
      (each) => each.id !== id && this.#record.current.replaced.includes(each.id),
    );
    // A full disk must not keep a sick container alive.
    await this.#record.save({ replaced: [...others.map((each) => each.id), id] }).catch(this.#context.host.onWarning);
  }

  async #fail({ reason, message }: Reason, grace: number): Promise<void> {
    this.#context.event(reason === 'Evicted' ? 'Warning' : 'Normal', reason, message);
    this.#failure = { reason, message, killAt: monotonicNow() + grace };
    this.#schedule();
    await this.#record.save({ failure: { reason, message, killAt: Date.now() + grace } });
  }
}

function newestFirst(a: Sandbox | Container, b: Sandbox | Container): number {
  return (b.config.attempt ?? 0) - (a.config.attempt ?? 0);
}
