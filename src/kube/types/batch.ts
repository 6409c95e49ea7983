import type * as k8s from '@kubernetes/client-node';
import { findTrueCondition, namespacedType, type Part, type Specified, type Wire } from './meta.ts';

export type JobSpec = Wire<k8s.V1JobSpec>;
export type Job = Specified<Wire<k8s.V1Job>>;
export type CronJob = Specified<Wire<k8s.V1CronJob>>;

export const JOBS = namespacedType<Job>('batch/v1', 'Job');
export const CRON_JOBS = namespacedType<CronJob>('batch/v1', 'CronJob');

/** The built-in controller's name. It ignores a Job whose `managedBy` names another controller. */
export const JOB_CONTROLLER = 'kubernetes.io/job-controller';

/** Returns the `Complete` or `Failed` condition, which is set once the Job has ended and its Pods have stopped. */
export function findFinishedCondition(job: Job): Part<Job['status'], 'conditions'> | undefined {
  return findTrueCondition(job, 'Complete', 'Failed');
}
