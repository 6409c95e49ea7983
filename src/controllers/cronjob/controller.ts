import type { Manager } from '../../client/controller/manager.ts';
import { startPlanController } from '../../client/controller/plan-controller.ts';
import { CRON_JOBS, JOBS } from '../../kube/types/batch.ts';
import { planCronJob } from './plan.ts';

/** Creates a Job whenever a CronJob's schedule is due, and deletes the Jobs beyond its history limits. */
export async function startCronJobController(manager: Manager): Promise<void> {
  const jobs = await manager.informer(JOBS);
  const controller = await startPlanController(manager, {
    name: 'cronjob-controller',
    type: CRON_JOBS,
    plan: (cronJob, { now }) => planCronJob(cronJob, { jobs: jobs.controlledBy(cronJob), now }),
  });
  controller.owns(jobs);
}
