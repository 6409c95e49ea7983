import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { type Plan, type PlanClock, updateWrite, type Write } from '../../client/controller/plan.ts';
import { type Deployment, DEPLOYMENTS, getRevision, REPLICA_SETS, REVISION_ANNOTATION } from '../../kube/types/apps.ts';
import { isPodTerminal, PODS } from '../../kube/types/core.ts';
import { isDeleted, keyOf, type Stored } from '../../kube/types/meta.ts';
import { claimObjects, findOwner, planClaims } from '../workload/adoption.ts';
import type { StoredPod } from '../workload/pods.ts';
import {
  boundsOf,
  classifyReplicaSets,
  createReplicaSet,
  isEmpty,
  isRolledBackTo,
  isScalingEvent,
  newReplicaSetName,
  newReplicaSetSize,
  prune,
  type ReplicaSets,
  rescale,
  resize,
  scaleDownOld,
  type StoredReplicaSet,
  syncCurrent,
} from './replica-sets.ts';
import { calculateStatus, type ConditionState, deadlineOf, isComplete } from './status.ts';

/** Rolls each Deployment's template out by creating and scaling ReplicaSets. */
export async function startDeploymentController(manager: Manager): Promise<void> {
  const [deployments, replicaSets, pods] = await manager.informers(DEPLOYMENTS, REPLICA_SETS, PODS);
  const controller = await startPlanController(manager, {
    name: 'deployment-controller',
    type: DEPLOYMENTS,
    plan: (deployment, clock) =>
      planClaims(claimObjects(deployment, replicaSets)) ??
      planDeployment(deployment, {
        replicaSets: replicaSets.controlledBy(deployment),
        podsOf: (set) => pods.controlledBy(set),
        isTaken: (name) => replicaSets.get(name, deployment.metadata.namespace) !== undefined,
        ...clock,
      }),
  });
  // A rolling update goes by its ReplicaSets' statuses. Only a Recreate rollout waits for the Pods themselves.
  controller.owns(replicaSets).watches(pods, (pod) => {
    const set = findOwner(replicaSets, pod);
    const deployment = set && findOwner(deployments, set);
    return deployment?.spec.strategy?.type === 'Recreate' ? [keyOf(deployment)] : [];
  });
}

interface DeploymentView extends PlanClock {
  readonly replicaSets: readonly StoredReplicaSet[];
  readonly podsOf: (set: StoredReplicaSet) => readonly StoredPod[];
  /** Whether the namespace has a ReplicaSet of this name. */
  readonly isTaken: (name: string) => boolean;
}

/**
 * Returns the first step that applies: update the current ReplicaSet's metadata, follow a change of `replicas`, advance
 * the rollout, or create a ReplicaSet for a new template.
 */
export function planDeployment(deployment: Stored<Deployment>, view: DeploymentView): Plan<Deployment> {
  const sets = classifyReplicaSets(deployment, view.replicaSets);
  const { current } = sets;
  const step = (writes: Write[], progress?: ConditionState): Plan<Deployment> => {
    const status = calculateStatus(deployment, sets, view, progress);
    return { writes, status, requeueAt: deadlineOf(deployment, status, view.rebase) };
  };
  if (isDeleted(deployment)) return step([]);

  const sync = current && syncCurrent(deployment, current, sets);
  if (sync) {
    const message = `Found new replica set "${current.metadata.name}"`;
    const isRollback = isRolledBackTo(current, sets) && !deployment.spec.paused;
    return step([sync], isRollback ? { status: 'True', reason: 'FoundNewReplicaSet', message } : undefined);
  }
  if (current && getRevision(current) !== getRevision(deployment))
    return { writes: [setRevision(deployment, current)] };

  const bounds = boundsOf(deployment);
  if (deployment.spec.paused)
    return step([...resize(deployment, rescale(sets, bounds)), ...pruneWhilePaused(deployment, sets)]);
  if (isScalingEvent(sets, bounds)) return step(resize(deployment, rescale(sets, bounds)));

  if (deployment.spec.strategy?.type === 'Recreate') {
    const hasStopped = (set: StoredReplicaSet): boolean => isEmpty(set) && view.podsOf(set).every(isPodTerminal);
    if (!sets.old.every(hasStopped)) return step(resize(deployment, new Map(sets.old.map((set) => [set, 0]))));
  }
  const size = newReplicaSetSize(sets, bounds);
  if (current) {
    const writes = resize(deployment, scaleDownOld(sets, bounds).set(current, size));
    const isDone = writes.length === 0 && isComplete(deployment, calculateStatus(deployment, sets, view));
    return step(isDone ? prune(deployment, sets) : writes);
  }

  const name = newReplicaSetName(deployment);
  if (view.isTaken(name)) {
    return { status: { ...deployment.status, collisionCount: (deployment.status?.collisionCount ?? 0) + 1 } };
  }
  const created = { status: 'True', reason: 'NewReplicaSetCreated', message: `Created new replica set "${name}"` };
  return {
    ...step([createReplicaSet(deployment, sets, size)], created),
    statusIfRejected(_, cause) {
      const message = `Failed to create new replica set "${name}": ${cause}`;
      return calculateStatus(deployment, sets, view, { status: 'False', reason: 'ReplicaSetCreateError', message });
    },
  };
}

/** Spares the newest old set if there is no current one, because a paused Deployment then scales that set. */
function pruneWhilePaused(deployment: Deployment, sets: ReplicaSets): Write[] {
  return prune(deployment, sets).filter(({ object }) => sets.current || object !== sets.old.at(-1));
}

/** Writes through the status subresource, because any other change of an annotation would raise the generation. */
function setRevision(deployment: Stored<Deployment>, current: StoredReplicaSet): Write {
  const annotations = { ...deployment.metadata.annotations, [REVISION_ANNOTATION]: String(getRevision(current)) };
  return { ...updateWrite(DEPLOYMENTS, deployment, { annotations }), subresource: 'status' };
}
