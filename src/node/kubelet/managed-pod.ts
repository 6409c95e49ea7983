import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { timerDelay } from '../../base/concurrency.ts';
import { errorMessage } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import type { Client } from '../../client/client.ts';
import type { EventRecorder } from '../../client/events.ts';
import { finishDeletion, updatePodStatus } from '../pod/api-writes.ts';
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
import { Coalesced } from './coalesce.ts';
import { removePod } from './host/pod-files.ts';
import type { ImageGcManager } from './image-gc.ts';
import { mergeConditions } from './status/conditions.ts';
import type { PodHost, PodObserver } from './worker/context.ts';
import { PodWorker } from './worker/pod-worker.ts';

export interface LocalPodSurroundings {
  readonly client: Client;
  readonly host: PodHost;
  readonly events: { readonly kubelet: EventRecorder; readonly scheduler: EventRecorder };
  readonly images: ImageGcManager;
  /** The machine as it would be without the Pod of this UID. */
  readonly siteFor: (uid: string) => NodeInfo;
  /** The Pod takes less of the machine than it did. */
  readonly onRoom: () => void;
  readonly onGone: (uid: string) => void;
}

/** How long past its grace period a Pod may hold a shutdown up. */
const SHUTDOWN_MARGIN_MS = 30_000;

/** Joins a Pod in the API to its worker: changes go one way, and statuses and Events the other. */
export class ManagedPod {
  readonly worker: PodWorker;
  /** The worker's latest, which the API may not have yet. */
  status: PodStatus | undefined;
  readonly #surroundings: LocalPodSurroundings;
  readonly #sync: Coalesced;
  /** Nothing once it has gone from the API. */
  #stored: StoredPod | undefined;
  #resizeRefusal: Reason | undefined;
  #isDeleted = false;
  #isDown = false;

  /** The caller goes on with `update`, before the worker takes its first step. */
  static async open(pod: StoredPod, surroundings: LocalPodSurroundings): Promise<ManagedPod> {
    const { host, events, images } = surroundings;
    const observer: PodObserver = {
      onStatus: (status) => local.#report(status),
      onEvent: (occurrence) =>
        events.kubelet.record({ apiVersion: 'v1', kind: 'Pod', metadata: pod.metadata }, occurrence),
      onSyncError: (action, error) => action.type.includes('remove') && host.onWarning(error),
      onPulled: (_, image, isNew) => void images.recordPull(image, isNew).catch(host.onWarning),
    };
    const local = new ManagedPod(await PodWorker.open(host, pod, observer), surroundings);
    return local;
  }

  private constructor(worker: PodWorker, surroundings: LocalPodSurroundings) {
    this.worker = worker;
    this.#surroundings = surroundings;
    this.#sync = new Coalesced(() => this.#tellApi(), surroundings.host.onWarning);
  }

  get takesRoom(): boolean {
    return !isTerminal(this.status ?? this.#stored?.status);
  }

  /** With no Pod, it has gone from the API. */
  update(pod: StoredPod | undefined): void {
    this.#stored = pod;
    if (pod) this.#grant(pod);
    const isDeleted = !pod || pod.metadata.deletionTimestamp !== undefined;
    // An end in the API is final, whatever a power cut has left of the machine's own records.
    if (isDeleted || isTerminal(pod.status)) {
      const grace = isDeleted ? 1000 * Number(pod?.metadata.deletionGracePeriodSeconds ?? 0) : gracePeriodMs(pod);
      this.worker.stop({ cause: 'deletion', killAt: monotonicNow() + grace });
    }
    if (isDeleted && !this.#isDeleted) {
      this.#isDeleted = true;
      void this.worker.terminated.then(() => {
        this.#isDown = true;
        return this.#sync.request();
      });
    }
    void this.#sync.request();
  }

  retryResize(): void {
    if (this.#stored && this.#resizeRefusal?.reason === 'Deferred') this.#grant(this.#stored);
  }

  async close({ stopPods }: { stopPods: boolean }): Promise<void> {
    if (stopPods) {
      const grace = gracePeriodMs(this.worker.pod);
      this.worker.stop({ cause: 'shutdown', killAt: monotonicNow() + grace });
      await Promise.race([
        this.worker.terminated,
        sleep(timerDelay(grace + SHUTDOWN_MARGIN_MS), undefined, { ref: false }),
      ]);
    }
    await this.worker.close();
    await this.#sync.request();
    await this.#sync.close();
  }

  /** Passes a change on to the worker, but for resources that the machine has no room for. */
  #grant(pod: StoredPod): void {
    const { siteFor, events, onRoom } = this.#surroundings;
    const unresized = withResourcesOf(this.worker.pod, pod);
    const asksForResize = !isDeepStrictEqual(unresized.spec, pod.spec);
    const refusal = asksForResize ? checkResize(pod, siteFor(pod.metadata.uid)) : undefined;
    if (refusal && refusal.reason !== this.#resizeRefusal?.reason) {
      events.kubelet.record(pod, { type: 'Warning', reason: `Resize${refusal.reason}`, message: refusal.message });
    }
    this.#resizeRefusal = refusal;
    this.worker.update(refusal ? unresized : pod, refusal);
    if (asksForResize && !refusal) onRoom();
  }

  #report(status: PodStatus): void {
    const tookRoom = this.takesRoom;
    this.status = status;
    if (tookRoom && !this.takesRoom) this.#surroundings.onRoom();
    void this.#sync.request();
  }

  async #tellApi(): Promise<void> {
    const { client, host, events, onGone } = this.#surroundings;
    const pod = this.#stored;
    if (pod && this.status && !isTerminal(pod.status)) {
      if (!(await updatePodStatus(client, pod, mergeConditions(this.status, pod.status)))) return;
    }
    if (!this.#isDown) return;
    const { uid } = this.worker.pod.metadata;
    await this.worker.close();
    await this.worker.keepRoots();
    await removePod(host, uid).catch((error: unknown) => {
      const message = `error removing pod: ${errorMessage(error)}`;
      if (pod) events.kubelet.record(pod, { type: 'Warning', reason: 'FailedKillPod', message });
      throw error;
    });
    if (pod) await finishDeletion(client, pod);
    onGone(uid);
  }
}

/** `pod`, with the resources that its containers have in `granted`. */
function withResourcesOf(granted: StoredPod, pod: StoredPod): StoredPod {
  const revert = (containers: ContainerSpec[], earlier: ContainerSpec[] = []): ContainerSpec[] =>
    containers.map((container, index) => {
      const resources = earlier[index]?.resources;
      return isDeepStrictEqual(resources, container.resources) ? container : { ...container, resources };
    });
  const { containers, initContainers } = pod.spec;
  const spec = {
    ...pod.spec,
    containers: revert(containers, granted.spec.containers),
    ...(initContainers && { initContainers: revert(initContainers, granted.spec.initContainers) }),
  };
  return { ...pod, spec };
}
