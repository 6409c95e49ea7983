import type { Plan, Rebase, Write } from '../../../client/controller/plan.ts';
import { isDeleted, type Stored } from '../../../kube/types/object-meta.ts';
import { type Deployment, DEPLOYMENTS, REVISION, revisionOf } from '../../../kube/types/workloads.ts';
import { hasEnded, type StoredPod } from '../pods.ts';
import { createSet, isEmpty, isRevived, markCurrent, newSetName, prune, resize, sortSets } from './replica-sets.ts';
import { boundsOf, grownSize, isRescaled, rescale, type Sets, shrinkOld, type StoredSet } from './sizes.ts';
import { deadlineOf, isComplete, statusOf, type Verdict } from './status.ts';

export interface DeploymentView {
  readonly replicaSets: readonly StoredSet[];
  readonly podsOf: (set: StoredSet) => readonly StoredPod[];
  /** Whether the namespace has a ReplicaSet of this name. */
  readonly isTaken: (name: string) => boolean;
  readonly now: number;
  readonly rebase: Rebase;
}

export function planDeployment(deployment: Stored<Deployment>, view: DeploymentView): Plan<Deployment> {
  const { now, rebase } = view;
  const sets = sortSets(deployment, view.replicaSets);
  const { current } = sets;
  const step = (writes: Write[], news?: Verdict): Plan<Deployment> => {
    const status = statusOf(deployment, { sets, now, rebase, news });
    return { writes, status, wakeAt: deadlineOf(deployment, status, rebase) };
  };
  if (isDeleted(deployment)) return step([]);

  const mark = current && markCurrent(deployment, current, sets);
  if (mark) {
    const message = `Found new replica set "${current.metadata.name}"`;
    const isRollback = isRevived(current, sets) && !deployment.spec.paused;
    return step([mark], isRollback ? { status: 'True', reason: 'FoundNewReplicaSet', message } : undefined);
  }
  if (current && revisionOf(current) !== revisionOf(deployment)) return { writes: [noteRevision(deployment, current)] };

  const bounds = boundsOf(deployment);
  if (deployment.spec.paused)
    return step([...resize(deployment, rescale(sets, bounds)), ...pruneIdle(deployment, sets)]);
  if (isRescaled(sets, bounds)) return step(resize(deployment, rescale(sets, bounds)));

  if (deployment.spec.strategy?.type === 'Recreate') {
    const isOver = (set: StoredSet): boolean => isEmpty(set) && view.podsOf(set).every(hasEnded);
    if (!sets.old.every(isOver)) return step(resize(deployment, new Map(sets.old.map((set) => [set, 0]))));
  }
  const size = grownSize(sets, bounds);
  if (current) {
    const writes = resize(deployment, shrinkOld(sets, bounds).set(current, size));
    const isDone = writes.length === 0 && isComplete(deployment, statusOf(deployment, { sets, now, rebase }));
    return step(isDone ? prune(deployment, sets) : writes);
  }

  const name = newSetName(deployment);
  if (view.isTaken(name)) {
    return { status: { ...deployment.status, collisionCount: (deployment.status?.collisionCount ?? 0) + 1 } };
  }
  const created = { status: 'True', reason: 'NewReplicaSetCreated', message: `Created new replica set "${name}"` };
  return {
    ...step([createSet(deployment, sets, size)], created),
    statusIfRefused(_, cause) {
      const message = `Failed to create new replica set "${name}": ${cause}`;
      return statusOf(deployment, {
        sets,
        now,
        rebase,
        news: { status: 'False', reason: 'ReplicaSetCreateError', message },
      });
    },
  };
}

/** With no current set, the latest old one is what a paused Deployment scales. */
function pruneIdle(deployment: Deployment, sets: Sets): Write[] {
  return prune(deployment, sets).filter(({ object }) => sets.current || object !== sets.old.at(-1));
}

/** Through the status, as any other change of an annotation would be a new generation. */
function noteRevision(deployment: Stored<Deployment>, current: StoredSet): Write {
  const annotations = { ...deployment.metadata.annotations, [REVISION]: String(revisionOf(current)) };
  return {
    verb: 'update',
    type: DEPLOYMENTS,
    subresource: 'status',
    object: { ...deployment, metadata: { ...deployment.metadata, annotations } },
  };
}
