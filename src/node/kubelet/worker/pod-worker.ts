import { isDeepStrictEqual } from 'node:util';
import { timerDelay } from '../../../base/concurrency.ts';
import { monotonicNow, MonotonicTimeCache } from '../../../base/host/clock.ts';
import { removeTree } from '../../../base/host/mounts.ts';
import { isRefusal } from '../../../client/status-error.ts';
import { isCritical } from '../../../kube/types/scheduling.ts';
import { type Container, type Sandbox, wasInterrupted } from '../../../runtime/runtime.ts';
import {
  containerFieldPath,
  findContainer,
  gracePeriodMs,
  type PodFailure,
  type Reason,
  type StoredPod,
} from '../../pod/spec.ts';
import { PodFiles, PodRecordStore } from '../host/pod-files.ts';
import { computePodActions, rootsToKeep } from '../plan/pod-actions.ts';
import { type Action, actionKey, type PodState } from '../plan/pod-state.ts';
import type { ProbeCounter } from '../prober/counters.ts';
import { ProbeManager } from '../prober/manager.ts';
import type { PreparedVolume } from '../volumes/types.ts';
import { ActionRunner } from './action-runner.ts';
import { createContainer, removeContainer, resizeContainer, startContainer, stopContainer } from './containers.ts';
import type { PodContext, PodHost, PodObserver } from './context.ts';
import { recordEngineEvent } from './engine-events.ts';
import { checkStorageLimits, type LocalStorage, measureLocalStorage } from './eviction.ts';
import { keepRoot } from './kept-roots.ts';
import { recoverLostContainers } from './lost-containers.ts';
import { recordRebootEvent } from './reboots.ts';
import { hasOtherProfiles, runSandbox, stopSandbox } from './sandboxes.ts';
import { StatusManager } from './status-manager.ts';
import { VolumeManager } from './volume-manager.ts';

/** How often the owner of a pod worker should call its `housekeep`. */
export const HOUSEKEEPING_PERIOD_MS = 10_000;

/**
 * Runs one Pod, like one of kubelet's pod workers. The daemon and `lxpod run` both drive Pods through this class.
 *
 * Every change to the Pod, its containers, its probes or the objects that it uses triggers one `#syncPod`: observe the
 * state, compute the actions, start them, and report the status. There is no periodic resync, so an idle Pod has no
 * timers except for its probes.
 */
