import { isDeepStrictEqual } from 'node:util';
import type { Change, Reflector } from '../../client/cache/reflector.ts';
import { hasReason } from '../../client/status-error.ts';
import type { Namespace, Pod } from '../../kube/types/core.ts';
import { getHold, HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import { bindPod, finishDeletion, markRejected, markUnscheduled } from '../pod/api-writes.ts';
import { isTerminal, type StoredPod } from '../pod/spec.ts';
import { checkSchedulable, type NodeInfo } from '../scheduler/filters.ts';
import type { Claims } from '../scheduler/volume-binding.ts';
import { checkAdmission } from './admission.ts';
import { Coalesced } from './coalesce.ts';
import { listPodDirectories, PodFiles, readPodRecord, removePod } from './host/pod-files.ts';
import { type LocalPodSurroundings, ManagedPod } from './managed-pod.ts';
import type { NodeStatusManager } from './node-status.ts';

interface NodePodsOptions extends Omit<LocalPodSurroundings, 'siteFor' | 'onRoom' | 'onGone'> {
  readonly cache: Reflector<Pod>;
  readonly namespaces: Reflector<Namespace>;
  readonly node: NodeStatusManager;
  readonly claims: Claims;
}

/** Decides which of the API's Pods run on the machine, and holds those that do. */
export class PodManager {
  readonly #options: NodePodsOptions;
  readonly #surroundings: LocalPodSurroundings;
  readonly #local = new Map<string, ManagedPod>();
  readonly #review: Coalesced;
  #isTakenUp = false;

  constructor(options: NodePodsOptions) {
    this.#options = options;
    this.#review = new Coalesced(() => this.#placeAll(), options.host.onWarning);
    this.#surroundings = {
      ...options,
      siteFor: (uid) => this.#siteFor(uid),
      onRoom: () => this.review(),
      onGone: (uid) => this.#forget(uid),
    };
  }

  find(uid: string): ManagedPod | undefined {
    return this.#local.get(uid);
  }

  /** Goes on with what is on the machine. Those Pods were admitted once, and aren't judged again. */
  async takeUp(): Promise<void> {
    const { host, cache } = this.#options;
    const inRuntime = host.runtime.listSandboxes().map(({ config }) => config.uid);
    const known = new Map(cache.list().map((pod) => [pod.metadata?.uid, pod as StoredPod]));
    const takeUpOne = async (uid: string): Promise<void> => {
      const pod = (await readPodRecord(new PodFiles(host.paths, host.scope, uid)))?.pod ?? known.get(uid);
      if (!pod) return removePod(host, uid);
      await this.#run({ ...pod, status: known.get(uid)?.status });
    };
    const uids = new Set([...inRuntime, ...(await listPodDirectories(host.paths, host.scope))]);
    await Promise.all([...uids].map((uid) => takeUpOne(uid).catch(host.onWarning)));
    this.#isTakenUp = true;
    this.review();
  }

  changed({ before, after }: Change<Pod>): void {
    const uid = (after ?? before)?.metadata?.uid ?? '';
    const local = this.#local.get(uid);
    if (local) local.update(after as StoredPod | undefined);
    else if (!after) this.#forget(uid);
    // Other Pods' affinity may hang on its labels.
    if (!local || !isDeepStrictEqual(before?.metadata?.labels, after?.metadata?.labels)) this.review();
  }

  /** Looks again at the Pods that wait for room, a label or a neighbour. */
  review(): void {
    if (this.#isTakenUp) void this.#review.request();
  }

  async housekeep(): Promise<void> {
    for (const { worker } of this.#local.values()) await worker.housekeep().catch(this.#options.host.onWarning);
  }

  async close(options: { stopPods: boolean }): Promise<void> {
    await this.#review.close();
    await Promise.all([...this.#local.values()].map((local) => local.close(options)));
  }

  /** One at a time and the oldest first, so that each is judged against all that were placed before it. */
  async #placeAll(): Promise<void> {
    for (const local of this.#local.values()) local.retryResize();
    const waiting = (this.#options.cache.list() as StoredPod[]).filter(
      ({ metadata }) => !this.#local.has(metadata.uid),
    );
    const age = ({ metadata }: StoredPod): number => Date.parse(metadata.creationTimestamp ?? '');
    const failures: unknown[] = [];
    for (const stale of waiting.sort((a, b) => age(a) - age(b))) {
      const pod = this.#latest(stale);
      if (pod) await this.#place(pod).catch((error: unknown) => failures.push(error));
    }
    if (failures.length > 0) throw failures[0];
  }

  /** Returns whether the Pod is placed. If admission refuses that, the Pod says why, and the error brings a retry. */
  async #bind(pod: StoredPod, node: string): Promise<boolean> {
    const { client, events } = this.#options;
    try {
      return await bindPod(client, pod, node);
    } catch (error) {
      if (!hasReason(error, 'Forbidden')) throw error;
      // The Pod is about to be deleted with its Namespace.
      if (error.status.details?.causes?.some(({ reason }) => reason === 'NamespaceTerminating')) return false;
      const { message } = error;
      if (await markUnscheduled(client, pod, { reason: 'SchedulerError', message }))
        events.scheduler.record(pod, { type: 'Warning', reason: 'FailedScheduling', message });
      throw error;
    }
  }

  async #place(pod: StoredPod): Promise<void> {
    const { client, events, namespaces } = this.#options;
    const { metadata, spec } = pod;
    if (metadata.deletionTimestamp) return finishDeletion(client, pod);
    if (isTerminal(pod.status)) return;
    const hold = getHold(namespaces.get(metadata.namespace));
    if (hold !== undefined) {
      const message = `Waiting for \`lxpod ${hold}\` to end, which takes the annotation ${HOLD_ANNOTATION} off the namespace`;
      return events.scheduler.record(pod, { type: 'Normal', reason: 'Held', message });
    }
    const site = this.#siteFor(metadata.uid);
    const elsewhere = { reason: 'Unschedulable', message: `the only node is "${site.name}", not "${spec.nodeName}"` };
    const obstacle = spec.nodeName ? spec.nodeName !== site.name && elsewhere : checkSchedulable(pod, site);
    if (obstacle) {
      if (!(await markUnscheduled(client, pod, obstacle)) || obstacle.reason === 'SchedulingGated') return;
      return events.scheduler.record(pod, { type: 'Warning', reason: 'FailedScheduling', message: obstacle.message });
    }
    if (!spec.nodeName) {
      if (!(await this.#bind(pod, site.name))) return;
      const message = `Successfully assigned ${metadata.namespace}/${metadata.name} to ${site.name}`;
      events.scheduler.record(pod, { type: 'Normal', reason: 'Scheduled', message });
    }
    const rejection = checkAdmission(pod, site);
    if (!rejection) return this.#run(pod);
    if (await markRejected(client, pod, rejection)) events.kubelet.record(pod, { type: 'Warning', ...rejection });
  }

  async #run(pod: StoredPod): Promise<void> {
    const local = await ManagedPod.open(pod, this.#surroundings);
    this.#local.set(pod.metadata.uid, local);
    local.update(this.#latest(pod));
    this.review();
  }

  #forget(uid: string): void {
    const { kubelet, scheduler } = this.#options.events;
    for (const recorder of [kubelet, scheduler]) recorder.forget(uid);
    if (this.#local.delete(uid)) this.review();
  }

  #latest({ metadata: { name, namespace, uid } }: StoredPod): StoredPod | undefined {
    const pod = this.#options.cache.get(name, namespace);
    return pod?.metadata?.uid === uid ? (pod as StoredPod) : undefined;
  }

  #siteFor(uid: string): NodeInfo {
    const { node, namespaces, claims } = this.#options;
    const others = [...this.#local].filter(([each, local]) => each !== uid && local.takesRoom);
    return {
      ...node.site,
      pods: others.map(([, { worker }]) => worker.pod),
      checkVolumes: (pod, site) => claims.obstacleFor(pod, site),
      namespaceLabels: (name) => namespaces.get(name)?.metadata?.labels ?? {},
    };
  }
}
