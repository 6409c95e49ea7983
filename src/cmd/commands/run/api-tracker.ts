import { LxpodError } from '../../../base/errors.ts';
import type { Manager } from '../../../client/controller/manager.ts';
import { REPLICA_SETS, type ReplicaSet } from '../../../kube/types/apps.ts';
import { findFinishedCondition, type Job, JOBS } from '../../../kube/types/batch.ts';
import { type Pod, PODS } from '../../../kube/types/core.ts';
import { findTrueCondition } from '../../../kube/types/meta.ts';
import { controllerOf, type Stored } from '../../../kube/types/object-meta.ts';
import { explainPod, getStuckReason, StuckPodExplainer } from '../../cli/diagnosis/workload.ts';
import { printNotice, printWarning } from '../../cli/messages.ts';
import { qualifiedName } from '../../cli/printers/printers.ts';
import { runsPods } from './api-cleanup.ts';
import type { Logs } from './api-logs.ts';

export interface Ending {
  readonly code: number;
  readonly error?: unknown;
}

/** Nobody is there to mend these. */
const HOPELESS = ['ErrImagePull', 'ErrImageNeverPull', 'InvalidImageName', 'CreateContainerConfigError'];

/** Follows a run's workloads and their Pods, passes their output on, and says when the run is over. */
export class Follower {
  readonly ended: Promise<Ending>;
  /** The Jobs, or the Pods if there is no workload. Without any, only the user ends the run. */
  readonly awaited: readonly Stored[];
  readonly #control: Manager;
  readonly #logs: Logs;
  readonly #troubles: StuckPodExplainer;
  readonly #roots: readonly Stored[];
  /** By UID: the last state of each object, and the UID of the created one that it stems from. */
  readonly #family = new Map<string, { object: Stored; root: string; isGone?: boolean }>();
  /** The roots that have had a container running, and so can be left to get over their troubles. */
  readonly #proven = new Set<string>();
  #end: (ending: Ending) => void = () => {};

  constructor(control: Manager, { created, logs }: { created: readonly Stored[]; logs: Logs }) {
    this.#control = control;
    this.#logs = logs;
    this.#troubles = new StuckPodExplainer(control.client);
    this.#roots = created.filter(runsPods);
    const areAllPods = this.#roots.every(({ kind }) => kind === 'Pod');
    this.awaited = this.#roots.filter(({ kind }) => areAllPods || kind === 'Job');
    for (const object of this.#roots) this.#family.set(object.metadata.uid, { object, root: object.metadata.uid });
    this.ended = new Promise((resolve) => (this.#end = resolve));
  }

  async start(): Promise<void> {
    const control = this.#control;
    const [sets, jobs, pods] = await Promise.all([
      control.informer(REPLICA_SETS),
      control.informer(JOBS),
      control.informer(PODS),
    ]);
    // A Pod may show before its owner does.
    const notice = (object: Stored, isGone = false): void => {
      if (this.#notice(object, isGone)) for (const pod of pods.controlledBy(object)) this.#notice(pod, false);
    };
    for (const watched of [sets, jobs, pods]) {
      for (const object of watched.list()) notice(object);
      watched.subscribe(({ before, after }) => (after ? notice(after) : notice(before, true)));
    }
  }

  /** Passes on all the output of the Pods that have ended. The watch may lag behind them, and a deleted Pod has no log. */
  async readEnded(): Promise<void> {
    for (const pod of (await this.#control.client.resource(PODS).list()).items) this.#notice(pod as Stored<Pod>, false);
    await this.#logs.drain(
      this.pods().filter(({ status }) => status?.phase === 'Succeeded' || status?.phase === 'Failed'),
    );
  }

  /** Those that still exist. */
  pods(): Stored<Pod>[] {
    return [...this.#family.values()].flatMap(({ object, isGone }) =>
      object.kind === 'Pod' && !isGone ? [object] : [],
    );
  }

  /** Returns whether the object is one of the run's. */
  #notice(object: Stored, isGone: boolean): boolean {
    const { uid } = object.metadata;
    const { root } = this.#family.get(uid) ?? this.#family.get(controllerOf(object)?.uid ?? '') ?? {};
    if (root === undefined) return false;
    const matters = !isGone || this.awaited.some(({ metadata }) => metadata.uid === root);
    if (matters) this.#family.set(uid, { object, root, isGone });
    else this.#family.delete(uid);
    const refusal = findTrueCondition(object as ReplicaSet, 'ReplicaFailure')?.message;
    if (refusal) printWarning(refusal);
    if (object.kind === 'Pod' && !isGone)
      this.#noticePod(object, root).catch((error: unknown) => this.#end({ code: 1, error }));
    const endings = this.awaited.map(({ metadata }) => this.#endingOf(metadata.uid));
    // A failed Job makes the rest pointless, while Pods run on beside a failed one.
    const failure = endings.find((ending) => ending?.code);
    if (failure?.error || (endings.length > 0 && endings.every(Boolean))) this.#end(failure ?? { code: 0 });
    return true;
  }

  async #noticePod(pod: Stored<Pod>, root: string): Promise<void> {
    this.#logs.notice(pod);
    if (pod.status?.phase !== 'Pending' && !getStuckReason(pod)) this.#proven.add(root);
    if (HOPELESS.includes(getStuckReason(pod) ?? '') && !this.#proven.has(root)) {
      const [message = ''] = await explainPod(this.#control.client, pod);
      throw new LxpodError('failed', message);
    }
    for (const line of await this.#troubles.explainOnce(pod)) printNotice(line);
  }

  #endingOf(root: string): Ending | undefined {
    const members = [...this.#family.values()].filter((each) => each.root === root);
    const { object, isGone } = this.#family.get(root) ?? {};
    if (!object) return undefined;
    const failed = (why: string): LxpodError => new LxpodError('failed', `${qualifiedName(object)} ${why}`);
    const end = object.kind === 'Job' ? findFinishedCondition(object as Job) : undefined;
    const { phase } = (object as Pod).status ?? {};
    if (end?.type === 'Complete' || phase === 'Succeeded') return { code: 0 };
    if (!end && phase !== 'Failed') return isGone ? { code: 1, error: failed('was deleted') } : undefined;
    return {
      code: firstFailure(members.map((each) => each.object)) ?? 1,
      error: end && failed(`has failed: ${end.message}`),
    };
  }
}

function firstFailure(pods: readonly Pod[]): number | undefined {
  const containers = pods.flatMap(({ status }) => [
    ...(status?.containerStatuses ?? []),
    ...(status?.initContainerStatuses ?? []),
  ]);
  // A container that restarts is stopped for its Job's failure, so its run before that tells the cause.
  const endings = containers.flatMap(({ state, lastState }) => lastState?.terminated ?? state?.terminated ?? []);
  const failures = endings.filter(({ exitCode }) => exitCode !== 0);
  return failures.sort((a, b) => Date.parse(a.finishedAt ?? '') - Date.parse(b.finishedAt ?? ''))[0]?.exitCode;
}