export class PodWorker {
  #markTerminated = (): void => {};
  /** Resolves when the Pod has finished or been stopped, no action is running, and its final status is reported. */
  readonly terminated = new Promise<void>((resolve) => (this.#markTerminated = resolve));
  /** Converts the wall-clock times of this Pod's containers to the monotonic clock. */
  readonly toMonotonic = new MonotonicTimeCache().toMonotonic;
  readonly #context: PodContext;
  readonly #actions: ActionRunner;
  readonly #volumes: VolumeManager;
  readonly #probes: ProbeManager;
  readonly #statusManager: StatusManager;
  readonly #stoppedSandboxes = new Set<string>();
  readonly #closing = new AbortController();
  readonly #record: PodRecordStore;
  #lostContainers: Container[] = [];
  #sandboxIds = new Set<string>();
  #stopRequest: PodState['stopRequest'];
  #failure: PodState['failure'];
  #pendingResize: Reason | undefined;
  #timer: NodeJS.Timeout | undefined;
  #isSyncRequested = false;

  /** Starts a new Pod, or takes over a Pod from an earlier worker. */
  static async open(host: PodHost, pod: StoredPod, observer: PodObserver): Promise<PodWorker> {
    const files = new PodFiles(host.paths, host.scope, pod.metadata.uid);
    return new PodWorker({ host, observer, files, pod }, await PodRecordStore.open(files, pod));
  }

  private constructor(base: Pick<PodContext, 'host' | 'observer' | 'files' | 'pod'>, record: PodRecordStore) {
    const { host, observer, pod } = base;
    const { signal } = this.#closing;
    this.#record = record;
    const { failure } = record.current;
    // Cap the wait at the grace period, as the clock may have been set back since the failure was stored.
    this.#failure = failure && {
      ...failure,
      killAt: monotonicNow() + Math.min(failure.killAt - Date.now(), gracePeriodMs(pod)),
    };
    this.#context = {
      ...base,
      objects: host.objects.inNamespace(pod.metadata.namespace, () => this.#inputsChanged(), signal),
      volumes: new Map(),
      staleSandboxes: new Set(),
      failedPulls: new Map(),
      recordEvent: (type, reason, message, about) =>
        observer.onEvent({ type, reason, message, fieldPath: about && containerFieldPath(about) }),
    };
    this.#lostContainers = recoverLostContainers(this.#context, this.sandboxes(), this.containers());
    this.#volumes = new VolumeManager(this.#context);
    this.#probes = new ProbeManager(this.#context, () => this.#requestSync());
    this.#statusManager = new StatusManager(this.#context, () => this.#requestSync());
    this.#actions = new ActionRunner({
      perform: (action, signal, isEscalation) => this.#perform(action, signal, isEscalation),
      onError: (action, error) => observer.onSyncError?.(action, error),
      onDone: () => this.#requestSync(),
    });
    const unsubscribe = host.runtime.subscribe((event) => {
      if (!this.#sandboxIds.has(event.sandboxId)) return;
      recordRebootEvent(this.#context, event);
      recordEngineEvent(this.#context, event);
      this.#requestSync();
    });
    signal.addEventListener('abort', unsubscribe);
    this.#requestSync();
  }

  get pod(): StoredPod {
    return this.#context.pod;
  }

  /** The volumes that have been set up, by name. */
  get volumes(): ReadonlyMap<string, PreparedVolume> {
    return this.#context.volumes;
  }

  get probeCounters(): Iterable<ProbeCounter> {
    return this.#probes.counters.values();
  }

  /** Set once the kubelet has begun to end the Pod. */
  get failure(): PodFailure | undefined {
    return this.#failure;
  }

  /** Whether a root that the Pod asks to keep has no PVC yet, and so would go with its container. */
  get hasUnclaimedRoot(): boolean {
    return rootsToKeep(this.#observe()).length > 0;
  }

  /** Returns the Pod's sandboxes, newest first. */
  sandboxes(): Sandbox[] {
    const own = this.#context.host.runtime.listSandboxes().filter(({ config }) => config.uid === this.pod.metadata.uid);
    return own.sort(newestFirst);
  }

  /** Returns the runs of all the Pod's containers. The runs of each container are ordered newest first. */
  containers(): Container[] {
    const ids = new Set(this.sandboxes().map(({ id }) => id));
    const own = this.#context.host.runtime.listContainers().filter(({ sandboxId }) => ids.has(sandboxId));
    return [...own, ...this.#lostContainers].sort(newestFirst);
  }

  /** Takes a new version of the Pod. With `pendingResize`, it has the allocated resources, not the requested. */
  update(pod: StoredPod, pendingResize?: Reason): void {
    const before = this.pod;
    this.#context.pod = pod;
    this.#pendingResize = pendingResize;
    const inputsOf = ({ spec, metadata }: StoredPod): unknown => [spec, metadata.labels, metadata.annotations];
    if (isDeepStrictEqual(inputsOf(before), inputsOf(pod))) return this.#requestSync();
    this.#record.save({ pod }).catch(this.#context.host.onWarning);
    if (!this.#alwaysRestarts && hasOtherProfiles(pod, before.metadata.annotations))
      this.#context.recordEvent(
        'Warning',
        'ProfilesUnchanged',
        'A new sandbox could end this Pod, so it keeps its profiles and cards. Re-create it.',
      );
    const hasNewImage = (name: string): boolean =>
      findContainer(before, name)?.spec.image !== findContainer(pod, name)?.spec.image;
    this.#actions.abort((action) => action.type === 'create' && hasNewImage(action.name));
    this.#inputsChanged();
  }

  /** Retries the failed actions without their back-off, as what they lacked may have appeared. */
  retryNow(): void {
    this.#actions.retryNow();
    this.#requestSync();
  }

  /** Terminates the Pod. A later call can only bring the deadline forward, or turn a shutdown into a deletion. */
  stop({ cause, killAt }: NonNullable<PodState['stopRequest']>): void {
    const earlier = this.#stopRequest ?? { cause, killAt };
    this.#stopRequest = {
      cause: earlier.cause === 'deletion' ? 'deletion' : cause,
      killAt: Math.min(killAt, earlier.killAt),
    };
    this.#requestSync();
  }

  /** Stops the Pod, which then has failed. */
  evict(failure: PodFailure, graceMs: number): void {
    if (!this.#failure) this.#fail(failure, graceMs).catch(this.#context.host.onWarning);
  }

  /** Measures what the Pod takes of the state directory's disk. */
  measureStorage(): Promise<LocalStorage> {
    return measureLocalStorage(this.#context, { runs: this.containers(), volumes: this.pod.spec.volumes });
  }

  /** Refreshes tokens, and evicts the Pod if it exceeds a storage limit. Call it periodically. */
  async housekeep(): Promise<void> {
    if (this.#volumes.tokens.needsRefresh && this.#volumes.state === 'ready') {
      this.#volumes.markStale();
      this.#requestSync();
    }
    const running = this.containers().filter(({ state }) => state === 'running');
    if (running.length === 0 || this.#failure || this.#stopRequest || isCritical(this.pod)) return;
    const message = await checkStorageLimits(this.#context, running);
    if (message) await this.#fail({ reason: 'Evicted', message }, 0);
  }

  /**
   * Makes a last attempt to create the PVCs of kept roots before the Pod is removed. If the API rejects a PVC, as it
   * does in a terminating namespace, that root is removed with the Pod.
   */
  async keepRoots(): Promise<void> {
    for (const action of rootsToKeep(this.#observe())) {
      await keepRoot(this.#context, action).catch((error: unknown) => {
        if (!isRefusal(error)) throw error;
      });
    }
  }

  /** Stops managing the Pod. Its containers keep running. */
  async close(): Promise<void> {
    this.#closing.abort();
    clearTimeout(this.#timer);
    this.#probes.sync([]);
    this.#actions.abort(() => true);
    // Don't wait for stops: their grace period may last minutes, and the next worker repeats them.
    await this.#actions.settled(({ type }) => type !== 'stop');
    await this.#record.close();
  }

  get #alwaysRestarts(): boolean {
    return this.pod.spec.restartPolicy === 'Always';
  }

  #inputsChanged(): void {
    this.#volumes.markStale();
    this.retryNow();
  }

  /** Schedules one sync for all the changes of the current turn of the event loop. */
  #requestSync(): void {
    if (this.#isSyncRequested) return;
    this.#isSyncRequested = true;
    setImmediate(() => {
      this.#isSyncRequested = false;
      try {
        if (!this.#closing.signal.aborted) this.#syncPod();
      } catch (error) {
        this.#context.host.onWarning(error);
      }
    });
  }

  #syncPod(): void {
    const state = this.#observe();
    const { actions, wakeAt, stage } = computePodActions(state);
    const isStopping = (id: string): boolean => actions.some((each) => each.type === 'stop' && each.id === id);
    const hasExited = (id: string): boolean => state.containers.some((each) => each.id === id && each.exit);
    this.#actions.abort((action) => {
      if (action.type === 'create' || action.type === 'prepare-volumes') return stage !== 'up';
      if (action.type === 'start') return isStopping(action.id) || hasExited(action.id);
      return action.type === 'stop' && hasExited(action.id);
    });
    for (const action of actions) this.#actions.start(action);
    clearTimeout(this.#timer);
    if (wakeAt) this.#timer = setTimeout(() => this.#requestSync(), timerDelay(wakeAt - state.now));

    const isReported = this.#statusManager.report(state, this.#pendingResize);
    if (isReported && stage === 'down' && this.#actions.inFlight.size === 0) this.#markTerminated();
  }

  #observe(): PodState {
    const { startTime, replaced } = this.#record.current;
    const { inFlight, syncErrors } = this.#actions;
    const { staleSandboxes } = this.#context;
    const isStale = ({ id, config }: Sandbox): boolean =>
      staleSandboxes.has(id) || (this.#alwaysRestarts && hasOtherProfiles(this.pod, config.annotations));
    const sandboxes = this.sandboxes().map((each) => (isStale(each) ? { ...each, ready: false } : each));
    const all = this.containers();
    const interrupted = all.filter(wasInterrupted);
    const containers = all.filter((each) => !interrupted.includes(each));
    this.#sandboxIds = new Set(sandboxes.map(({ id }) => id));
    const started = containers.filter(
      ({ id, state }) => state === 'running' && !inFlight.has(actionKey({ type: 'start', id })),
    );
    // Convert each time as soon as it appears, so that a later change of the clock doesn't affect it.
    for (const time of [startTime, ...all.flatMap(({ createdAt, exit }) => [createdAt, exit?.finishedAt ?? createdAt])])
      this.toMonotonic(time);
    return {
      now: monotonicNow(),
      wallNow: Date.now(),
      toMonotonic: this.toMonotonic,
      pod: this.pod,
      startTime,
      sandboxes,
      stoppedSandboxes: this.#stoppedSandboxes,
      containers,
      interrupted,
      volumes: this.#volumes.state,
      probes: this.#probes.sync(started),
      replaced: new Set(replaced),
      inFlight,
      syncErrors,
      failure: this.#failure,
      stopRequest: this.#stopRequest,
    };
  }

  async #perform(action: Action, signal: AbortSignal, isEscalation: boolean): Promise<void> {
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
        return void this.#stoppedSandboxes.add(action.id);
      case 'remove-sandbox':
        await context.host.runtime.removeSandbox(action.id);
        return removeTree(context.files.hosts(action.id));
      case 'create':
        return createContainer(context, action, signal);
      case 'start': {
        const failure = await startContainer(context, action, signal);
        if (failure === 'hook-failed') this.#probes.markPostStartFailed(action.id);
        else if (failure) this.#actions.backOff(actionKey({ type: 'create', name: action.name }), failure);
        return;
      }
      case 'stop':
        if (action.replace) await this.#markReplaced(action.id);
        return stopContainer(context, action, { signal, isEscalation });
      case 'keep-root':
        return keepRoot(context, action);
      case 'resize':
        return resizeContainer(context, action);
      case 'remove': {
        const container = this.containers().find(({ id }) => id === action.id);
        if (container) await removeContainer(context, container);
        this.#lostContainers = this.#lostContainers.filter(({ id }) => id !== action.id);
        return;
      }
      case 'fail':
        return this.#fail(action, gracePeriodMs(this.pod));
    }
  }

  async #markReplaced(id: string): Promise<void> {
    const existing = new Set(this.containers().map((container) => container.id));
    const others = this.#record.current.replaced.filter((other) => other !== id && existing.has(other));
    // Go on if the write fails: a full disk must not keep an unhealthy container alive.
    await this.#record.save({ replaced: [...others, id] }).catch(this.#context.host.onWarning);
  }

  async #fail({ reason, message, disruption }: PodFailure, grace: number): Promise<void> {
    this.#context.recordEvent(reason === 'DeadlineExceeded' ? 'Normal' : 'Warning', reason, message);
    this.#failure = { reason, message, disruption, killAt: monotonicNow() + grace };
    this.#requestSync();
    await this.#record.save({ failure: { ...this.#failure, killAt: Date.now() + grace } });
  }
}

function newestFirst(a: Sandbox | Container, b: Sandbox | Container): number {
  return (b.config.attempt ?? 0) - (a.config.attempt ?? 0);
}
