import { LxpodError } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { Manager } from '../../../client/controller/manager.ts';
import { REPLICA_SETS, type ReplicaSet } from '../../../kube/types/apps.ts';
import { findFinishedCondition, type Job, JOBS } from '../../../kube/types/batch.ts';
import { isPodTerminal, type Pod, PODS } from '../../../kube/types/core.ts';
import { controllerOf, findTrueCondition, type Stored } from '../../../kube/types/meta.ts';
import { explainPod, getStuckReason, StuckPodExplainer } from '../../cli/diagnosis/workload.ts';
import { printNotice, printWarning } from '../../cli/messages.ts';
import { qualifiedName } from '../../cli/printers/printers.ts';
import type { LogCopier } from './api-logs.ts';
import { firstFailure, runsPods } from './backend.ts';
/** How the whole run, or one of the Pods or workloads that it created, has finished. */
interface Completion {
  readonly code: number;
  /** Set if the rest of the run is pointless, as after a failed Job. */
  readonly error?: unknown;
}

/** Waiting reasons that end a run, because nothing could fix their cause during it. */
const FATAL_REASONS = ['ErrImagePull', 'ErrImageNeverPull', 'InvalidImageName', 'CreateContainerConfigError'];

/**
 * Watches a run's Pods and workloads, and decides when the run has finished. A root is a Pod or a workload that the
 * run has created itself. The tracker follows each root's ReplicaSets, Jobs and Pods by their controller references.
 */
export class WorkloadTracker {
  readonly finished: Promise<Completion>;
  readonly #manager: Manager;
  readonly #logs: LogCopier;
  readonly #explainer: StuckPodExplainer;
  /** By UID: the last state of each tracked object, and the UID of its root. */
  readonly #tracked = new Map<string, { object: Stored; root: string; isGone?: boolean }>();
  /** The roots that have had a Pod running. A fatal reason doesn't end the run for these, as they may recover. */
  readonly #startedRoots = new Set<string>();
  /** The roots that the run waits for: its Jobs, or its Pods if it has no workload. */
  #awaitedRoots: readonly string[] = [];
  #finish: (completion: Completion) => void = () => {};

