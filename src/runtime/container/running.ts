import { LxpodError } from '../../base/errors.ts';
import { isAlive } from '../../base/host/process-id.ts';
import type { Context } from '../context.ts';
import type { ContainerRecord, ContainerProcesses } from '../records.ts';
import type { User } from '../types.ts';

export type RunningContainer = ContainerRecord & {
  readonly processes: ContainerProcesses;
  readonly user: User;
  readonly home: string;
};

export function getRunningContainer(context: Context, id: string): RunningContainer {
  const container = context.containers.get(id);
  const { state, processes, user, home } = container;
  if (state === 'running' && isAlive(processes?.init) && user && home) return { ...container, processes, user, home };
  throw new LxpodError('wrong-state', `the container ${container.config.name} is not running`);
}
