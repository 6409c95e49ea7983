import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { findFinishedCondition, JOBS } from '../../kube/types/batch.ts';
import { PODS } from '../../kube/types/core.ts';
import { keyOf } from '../../kube/types/object-meta.ts';
import { claimObjects, findOwner, planClaims } from '../workload/adoption.ts';
import { isManagedHere, planJob } from './plan.ts';
import { isCounting, releaseOrphanPod } from './tracking.ts';

/** Runs each Job's Pods until the Job succeeds or fails, and deletes the Job after `ttlSecondsAfterFinished`. */
export async function startJobController(manager: Manager): Promise<void> {
  const name = 'job-controller';
  const [jobs, pods] = await manager.informers(JOBS, PODS);
  const controller = await startPlanController(manager, {
    name,
    type: JOBS,
    plan: (job, clock) =>
      planClaims(isManagedHere(job) && !findFinishedCondition(job) ? claimObjects(job, pods) : []) ??
      planJob(job, { pods: pods.controlledBy(job), ...clock }),
  });
  controller.owns(pods);

  // A Pod can outlive its Job, so a second loop, keyed by Pod, removes the tracking finalizers that are left.
  const orphanController = await startPlanController(manager, {
    name,
    type: PODS,
    plan: (pod) => ({ writes: releaseOrphanPod(pod, findOwner(jobs, pod)) }),
  });
  orphanController.watches(jobs, (job) =>
    isCounting(jobs.getByKey(keyOf(job))) ? [] : pods.controlledBy(job).map(keyOf),
  );
}
