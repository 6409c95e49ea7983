// Why a workload doesn't have the Pods that it asks for.
import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '../../../client/client.ts';
import { listEventsOf } from '../../../client/events.ts';
import type { KubeObject, Pod } from '../../../kube/types/kinds.ts';
import { controllerOf, isDeleted } from '../../../kube/types/object-meta.ts';
import { getPvcName, PVCS } from '../../../kube/types/storage.ts';
import { PODS } from '../../../kube/types/types.ts';
import { type Deployment, findTrueCondition } from '../../../kube/types/workloads.ts';
import { podsOf } from '../resource/owned.ts';
import { diagnose, outage } from './pod.ts';

/** Replicas mostly share their trouble, so a few say enough. */
const MAX_EXPLAINED = 3;
const CLAIM_POLL_MS = 500;
const ON_THE_WAY = ['ContainerCreating', 'PodInitializing'];

/** Names a trouble that time alone is unlikely to mend, such as `ErrImagePull`. */
export function troubleOf(pod: Pod): string | undefined {
  const { conditions = [], initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  if (isDeleted(pod)) return undefined;
  const unplaced = conditions.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  const { reason } =
    [...initContainerStatuses, ...containerStatuses]
      .map(({ state }) => state?.waiting)
      .find((waiting) => waiting && (waiting.message || !ON_THE_WAY.includes(waiting.reason ?? ''))) ??
    unplaced ??
    {};
  return reason === 'ImagePullBackOff' ? 'ErrImagePull' : reason;
}

/** Nothing for a Pod that runs and is ready. */
export async function explainPod(client: Client, pod: Pod): Promise<string[]> {
  const diagnosis = diagnose({ pod, events: await listEventsOf(client, pod), outage: await outage(client) });
  return (diagnosis?.lines ?? []).map((line, at) => (at === 0 ? `Pod ${pod.metadata?.name}: ${line}` : `  ${line}`));
}

/** Explains each trouble once for all the Pods of one controller. */
export class Troubles {
  readonly #client: Client;
  readonly #told = new Set<string>();

  constructor(client: Client) {
    this.#client = client;
  }

  async news(pod: Pod): Promise<string[]> {
    const trouble = troubleOf(pod);
    const key = `${(controllerOf(pod) ?? pod.metadata)?.uid} ${trouble}`;
    if (!trouble || this.#told.has(key)) return [];
    if (awaitsClaim(pod)) return this.#claimNews(pod);
    this.#told.add(key);
    return explainPod(this.#client, pod);
  }

  /** Every new claim is unbound for a moment. So this returns only when one of them fails, or the Pod has got past them. */
  async #claimNews(pod: Pod): Promise<string[]> {
    const { name = '', namespace, uid } = pod.metadata ?? {};
    const key = `${(controllerOf(pod) ?? pod.metadata)?.uid} claims`;
    for (;;) {
      // The daemon may be restarting.
      const obstacles = await claimObstacles(this.#client, pod).catch(() => []);
      if (this.#told.has(key)) return [];
      if (obstacles.length > 0) {
        this.#told.add(key);
        return obstacles.map((obstacle) => `Pod ${name}: ${obstacle}`);
      }
      await sleep(CLAIM_POLL_MS, undefined, { ref: false });
      const now = await this.#client
        .resource(PODS, namespace)
        .get(name)
        .catch(() => undefined);
      if (!now || now.metadata?.uid !== uid || !awaitsClaim(now)) return [];
    }
  }
}

function awaitsClaim({ status }: Pod): boolean {
  const message = status?.conditions?.find(({ type }) => type === 'PodScheduled')?.message ?? '';
  return /unbound immediate PersistentVolumeClaims|persistentvolumeclaim ".*" not found/.test(message);
}

async function claimObstacles(client: Client, pod: Pod): Promise<string[]> {
  const { items: claims } = await client.resource(PVCS, pod.metadata?.namespace).list();
  const obstacles = (pod.spec?.volumes ?? []).map(async (volume) => {
    const name = getPvcName(pod, volume);
    const claim = claims.find(({ metadata }) => metadata?.name === name);
    if (!name || claim?.status?.phase === 'Bound') return [];
    if (!claim && !volume.ephemeral) return [`Its claim "${name}" does not exist.`];
    // An ephemeral volume's claim that is refused is told of on the Pod.
    const warnings = (await listEventsOf(client, claim ?? pod)).filter(
      ({ type, reason }) => type === 'Warning' && reason !== 'FailedScheduling',
    );
    return warnings.slice(-1).map(({ message }) => `Its claim "${name}" has no volume: ${message}`);
  });
  return (await Promise.all(obstacles)).flat();
}

export async function explainWorkload(client: Client, workload: KubeObject): Promise<string[]> {
  const { spec, status } = workload as Deployment;
  if (findTrueCondition(workload as Deployment, 'Complete')) return [];
  // A failed Pod is kept after its replacement has come.
  const past = status?.readyReplicas === (spec.replicas ?? NaN) ? ['Succeeded', 'Failed'] : ['Succeeded'];
  const unready = (await podsOf(client, workload)).filter(
    (pod) => !findTrueCondition(pod, 'Ready') && !past.includes(pod.status?.phase ?? '') && !isDeleted(pod),
  );
  const examples = new Map(
    unready.map((pod) => [`${controllerOf(pod)?.uid} ${troubleOf(pod) ?? pod.status?.phase}`, pod]),
  );
  const explained = [...examples.values()].slice(0, MAX_EXPLAINED).map((pod) => explainPod(client, pod));
  const refusal = await refusalOf(client, workload);
  const isStuck = workload.kind === 'StatefulSet' && unready.some(troubleOf);
  return [
    ...(spec.paused ? ['It is paused. `lxpod rollout resume` lets it go on.'] : []),
    ...(refusal ? [`The API refuses what it needs: ${refusal}`] : []),
    ...(await Promise.all(explained)).flat(),
    ...(isStuck ? ['A StatefulSet waits for such a Pod even after its template is mended. Delete the Pod then.'] : []),
  ];
}

/** Only some kinds have a condition for a refusal. For the others, it stands until a later Event. */
async function refusalOf(client: Client, workload: KubeObject): Promise<string | undefined> {
  const failure = findTrueCondition(workload as Deployment, 'ReplicaFailure');
  if (failure) return failure.message;
  const last = (await listEventsOf(client, workload)).at(-1);
  return /^(FailedCreate|ReplicaSetCreateError)$/.test(last?.reason ?? '') ? last?.message : undefined;
}
