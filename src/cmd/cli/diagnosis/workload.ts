// Explains why a workload doesn't have the ready Pods that it asks for. `describe`, `rollout status` and `run` use it.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../../client/client.ts';
import { listEventsOf } from '../../../client/events.ts';
import type { Deployment } from '../../../kube/types/apps.ts';
import { type Pod, PODS } from '../../../kube/types/core.ts';
import { controllerOf, findTrueCondition, isDeleted, type KubeObject } from '../../../kube/types/meta.ts';
import { listWorkloadPods } from '../resource/owned.ts';
import { awaitsPvc, diagnosePod, findPvcProblems, gatherEvidence, statusesOf } from './pod.ts';

/** Replicas usually fail for the same reason, so only this many Pods are explained. */
const MAX_EXPLAINED = 3;
const PVC_POLL_MS = 500;
const STARTING_REASONS = ['ContainerCreating', 'PodInitializing'];

/** The Pod's waiting or scheduling reason, if waiting is unlikely to resolve it. An example is `ErrImagePull`. */
export function getStuckReason(pod: Pod): string | undefined {
  if (isDeleted(pod)) return undefined;
  const unscheduled = pod.status?.conditions?.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  const waiting = statusesOf(pod).flatMap(({ state }) => state?.waiting ?? []);
  const stuck = waiting.find(({ reason = '', message }) => message || !STARTING_REASONS.includes(reason));
  const reason = (stuck ?? unscheduled)?.reason;
  return reason === 'ImagePullBackOff' ? 'ErrImagePull' : reason;
}

/** The lines of the Pod's diagnosis. A Pod that is running and ready has none. */
export async function explainPod(client: Client, pod: Pod): Promise<string[]> {
  const diagnosis = diagnosePod(await gatherEvidence(client, pod));
  return (diagnosis?.lines ?? []).map((line, at) => (at === 0 ? `Pod ${pod.metadata?.name}: ${line}` : `  ${line}`));
}

/** Explains stuck Pods as they are seen, but each reason only once for all the Pods of one controller. */
export class StuckPodExplainer {
  readonly #client: Client;
  readonly #explained = new Set<string>();

  constructor(client: Client) {
    this.#client = client;
  }

  async explainOnce(pod: Pod): Promise<string[]> {
    const reason = getStuckReason(pod);
    const key = `${(controllerOf(pod) ?? pod.metadata)?.uid} ${reason}`;
    if (!reason || this.#explained.has(key)) return [];
    if (awaitsPvc(pod)) return this.#explainPendingPvcs(pod);
    this.#explained.add(key);
    return explainPod(this.#client, pod);
  }

  /** Every new PVC is unbound for a moment, so this polls until one has a problem or the Pod stops waiting. */
  async #explainPendingPvcs(pod: Pod): Promise<string[]> {
    const { name = '', namespace, uid } = pod.metadata ?? {};
    const key = `${(controllerOf(pod) ?? pod.metadata)?.uid} claims`;
    for (;;) {
      // The daemon may be restarting.
      const problems = await findPvcProblems(this.#client, pod).catch(() => []);
      if (this.#explained.has(key)) return [];
      if (problems.length > 0) {
        this.#explained.add(key);
        return problems.map((problem) => `Pod ${name}: ${problem}`);
      }
      await sleep(PVC_POLL_MS, undefined, { ref: false });
      const now = await this.#client
        .resource(PODS, namespace)
        .get(name)
        .catch(() => undefined);
      if (!now || now.metadata?.uid !== uid || !awaitsPvc(now)) return [];
    }
  }
}

export async function explainWorkload(client: Client, workload: KubeObject): Promise<string[]> {
  const { spec, status } = workload as Deployment;
  if (findTrueCondition(workload as Deployment, 'Complete')) return [];
  // A failed Pod stays after it has been replaced, so it is ignored once all replicas are ready.
  const ignoredPhases = status?.readyReplicas === (spec.replicas ?? NaN) ? ['Succeeded', 'Failed'] : ['Succeeded'];
  const unready = (await listWorkloadPods(client, workload)).filter(
    (pod) => !findTrueCondition(pod, 'Ready') && !ignoredPhases.includes(pod.status?.phase ?? '') && !isDeleted(pod),
  );
  const examples = new Map(
    unready.map((pod) => [`${controllerOf(pod)?.uid} ${getStuckReason(pod) ?? pod.status?.phase}`, pod]),
  );
  const explained = [...examples.values()].slice(0, MAX_EXPLAINED).map((pod) => explainPod(client, pod));
  const createFailure = await getCreateFailure(client, workload);
  const isStuck = workload.kind === 'StatefulSet' && unready.some(getStuckReason);
  return [
    ...(spec.paused ? ['It is paused. `lxpod rollout resume` lets it go on.'] : []),
    ...(createFailure ? [`The API refuses what it needs: ${createFailure}`] : []),
    ...(await Promise.all(explained)).flat(),
    ...(isStuck ? ['A StatefulSet waits for such a Pod even after its template is mended. Delete the Pod then.'] : []),
  ];
}

/** Why the controller failed to create a Pod or a ReplicaSet. Kinds with no condition for that have only an Event. */
async function getCreateFailure(client: Client, workload: KubeObject): Promise<string | undefined> {
  const failure = findTrueCondition(workload as Deployment, 'ReplicaFailure');
  if (failure) return failure.message;
  const last = (await listEventsOf(client, workload)).at(-1);
  return /^(FailedCreate|ReplicaSetCreateError)$/.test(last?.reason ?? '') ? last?.message : undefined;
}
