import type { Informer } from '../../client/cache/informer.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Namespace, Pod } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { getLatestPod, RETRY_EVERY_SECOND, updatePodStatus } from '../pod/api.ts';
import type { StoredPod } from '../pod/spec.ts';
import type { NodeInfo } from '../scheduler/filters.ts';
import type { SchedulerNode } from '../scheduler/scheduler.ts';
import { checkAdmission } from './admission.ts';
import { listPodDirectories, PodFiles, readPodRecord, removePod } from './host/pod-files.ts';
import { ImageGcManager } from './image-gc.ts';
import { ManagedPod, type ManagedPodDependencies } from './managed-pod.ts';
import { NodeStatusManager } from './node-status.ts';
import type { PodHost } from './worker/context.ts';

export interface PodManagerOptions {
  readonly manager: Manager;
  readonly host: PodHost;
  readonly images: ImageGcManager;
  readonly nodeStatus: NodeStatusManager;
  readonly pods: Informer<Pod>;
  readonly namespaces: Informer<Namespace>;
}

/** Holds the Pods that are admitted to the node. It passes each change in the API to the Pod that it concerns. */
export class PodManager implements SchedulerNode {
  readonly name: string;
  readonly #options: PodManagerOptions;
  readonly #dependencies: ManagedPodDependencies;
  /** By UID. */
  readonly #managed = new Map<string, ManagedPod>();
  #onChange = (): void => {};

  constructor(options: PodManagerOptions) {
    const { manager, host, images, pods } = options;
    this.name = host.node.name;
    this.#options = options;
    // Removing a Pod can take seconds, so the number of workers is unlimited: no Pod's status waits for another Pod.
    const { queue } = manager.controller({
      subject: 'Pod',
      reconcile: async (uid) => this.#managed.get(uid)?.syncToApi(),
      workers: Infinity,
      backoff: RETRY_EVERY_SECOND,
    });
    this.#dependencies = {
      client: manager.client,
      recorder: manager.recorder('kubelet', this.name),
      queue,
      host,
      images,
      getNodeInfo: (uid) => this.getNodeInfo(uid),
      onResourcesChanged: () => this.nodeChanged(),
      onRemoved: (uid) => this.#forget(uid),
    };
    manager.onClose(
      pods.subscribe(({ before, after }) => {
        const { uid } = (after ?? before).metadata;
        const managed = this.#managed.get(uid);
        if (managed) managed.update(after as StoredPod | undefined);
        else if (!after) this.#forget(uid);
      }),
    );
  }

  find(uid: string): ManagedPod | undefined {
    return this.#managed.get(uid);
  }

  hasPod(uid: string): boolean {
    return this.#managed.has(uid);
  }

  getNodeInfo(uid: string): NodeInfo {
    const { nodeStatus, namespaces } = this.#options;
    const others = [...this.#managed].filter(([otherUid, other]) => otherUid !== uid && other.isActive);
    return {
      ...nodeStatus.info,
      pods: others.map(([, { worker }]) => worker.pod),
      namespaceLabels: (name) => namespaces.get(name)?.metadata.labels ?? {},
    };
  }

  async admit(pod: StoredPod, nodeInfo: NodeInfo): Promise<void> {
    const { client, recorder } = this.#dependencies;
    const rejection = checkAdmission(pod, nodeInfo);
    if (!rejection) return this.#startWorker(pod);
    const isWritten = await updatePodStatus(client, pod, {
      observedGeneration: pod.metadata.generation,
      phase: 'Failed',
      reason: rejection.reason,
      message: `Pod was rejected: ${rejection.message}`,
      startTime: timestamp(),
      qosClass: pod.status?.qosClass,
    });
    if (isWritten) recorder.record(pod, { type: 'Warning', ...rejection });
  }

  onChange(listener: () => void): void {
    this.#onChange = listener;
  }

  /** Call this when the node may have more room. Deferred resizes get the room first, and pending Pods next. */
  nodeChanged(): void {
    for (const managed of this.#managed.values()) managed.retryResize();
    this.#onChange();
  }

  /** Takes over the Pods that an earlier daemon left on the host. They were admitted then, and aren't checked again. */
  async adoptExistingPods(): Promise<void> {
    const { host, pods } = this.#options;
    const inRuntime = host.runtime.listSandboxes().map(({ config }) => config.uid);
    const inApi = new Map(pods.list().map((pod) => [pod.metadata.uid, pod as StoredPod]));
    const adopt = async (uid: string): Promise<void> => {
      const pod = (await readPodRecord(new PodFiles(host.paths, host.scope, uid)))?.pod ?? inApi.get(uid);
      if (!pod) return removePod(host, uid);
      await this.#startWorker({ ...pod, status: inApi.get(uid)?.status });
    };
    const uids = new Set([...inRuntime, ...(await listPodDirectories(host.paths, host.scope))]);
    await Promise.all([...uids].map((uid) => adopt(uid).catch(host.onWarning)));
  }

  async housekeep(): Promise<void> {
    for (const { worker } of this.#managed.values()) await worker.housekeep().catch(this.#options.host.onWarning);
  }

  async close(options: { stopPods: boolean }): Promise<void> {
    await Promise.all([...this.#managed.values()].map((managed) => managed.close(options)));
  }

  async #startWorker(pod: StoredPod): Promise<void> {
    const managed = await ManagedPod.open(pod, this.#dependencies);
    this.#managed.set(pod.metadata.uid, managed);
    managed.update(getLatestPod(this.#options.pods, pod.metadata));
    // A pending Pod may have affinity to this one.
    this.#onChange();
  }

  #forget(uid: string): void {
    this.#dependencies.recorder.forget(uid);
    if (this.#managed.delete(uid)) this.nodeChanged();
  }
}