  constructor(client: Client, logs: LogCopier) {
    // Warnings are dropped, because the informers reconnect by themselves after a restart of the daemon.
    this.#manager = new Manager(client, () => {});
    this.#logs = logs;
    this.#explainer = new StuckPodExplainer(client);
    this.finished = new Promise((resolve) => (this.#finish = resolve));
  }

  /** False if only the user can end the run, as with a Deployment. */
  get canFinish(): boolean {
    return this.#awaitedRoots.length > 0;
  }

  async start(created: readonly Stored[]): Promise<void> {
    const roots = created.filter(runsPods);
    const areAllPods = roots.every(({ kind }) => kind === 'Pod');
    this.#awaitedRoots = roots.filter(({ kind }) => areAllPods || kind === 'Job').map(({ metadata }) => metadata.uid);
    for (const object of roots) this.#tracked.set(object.metadata.uid, { object, root: object.metadata.uid });

    const [replicaSets, jobs, pods] = await Promise.all([
      this.#manager.informer(REPLICA_SETS),
      this.#manager.informer(JOBS),
      this.#manager.informer(PODS),
    ]);
    const onChange = (object: Stored, isGone = false): void => {
      // A Pod may be seen before its owner, and was then ignored.
      if (this.#observe(object, isGone)) for (const pod of pods.controlledBy(object)) this.#observe(pod, false);
    };
    for (const informer of [replicaSets, jobs, pods]) {
      for (const object of informer.list()) onChange(object);
      informer.subscribe(({ before, after }) => (after ? onChange(after) : onChange(before, true)));
    }
  }

  close(): Promise<void> {
    return this.#manager.close();
  }

  /** The run's Pods that still exist. */
  pods(): Stored<Pod>[] {
    return [...this.#tracked.values()].flatMap(({ object, isGone }) =>
      object.kind === 'Pod' && !isGone ? [object] : [],
    );
  }

  /** Copies the whole logs of the finished Pods, which go when the Pods are deleted. It lists them, as a watch may lag. */
  async drainFinishedPods(): Promise<void> {
    const { items } = await this.#manager.client.resource(PODS).list();
    for (const pod of items) this.#observe(pod as Stored<Pod>, false);
    const finished = this.pods().filter(isPodTerminal);
    const uids = new Set(finished.map(({ metadata }) => metadata.uid));
    await this.#logs.drain((uid) => uids.has(uid));
  }

  /** Records a change, and returns whether the object belongs to the run. */
  #observe(object: Stored, isGone: boolean): boolean {
    const { uid } = object.metadata;
    const { root } = this.#tracked.get(uid) ?? this.#tracked.get(controllerOf(object)?.uid ?? '') ?? {};
    if (root === undefined) return false;
    // A deleted Pod of an awaited root is remembered for its exit code.
    if (!isGone || this.#awaitedRoots.includes(root)) this.#tracked.set(uid, { object, root, isGone });
    else this.#tracked.delete(uid);

    const createFailure = findTrueCondition(object as ReplicaSet, 'ReplicaFailure')?.message;
    if (createFailure) printWarning(createFailure);
    if (object.kind === 'Pod' && !isGone) {
      this.#observePod(object, root).catch((error: unknown) => this.#finish({ code: 1, error }));
    }

    const completions = this.#awaitedRoots.map((each) => this.#completionOf(each));
    // A failed Job ends the run at once, but the other Pods run on beside a failed Pod.
    const failure = completions.find((completion) => completion?.code);
    if (failure?.error || (this.canFinish && completions.every(Boolean))) this.#finish(failure ?? { code: 0 });
    return true;
  }

  async #observePod(pod: Stored<Pod>, root: string): Promise<void> {
    this.#logs.copyNewLogs(pod);
    const reason = getStuckReason(pod);
    if (pod.status?.phase !== 'Pending' && !reason) this.#startedRoots.add(root);
    if (reason && FATAL_REASONS.includes(reason) && !this.#startedRoots.has(root)) {
      const [message = ''] = await explainPod(this.#manager.client, pod);
      throw new LxpodError('failed', message);
    }
    for (const line of await this.#explainer.explainOnce(pod)) printNotice(line);
  }

  /** Returns `undefined` while the root, a Job or a Pod, is still running. */
  #completionOf(root: string): Completion | undefined {
    const { object, isGone } = this.#tracked.get(root) ?? {};
    if (!object) return undefined;
    const failure = (what: string): LxpodError => new LxpodError('failed', `${qualifiedName(object)} ${what}`);
    const jobEnd = object.kind === 'Job' ? findFinishedCondition(object as Job) : undefined;
    const { phase } = (object as Pod).status ?? {};
    if (jobEnd?.type === 'Complete' || phase === 'Succeeded') return { code: 0 };
    if (!jobEnd && phase !== 'Failed') return isGone ? { code: 1, error: failure('was deleted') } : undefined;
    const exits = [...this.#tracked.values()].flatMap((each) => (each.root === root ? exitsOf(each.object) : []));
    return { code: firstFailure(exits) ?? 1, error: jobEnd && failure(`has failed: ${jobEnd.message}`) };
  }
}

/** One exit for each container but the sidecars. */
function exitsOf({ spec, status }: Pod): { code: number; finishedAt: number }[] {
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  return (
    [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])]
      .filter(({ name }) => !sidecars.some((sidecar) => sidecar.name === name))
      // A restarting container is killed when its Job fails, so the exit before that one has the cause.
      .flatMap(({ state, lastState }) => lastState?.terminated ?? state?.terminated ?? [])
      .map(({ exitCode, finishedAt = '' }) => ({ code: exitCode, finishedAt: Date.parse(finishedAt) }))
  );
}
