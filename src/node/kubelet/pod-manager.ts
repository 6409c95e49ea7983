import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { timerDelay } from '../../base/concurrency.ts';
import { errorMessage } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import type { Informer } from '../../client/cache/informer.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { WorkQueue } from '../../client/controller/work-queue.ts';
import type { EventRecorder } from '../../client/events.ts';
import { isPodTerminal, type Namespace, type Pod } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { isExtendedResource } from '../../kube/validation/built-in/resources.ts';
import { finishDeletion, getLatestPod, RETRY_EVERY_SECOND, updatePodStatus } from '../pod/api.ts';
import { podRequests } from '../pod/resources.ts';
import { type ContainerSpec, gracePeriodMs, type PodStatus, type Reason, type StoredPod } from '../pod/spec.ts';
import type { NodeInfo } from '../scheduler/filters.ts';
import type { SchedulerNode } from '../scheduler/scheduler.ts';
import { checkAdmission, checkResize } from './admission.ts';
import type { DeviceManager } from './devices/manager.ts';
import { listPodDirectories, PodFiles, readPodRecord, removePod } from './host/pod-files.ts';
import type { ImageGcManager } from './image-gc.ts';
import type { NodeState } from './node-status.ts';
import { mergeConditions } from './plan/pod-status.ts';
import { PREEMPTION_FAILURE, selectCriticalVictims } from './preemption.ts';
import type { PodHost } from './worker/context.ts';
import { PodWorker } from './worker/pod-worker.ts';

interface PodManagerOptions {
  readonly manager: Manager;
  readonly host: PodHost;
  readonly images: ImageGcManager;
  readonly devices: DeviceManager;
  readonly pods: Informer<Pod>;
  readonly namespaces: Informer<Namespace>;
}

/** Holds the Pods that are admitted to the node. It passes each change in the API to the Pod that it concerns. */
export class PodManager implements SchedulerNode {
  readonly name: string;
  readonly options: PodManagerOptions;
  readonly recorder: EventRecorder;
  /** Calls `syncToApi` on the Pod whose UID is added. */
  readonly queue: WorkQueue;
  /** By UID. */
  readonly #managed = new Map<string, ManagedPod>();
  #node: NodeState;
  #onChange = (): void => {};

  constructor(options: PodManagerOptions) {
    const { manager, host, pods } = options;
    this.name = host.node.name;
    this.options = options;
    this.#node = host.node;
    this.recorder = manager.recorder('kubelet', this.name);
    // Removing a Pod can take seconds, so the number of workers is unlimited: no Pod's status waits for another Pod.
    this.queue = manager.controller({
      subject: 'Pod',
      reconcile: async (uid) => this.#managed.get(uid)?.syncToApi(),
      workers: Infinity,
      backoff: RETRY_EVERY_SECOND,
    }).queue;
    manager.onClose(
      pods.subscribe(({ before, after }) => {
        const { uid } = (after ?? before).metadata;
        const managed = this.#managed.get(uid);
        if (managed) managed.update(after as StoredPod | undefined);
        else if (!after) this.forget(uid);
      }),
    );
  }

  find(uid: string): ManagedPod | undefined {
    return this.#managed.get(uid);
  }

