// Gives each planner the objects that it decides on, and says which changes concern it.
import type { Informer } from '../client/cache/informer.ts';
import { Controller } from '../client/controller/controller.ts';
import type { Manager } from '../client/controller/manager.ts';
import type { Plan, Rebase, Write } from '../client/controller/plan.ts';
import { CONTROLLER_REVISIONS, DAEMON_SETS, DEPLOYMENTS, REPLICA_SETS, STATEFUL_SETS } from '../kube/types/apps.ts';
import { CRON_JOBS, findFinishedCondition, JOBS } from '../kube/types/batch.ts';
import { NODES, PODS, PVCS, REPLICATION_CONTROLLERS } from '../kube/types/core.ts';
import type { KubeObject } from '../kube/types/meta.ts';
import { controllerOf, keyOf, type Stored } from '../kube/types/object-meta.ts';
import { planCronJob } from './cronjob/plan.ts';
import { planDaemonSet } from './daemonset/plan.ts';
import { planDeployment } from './deployment/plan.ts';
import { isManagedHere, planJob } from './job/plan.ts';
import { isCounting, releaseOrphanPod } from './job/tracking.ts';
import { planReplicaSet } from './replicaset/plan.ts';
import { planStatefulSet } from './statefulset/plan.ts';
import { ordinalOf } from './statefulset/pod-control.ts';
import { claimObjects } from './workload/adoption.ts';

/** Starts the controllers of all workloads. They end with `control`. */
export async function startWorkloads(manager: Manager): Promise<void> {
  const starts = [startReplicaSets, startDeployments, startStatefulSets, startDaemonSets, startJobs, startCronJobs];
  await Promise.all(starts.map((start) => start(manager)));
}

/** Who owns what is settled before anything else. */
function claiming(...writes: Write[][]): Plan<never> | undefined {
  return writes.flat().length > 0 ? { writes: writes.flat(), requiresLiveCheck: true } : undefined;
}

/** The object among `owners` that has the name of this one's controller. */
function ownerIn<T extends KubeObject>(owners: Informer<T>, object: Stored): Stored<T> | undefined {
  return owners.get(controllerOf(object)?.name ?? '', object.metadata.namespace);
}

async function startReplicaSets(manager: Manager): Promise<void> {
  const pods = await manager.informer(PODS);
  const plan = (
    set: Parameters<typeof planReplicaSet>[0],
    now: number,
    rebase: Rebase,
  ): ReturnType<typeof planReplicaSet> =>
    claiming(claimObjects(set, { type: PODS, watched: pods })) ??
    planReplicaSet(set, { pods: pods.controlledBy(set), now, rebase });
  (await Controller.start(manager, { component: 'replicaset-controller', type: REPLICA_SETS, plan })).owns(pods);
  (await Controller.start(manager, { component: 'replication-controller', type: REPLICATION_CONTROLLERS, plan })).owns(
    pods,
  );
}

async function startDeployments(manager: Manager): Promise<void> {
  const [pods, sets] = await Promise.all([manager.informer(PODS), manager.informer(REPLICA_SETS)]);
  const controller = await Controller.start(manager, {
    component: 'deployment-controller',
    type: DEPLOYMENTS,
    plan: (deployment, now, rebase) =>
      claiming(claimObjects(deployment, { type: REPLICA_SETS, watched: sets })) ??
      planDeployment(deployment, {
        replicaSets: sets.controlledBy(deployment),
        podsOf: (set) => pods.controlledBy(set),
        isTaken: (name) => sets.get(name, deployment.metadata.namespace) !== undefined,
        now,
        rebase,
      }),
  });
  // Only a Recreate rollout waits for Pods themselves.
  controller.owns(sets).follow(pods, (pod) => {
    const set = ownerIn(sets, pod);
    const deployment = set && ownerIn(controller.objects, set);
    return deployment?.spec.strategy?.type === 'Recreate' ? [deployment] : [];
  });
}

async function startStatefulSets(manager: Manager): Promise<void> {
  const [pods, revisions, claims] = await Promise.all([
    manager.informer(PODS),
    manager.informer(CONTROLLER_REVISIONS),
    manager.informer(PVCS),
  ]);
  const controller = await Controller.start(manager, {
    component: 'statefulset-controller',
    type: STATEFUL_SETS,
    plan: (set, now, rebase) =>
      claiming(
        claimObjects(set, { type: PODS, watched: pods }, (pod) => ordinalOf(set, pod) >= 0),
        claimObjects(set, { type: CONTROLLER_REVISIONS, watched: revisions }),
      ) ??
      planStatefulSet(set, {
        pods: pods.controlledBy(set),
        revisions: revisions.controlledBy(set),
        findPvc: (name) => claims.get(name, set.metadata.namespace),
        now,
        rebase,
      }),
  });
  controller
    .owns(pods)
    .owns(revisions)
    .follow(claims, ({ metadata }) => controller.objects.list(metadata.namespace));
}

async function startDaemonSets(manager: Manager): Promise<void> {
  const [pods, revisions, nodes] = await Promise.all([
    manager.informer(PODS),
    manager.informer(CONTROLLER_REVISIONS),
    manager.informer(NODES),
  ]);
  const controller = await Controller.start(manager, {
    component: 'daemonset-controller',
    type: DAEMON_SETS,
    plan: (set, now, rebase) =>
      claiming(
        claimObjects(set, { type: PODS, watched: pods }),
        claimObjects(set, { type: CONTROLLER_REVISIONS, watched: revisions }),
      ) ??
      planDaemonSet(set, {
        nodes: nodes.list(),
        pods: pods.controlledBy(set),
        revisions: revisions.controlledBy(set),
        now,
        rebase,
      }),
  });
  controller
    .owns(pods)
    .owns(revisions)
    .follow(nodes, () => controller.objects.list());
}

async function startJobs(manager: Manager): Promise<void> {
  const pods = await manager.informer(PODS);
  const controller = await Controller.start(manager, {
    component: 'job-controller',
    type: JOBS,
    plan: (job, now, rebase) =>
      claiming(
        isManagedHere(job) && !findFinishedCondition(job) ? claimObjects(job, { type: PODS, watched: pods }) : [],
      ) ?? planJob(job, { pods: pods.controlledBy(job), now, rebase }),
  });
  const jobs = controller.owns(pods).objects;
  const strays = await Controller.start(manager, {
    component: 'job-controller',
    type: PODS,
    plan: (pod) => ({ writes: releaseOrphanPod(pod, ownerIn(jobs, pod)) }),
  });
  strays.follow(jobs, (job) => (isCounting(jobs.getByKey(keyOf(job))) ? [] : pods.controlledBy(job)));
}

async function startCronJobs(manager: Manager): Promise<void> {
  const jobs = await manager.informer(JOBS);
  const controller = await Controller.start(manager, {
    component: 'cronjob-controller',
    type: CRON_JOBS,
    plan: (cronJob, now) => planCronJob(cronJob, { jobs: jobs.controlledBy(cronJob), now }),
  });
  controller.owns(jobs);
}
