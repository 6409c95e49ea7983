// A DaemonSet: one Pod on each Node that its template fits.
import type { Plan, Rebase, Write } from '../../client/controller/plan.ts';
import type { Pod, PodSpec } from '../../kube/manifest/kinds.ts';
import { matchesNode, tolerates } from '../../kube/manifest/node-fit.ts';
import { isDeleted, oldestFirst, type Stored } from '../../kube/types/object-meta.ts';
import type { Node } from '../../kube/types/types.ts';
import { type DaemonSet, REVISION_HASH, TEMPLATE_GENERATION } from '../../kube/types/workloads.ts';
import { latestRevision, pruneRevisions, type Revision } from './history.ts';
import {
  amountOf,
  availableAt,
  createPod,
  deletePod,
  hasEnded,
  isActive,
  isReady,
  podFrom,
  replaceableAt,
  soonest,
  type StoredPod,
} from './pods.ts';

export interface DaemonSetView {
  readonly nodes: readonly Stored<Node>[];
  readonly pods: readonly StoredPod[];
  readonly revisions: readonly Revision[];
  readonly now: number;
  readonly rebase: Rebase;
}

/** A Node with the set's Pods on it, the oldest first. */
interface Post {
  readonly name: string;
  readonly pods: readonly StoredPod[];
  readonly wantsPod: boolean;
  /** A `NoSchedule` taint keeps new Pods off, and lets a running one stay. */
  readonly keepsPod: boolean;
}

interface Scene {
  readonly set: Stored<DaemonSet>;
  readonly hash: string;
  readonly now: number;
  readonly rebase: Rebase;
}

/** A Node's troubles are no reason to do without its daemons. */
const TOLERATED = {
  NoExecute: ['not-ready', 'unreachable'],
  NoSchedule: ['disk-pressure', 'memory-pressure', 'pid-pressure', 'unschedulable'],
};

const hashOf = ({ metadata }: Stored): string => metadata.labels?.[REVISION_HASH] ?? '';
const isAvailable = ({ set, now, rebase }: Scene, pod: StoredPod): boolean =>
  isActive(pod) && availableAt(pod, rebase, set.spec.minReadySeconds) <= now;

export function planDaemonSet(set: Stored<DaemonSet>, view: DaemonSetView): Plan<DaemonSet> {
  const { nodes, pods, revisions, now, rebase } = view;
  const history = latestRevision(set, revisions);
  if ('write' in history) return { writes: isDeleted(set) ? [] : [history.write] };
  const scene = { set, hash: hashOf(history.latest), now, rebase };
  const posts = nodes.map((node) => postOf(set, node, pods));
  const status = statusOf(scene, posts);
  if (isDeleted(set)) return { status };

  const homeless = pods.filter((pod) => !isDeleted(pod) && !posts.some((post) => post.pods.includes(pod)));
  const repairs = [...homeless.map(deletePod), ...posts.flatMap((post) => repair(scene, post))];
  const isUsed = (each: Revision): boolean =>
    each === history.latest || pods.some((pod) => hashOf(pod) === hashOf(each));
  const times = pods.map((pod) =>
    hasEnded(pod) ? replaceableAt(pod, rebase) : availableAt(pod, rebase, set.spec.minReadySeconds),
  );
  return {
    writes: [...(repairs.length > 0 ? repairs : update(scene, posts)), ...pruneRevisions(set, revisions, isUsed)],
    status,
    wakeAt: soonest(times, now),
  };
}

function postOf(set: DaemonSet, node: Stored<Node>, pods: readonly StoredPod[]): Post {
  const { name, labels = {} } = node.metadata;
  const spec = tolerant(set);
  const fits = (spec.nodeName ?? name) === name && matchesNode({ spec }, { name, labels });
  const bears = (effect: string): boolean =>
    (node.spec?.taints ?? []).every((taint) => taint.effect !== effect || tolerates({ spec }, taint));
  return {
    name,
    pods: pods.filter((pod) => nodeOf(pod) === name).sort(oldestFirst),
    wantsPod: fits && bears('NoExecute') && bears('NoSchedule'),
    keepsPod: fits && bears('NoExecute'),
  };
}

function nodeOf({ spec }: Pod): string | undefined {
  const terms = spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
  return spec?.nodeName ?? terms?.[0]?.matchFields?.[0]?.values?.[0];
}