  /** Oldest first. */
  list(): ManagedPod[] {
    return [...this.#managed.values()];
  }

  hasPod(uid: string): boolean {
    return this.#managed.has(uid);
  }

  getNodeInfo(uid: string): NodeInfo {
    const { namespaces } = this.options;
    const others = [...this.#managed].filter(([otherUid, other]) => otherUid !== uid && other.isActive);
    return {
      ...this.#node,
      pods: others.map(([, { worker }]) => worker.pod),
      terminating: new Set(others.filter(([, other]) => other.isTerminating).map(([otherUid]) => otherUid)),
      namespaceLabels: (name) => namespaces.get(name)?.metadata.labels ?? {},
    };
  }

  async admit(pod: StoredPod, nodeInfo: NodeInfo): Promise<'preempting' | void> {
    const rejection = checkAdmission(pod, nodeInfo);
    if (!rejection) {
      const failure = await this.options.devices.admit(pod);
      if (failure === 'closed') return;
      if (!failure) return this.#startWorker(pod);
      // The binding has changed the Pod since the scheduler read it.
      return this.#reject(getLatestPod(this.options.pods, pod.metadata) ?? pod, failure);
    }
    // The kubelet preempts only for requests, and only if nothing else stands in the Pod's way.
    const victims = !checkAdmission(pod, nodeInfo, { ignoreRequests: true }) && selectCriticalVictims(pod, nodeInfo);
    if (victims) {
      for (const victim of victims)
        this.find(victim.metadata.uid)?.worker.evict(PREEMPTION_FAILURE, gracePeriodMs(victim));
      return 'preempting';
    }
    return this.#reject(pod, rejection);
  }

  async #reject(pod: StoredPod, rejection: Reason): Promise<void> {
    const isWritten = await updatePodStatus(this.options.manager.client, pod, {
      observedGeneration: pod.metadata.generation,
      phase: 'Failed',
      reason: rejection.reason,
      message: `Pod was rejected: ${rejection.message}`,
      startTime: timestamp(),
      qosClass: pod.status?.qosClass,
    });
    if (isWritten) this.recorder.record(pod, { type: 'Warning', ...rejection });
  }

  onChange(listener: () => void): void {
    this.#onChange = listener;
  }

  /** Called when the node may have more room. Deferred resizes get the room first, and pending Pods next. */
  nodeChanged(node = this.#node): void {
    this.#node = node;
    for (const managed of this.#managed.values()) managed.retryResize();
    this.#onChange();
  }

  /** Lets the containers start that wait for a device plugin. */
  devicesChanged(): void {
    for (const worker of this.activeWorkers())
      if (Object.keys(podRequests(worker.pod)).some(isExtendedResource)) worker.retryNow();
  }

  /** Takes over the Pods that an earlier daemon left on the host. They were admitted then, and aren't checked again. */
  async adoptExistingPods(): Promise<void> {
    const { host, devices, pods } = this.options;
    const inRuntime = host.runtime.listSandboxes().map(({ config }) => config.uid);
    const inApi = new Map(pods.list().map((pod) => [pod.metadata.uid, pod as StoredPod]));
    const adopt = async (uid: string): Promise<void> => {
      const pod = (await readPodRecord(new PodFiles(host.paths, host.scope, uid)))?.pod ?? inApi.get(uid);
      if (!pod) return removePod(host, uid);
      await this.#startWorker({ ...pod, status: inApi.get(uid)?.status });
    };
    const uids = new Set([...inRuntime, ...(await listPodDirectories(host.paths, host.scope))]);
    await Promise.all([...uids].map((uid) => adopt(uid).catch(host.onWarning)));
    // A Pod that couldn't be adopted may still run.
    devices.release((uid) => !(this.find(uid)?.isActive ?? (uids.has(uid) && inApi.has(uid))));
  }

  /** Called once a Pod has left both the host and the API. */
  forget(uid: string): void {
    this.recorder.forget(uid);
    this.options.devices.release((other) => other === uid);
    if (this.#managed.delete(uid)) this.nodeChanged();
  }

  /** Returns the workers of the Pods that have not ended. */
  activeWorkers(): PodWorker[] {
    return [...this.#managed.values()].filter(({ isActive }) => isActive).map(({ worker }) => worker);
  }

  /**
   * Frees the disk of the evicted Pods' containers and logs. The Pods stay in the API, with their last status. A Pod is
   * spared while a quota or a policy refuses the PVC of its kept root.
   */
  async removeEvictedPods(): Promise<void> {
    const evicted = [...this.#managed.values()].filter(
      ({ status, hasTerminated, worker }) => hasTerminated && status?.reason === 'Evicted' && !worker.hasUnclaimedRoot,
    );
    for (const managed of evicted) await managed.removeFromHost().catch(this.options.host.onWarning);
  }

  async housekeep(): Promise<void> {
    for (const { worker } of this.#managed.values()) await worker.housekeep().catch(this.options.host.onWarning);
  }

  async close(options: { stopPods: boolean }): Promise<void> {
    await Promise.all([...this.#managed.values()].map((managed) => managed.close(options)));
  }

  async #startWorker(pod: StoredPod): Promise<void> {
    const managed = await ManagedPod.open(pod, this);
    this.#managed.set(pod.metadata.uid, managed);
    managed.update(getLatestPod(this.options.pods, pod.metadata));
    // A pending Pod may have affinity to this one.
    this.#onChange();
  }
}

/** During a host shutdown, how long to wait for a Pod beyond its grace period. */
const SHUTDOWN_MARGIN_MS = 30_000;

/** Connects a Pod in the API to its pod worker. Updates and the deletion go to the worker; statuses and Events come back. */
export class ManagedPod {
  readonly worker: PodWorker;
  /** The worker's latest status, which the API may not have yet. */
  status: PodStatus | undefined;
  /** Whether nothing of the Pod runs any more, and its volumes are removed. */
  hasTerminated = false;
  readonly #owner: PodManager;
  readonly #uid: string;
  /** The Pod as the API has it, or undefined once it has gone from the API. */
  #apiPod: StoredPod | undefined;
  #pendingResize: Reason | undefined;
  #isDeleted = false;
  #removal: Promise<void> | undefined;

  /** Call `update` right after this, before the worker's first sync. */
  static async open(pod: StoredPod, owner: PodManager): Promise<ManagedPod> {
    const { host, images } = owner.options;
    const worker = await PodWorker.open(host, pod, {
      onStatus: (status) => managed.#setStatus(status),
      onEvent: (event) => owner.recorder.record({ apiVersion: 'v1', kind: 'Pod', metadata: pod.metadata }, event),
      // Failed removals are logged because, unlike other failures, they appear in no status or Event.
      onSyncError: (action, error) => action.type.includes('remove') && host.onWarning(error),
      onPulled: (_, image, isNew) => void images.recordPull(image, isNew).catch(host.onWarning),
    });
    const managed: ManagedPod = new ManagedPod(worker, owner);
    return managed;
  }

  private constructor(worker: PodWorker, owner: PodManager) {
    this.worker = worker;
    this.#owner = owner;
    this.#uid = worker.pod.metadata.uid;
    void worker.terminated.then(() => {
      this.hasTerminated = true;
      owner.queue.add(this.#uid);
    });
  }

  /** Whether the Pod's requests and host ports count against the node. */
  get isActive(): boolean {
    return !isPodTerminal({ status: this.status ?? this.#apiPod?.status });
  }

  /** Whether the Pod is being deleted or evicted, and so will leave its room. */
  get isTerminating(): boolean {
    return this.#isDeleted || this.worker.failure !== undefined;
  }

  /** Takes the API's latest version of the Pod, or undefined if the Pod has gone from the API. */
  update(pod: StoredPod | undefined): void {
    const { queue } = this.#owner;
    this.#apiPod = pod;
    if (pod) this.#updateWorker(pod);
    const isDeleted = !pod || pod.metadata.deletionTimestamp !== undefined;
    // A terminal phase in the API is final, even if a power cut has made the host's records say otherwise.
    if (isDeleted || isPodTerminal(pod)) {
      const graceMs = isDeleted ? 1000 * Number(pod?.metadata.deletionGracePeriodSeconds ?? 0) : gracePeriodMs(pod);
      this.worker.stop({ cause: 'deletion', killAt: monotonicNow() + graceMs });
    }
    this.#isDeleted ||= isDeleted;
    queue.add(this.#uid);
  }

  retryResize(): void {
    if (this.#apiPod && this.#pendingResize?.reason === 'Deferred') this.#updateWorker(this.#apiPod);
  }

  /** Writes the latest status. Once a deleted Pod has terminated, it removes the Pod from the host, and then from the API. */
  async syncToApi(): Promise<void> {
    const { manager } = this.#owner.options;
    const pod = this.#apiPod;
    if (pod && this.status && !isPodTerminal(pod)) {
      if (!(await updatePodStatus(manager.client, pod, mergeConditions(this.status, pod.status)))) return;
    }
    if (!this.#isDeleted || !this.hasTerminated) return;
    await this.removeFromHost();
    if (pod) await finishDeletion(manager.client, pod);
    this.#owner.forget(this.#uid);
  }

  /** Removes what is left of a Pod that has terminated, except for its kept roots. A failed removal may be tried again. */
  removeFromHost(): Promise<void> {
    const remove = async (): Promise<void> => {
      await this.worker.close();
      await this.worker.keepRoots();
      await removePod(this.#owner.options.host, this.#uid).catch((error: unknown) => {
        const message = `error removing pod: ${errorMessage(error)}`;
        if (this.#apiPod)
          this.#owner.recorder.record(this.#apiPod, { type: 'Warning', reason: 'FailedKillPod', message });
        throw error;
      });
    };
    return (this.#removal ??= remove().catch((error: unknown) => {
      this.#removal = undefined;
      throw error;
    }));
  }

  /** Closes the worker and writes its last status. The Pod keeps running unless `stopPods` is set. */
  async close({ stopPods }: { stopPods: boolean }): Promise<void> {
    if (stopPods) {
      const graceMs = gracePeriodMs(this.worker.pod);
      this.worker.stop({ cause: 'shutdown', killAt: monotonicNow() + graceMs });
      const timeout = sleep(timerDelay(graceMs + SHUTDOWN_MARGIN_MS), undefined, { ref: false });
      await Promise.race([this.worker.terminated, timeout]);
    }
    await this.worker.close();
    await this.#owner.queue.addAndWait(this.#uid);
  }

  /** Passes the Pod to the worker. If it asks for a resize that doesn't fit, the worker keeps the allocated resources. */
  #updateWorker(pod: StoredPod): void {
    const { recorder } = this.#owner;
    const unresized = withAllocatedResources(pod, this.worker.pod);
    const isResize = !isDeepStrictEqual(unresized.spec, pod.spec);
    const pending = isResize ? checkResize(pod, this.#owner.getNodeInfo(this.#uid)) : undefined;
    if (pending && pending.reason !== this.#pendingResize?.reason) {
      recorder.record(pod, { type: 'Warning', reason: `Resize${pending.reason}`, message: pending.message });
    }
    this.#pendingResize = pending;
    this.worker.update(pending ? unresized : pod, pending);
    if (isResize && !pending) this.#owner.nodeChanged();
  }

  #setStatus(status: PodStatus): void {
    const wasActive = this.isActive;
    this.status = status;
    if (!this.isActive) this.#owner.options.devices.release((uid) => uid === this.#uid);
    if (wasActive && !this.isActive) this.#owner.nodeChanged();
    this.#owner.queue.add(this.#uid);
  }
}

/** Returns `pod` with the resources that its containers have in `allocated`. */
function withAllocatedResources(pod: StoredPod, allocated: StoredPod): StoredPod {
  const revert = (containers: ContainerSpec[], earlier: ContainerSpec[] = []): ContainerSpec[] =>
    containers.map((container, index) => {
      const resources = earlier[index]?.resources;
      return isDeepStrictEqual(resources, container.resources) ? container : { ...container, resources };
    });
  const { containers, initContainers } = pod.spec;
  const spec = {
    ...pod.spec,
    containers: revert(containers, allocated.spec.containers),
    ...(initContainers && { initContainers: revert(initContainers, allocated.spec.initContainers) }),
  };
  return { ...pod, spec };
}
