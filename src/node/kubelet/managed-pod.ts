import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { timerDelay } from '../../base/concurrency.ts';
import { errorMessage } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import type { Client } from '../../client/client.ts';
import { WorkQueue } from '../../client/controller/work-queue.ts';
import type { EventRecorder } from '../../client/events.ts';
import { finishDeletion, updatePodStatus } from '../pod/api.ts';
import {
  type ContainerSpec,
  gracePeriodMs,
  isTerminal,
  type PodStatus,
  type Reason,
  type StoredPod,
} from '../pod/spec.ts';
import type { NodeInfo } from '../scheduler/filters.ts';
import { checkResize } from './admission.ts';
import { removePod } from './host/pod-files.ts';
import type { ImageGcManager } from './image-gc.ts';
import { mergeConditions } from './status/conditions.ts';
import type { PodHost } from './worker/context.ts';
import { PodWorker } from './worker/pod-worker.ts';

export interface ManagedPodDependencies {
  readonly client: Client;
  readonly recorder: EventRecorder;
  /** Calls `syncToApi` on the Pod whose UID is added. */
  readonly queue: WorkQueue;
  readonly host: PodHost;
  readonly images: ImageGcManager;
  readonly getNodeInfo: (uid: string) => NodeInfo;
  /** Called when the Pod has terminated or been resized. */
  readonly onResourcesChanged: () => void;
  readonly onRemoved: (uid: string) => void;
}

/** During a host shutdown, how long to wait for a Pod beyond its grace period. */
const SHUTDOWN_MARGIN_MS = 30_000;

/** Connects a Pod in the API to its pod worker. Updates and the deletion go to the worker; statuses and Events come back. */
export class ManagedPod {
  readonly worker: PodWorker;
  /** The worker's latest status, which the API may not have yet. */
  status: PodStatus | undefined;
  readonly #dependencies: ManagedPodDependencies;
  readonly #uid: string;
  /** The Pod as the API has it, or undefined once it has gone from the API. */
  #apiPod: StoredPod | undefined;
  #pendingResize: Reason | undefined;
  #isDeleted = false;
  #isReadyForRemoval = false;

  /** Call `update` right after this, before the worker's first sync. */
  static async open(pod: StoredPod, dependencies: ManagedPodDependencies): Promise<ManagedPod> {
    const { host, recorder, images } = dependencies;
    const worker = await PodWorker.open(host, pod, {
      onStatus: (status) => managed.#setStatus(status),
      onEvent: (event) => recorder.record({ apiVersion: 'v1', kind: 'Pod', metadata: pod.metadata }, event),
      // Failed removals are logged because, unlike other failures, they appear in no status or Event.
      onSyncError: (action, error) => action.type.includes('remove') && host.onWarning(error),
      onPulled: (_, image, isNew) => void images.recordPull(image, isNew).catch(host.onWarning),
    });
    const managed: ManagedPod = new ManagedPod(worker, dependencies);
    return managed;
  }

  private constructor(worker: PodWorker, dependencies: ManagedPodDependencies) {
    this.worker = worker;
    this.#dependencies = dependencies;
    this.#uid = worker.pod.metadata.uid;
  }

  /** Whether the Pod's requests and host ports count against the node. */
  get isActive(): boolean {
    return !isTerminal(this.status ?? this.#apiPod?.status);
  }

  /** Takes the API's latest version of the Pod, or undefined if the Pod has gone from the API. */
  update(pod: StoredPod | undefined): void {
    const { queue } = this.#dependencies;
    this.#apiPod = pod;
    if (pod) this.#updateWorker(pod);
    const isDeleted = !pod || pod.metadata.deletionTimestamp !== undefined;
    // A terminal phase in the API is final, even if a power cut has made the host's records say otherwise.
    if (isDeleted || isTerminal(pod.status)) {
      const graceMs = isDeleted ? 1000 * Number(pod?.metadata.deletionGracePeriodSeconds ?? 0) : gracePeriodMs(pod);
      this.worker.stop({ cause: 'deletion', killAt: monotonicNow() + graceMs });
    }
    if (isDeleted && !this.#isDeleted) {
      this.#isDeleted = true;
      void this.worker.terminated.then(() => {
        this.#isReadyForRemoval = true;
        queue.add(this.#uid);
      });
    }
    queue.add(this.#uid);
  }

  retryResize(): void {
    if (this.#apiPod && this.#pendingResize?.reason === 'Deferred') this.#updateWorker(this.#apiPod);
  }

  /** Writes the latest status. Once a deleted Pod has terminated, it removes the Pod from the host, and then from the API. */
  async syncToApi(): Promise<void> {
    const { client, host, recorder, onRemoved } = this.#dependencies;
    const pod = this.#apiPod;
    if (pod && this.status && !isTerminal(pod.status)) {
      if (!(await updatePodStatus(client, pod, mergeConditions(this.status, pod.status)))) return;
    }
    if (!this.#isReadyForRemoval) return;
    await this.worker.close();
    await this.worker.keepRoots();
    await removePod(host, this.#uid).catch((error: unknown) => {
      const message = `error removing pod: ${errorMessage(error)}`;
      if (pod) recorder.record(pod, { type: 'Warning', reason: 'FailedKillPod', message });
      throw error;
    });
    if (pod) await finishDeletion(client, pod);
    onRemoved(this.#uid);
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
    await this.#dependencies.queue.addAndWait(this.#uid);
  }

  /** Passes the Pod to the worker. If it asks for a resize that doesn't fit, the worker keeps the allocated resources. */
  #updateWorker(pod: StoredPod): void {
    const { getNodeInfo, recorder, onResourcesChanged } = this.#dependencies;
    const unresized = withAllocatedResources(pod, this.worker.pod);
    const isResize = !isDeepStrictEqual(unresized.spec, pod.spec);
    const pending = isResize ? checkResize(pod, getNodeInfo(this.#uid)) : undefined;
    if (pending && pending.reason !== this.#pendingResize?.reason) {
      recorder.record(pod, { type: 'Warning', reason: `Resize${pending.reason}`, message: pending.message });
    }
    this.#pendingResize = pending;
    this.worker.update(pending ? unresized : pod, pending);
    if (isResize && !pending) onResourcesChanged();
  }

  #setStatus(status: PodStatus): void {
    const wasActive = this.isActive;
    this.status = status;
    if (wasActive && !this.isActive) this.#dependencies.onResourcesChanged();
    this.#dependencies.queue.add(this.#uid);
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