/** Leaves a Node one Pod. While an update surges, the old one stays until the new one is available. */
function repair(scene: Scene, { name, pods, wantsPod, keepsPod }: Post): Write[] {
  const { set, hash, now, rebase } = scene;
  if (!keepsPod) return pods.filter((pod) => !isDeleted(pod)).map(deletePod);
  if (pods.length === 0) return wantsPod ? [createPod(podFor(scene, name))] : [];
  const active = pods.filter(isActive);
  const fresh = active.find((pod) => hashOf(pod) === hash);
  const outdated = active.filter((pod) => hashOf(pod) !== hash);
  const old = outdated.find((pod) => isAvailable(scene, pod)) ?? outdated[0];
  const needsOld = old && (!fresh || (isAvailable(scene, old) && !isAvailable(scene, fresh)));
  const kept = surgeOf(set, 1) > 0 ? [fresh, needsOld && old] : [active[0]];
  const mustGo = (pod: StoredPod): boolean => (hasEnded(pod) ? now >= replaceableAt(pod, rebase) : !kept.includes(pod));
  return pods.filter((pod) => !isDeleted(pod) && mustGo(pod)).map(deletePod);
}

function update(scene: Scene, all: readonly Post[]): Write[] {
  const { set, hash } = scene;
  const { type, rollingUpdate } = set.spec.updateStrategy ?? {};
  if (type === 'OnDelete') return [];
  const posts = all.filter(({ wantsPod }) => wantsPod);
  const surge = surgeOf(set, posts.length);
  const isUnderWay = ({ pods }: Post): boolean =>
    surge > 0 ? pods.filter(isActive).length > 1 : !pods.some((pod) => isAvailable(scene, pod));
  const most = surge || Math.max(1, amountOf(rollingUpdate?.maxUnavailable, posts.length, Math.ceil));
  let spare = most - posts.filter(isUnderWay).length;
  return posts.flatMap(({ name, pods }) => {
    const old = pods.find(isActive);
    if (!old || pods.some((pod) => hashOf(pod) === hash && !isDeleted(pod))) return [];
    if (isAvailable(scene, old) && spare-- <= 0) return [];
    return [surge > 0 ? createPod(podFor(scene, name)) : deletePod(old)];
  });
}

function surgeOf({ spec: { updateStrategy } }: DaemonSet, nodes: number): number {
  return updateStrategy?.type === 'OnDelete' ? 0 : amountOf(updateStrategy?.rollingUpdate?.maxSurge, nodes, Math.ceil);
}

function tolerant({ spec: { template } }: DaemonSet): PodSpec {
  const { spec = { containers: [] } } = template;
  const tolerated = {
    ...TOLERATED,
    NoSchedule: [...TOLERATED.NoSchedule, ...(spec.hostNetwork ? ['network-unavailable'] : [])],
  };
  const added = Object.entries(tolerated).flatMap(([effect, names]) =>
    names.map((name) => ({ key: `node.kubernetes.io/${name}`, operator: 'Exists', effect })),
  );
  const own = (spec.tolerations ?? []).filter(
    ({ key, operator, effect }) =>
      !added.some((each) => each.key === key && each.effect === effect && operator === 'Exists'),
  );
  return { ...spec, tolerations: [...own, ...added] };
}

function podFor({ set, hash }: Scene, node: string): Pod {
  const spec = tolerant(set);
  const nodeSelectorTerms = [{ matchFields: [{ key: 'metadata.name', operator: 'In', values: [node] }] }];
  const nodeAffinity = {
    ...spec.affinity?.nodeAffinity,
    requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms },
  };
  const labels = {
    [REVISION_HASH]: hash,
    'pod-template-generation': set.metadata.annotations?.[TEMPLATE_GENERATION] ?? '1',
  };
  return podFrom(
    set,
    { ...set.spec.template, spec: { ...spec, affinity: { ...spec.affinity, nodeAffinity } } },
    { labels },
  );
}

/** A Node counts by its oldest Pod, so an update is over only when the old one has gone. */
function statusOf(scene: Scene, posts: readonly Post[]): NonNullable<DaemonSet['status']> {
  const wanting = posts.filter(({ wantsPod }) => wantsPod);
  const pods = wanting.flatMap((post) => post.pods.filter((pod) => !hasEnded(pod)).slice(0, 1));
  const available = pods.filter((pod) => isAvailable(scene, pod)).length;
  return {
    observedGeneration: scene.set.metadata.generation,
    desiredNumberScheduled: wanting.length,
    currentNumberScheduled: pods.length,
    numberMisscheduled: posts.filter((post) => !post.wantsPod && post.pods.length > 0).length,
    numberReady: pods.filter(isReady).length,
    updatedNumberScheduled: pods.filter((pod) => hashOf(pod) === scene.hash).length || undefined,
    numberAvailable: available || undefined,
    numberUnavailable: wanting.length - available || undefined,
  };
}
