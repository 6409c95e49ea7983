// What the daemon's Pods have on the machine, read from the runtime's records.
import { join } from 'node:path';
import type { Paths } from '../../base/host/paths.ts';
import { LOCAL_SCOPE } from '../../node/kubelet/host/pod-files.ts';
import type { ContainerRecord, SandboxRecord } from '../../runtime/store/records.ts';
import { Store } from '../../runtime/store/store.ts';

export interface Running {
  /** The cgroups that hold all the Pod's processes. */
  cgroupsOf(uid: string): string[];
  /** The latest run of each of the Pod's containers. */
  runsOf(uid: string): ContainerRecord[];
}

export async function readRunning(paths: Paths): Promise<Running> {
  const directory = join(paths.state, 'runtime', LOCAL_SCOPE);
  const sandboxes = new Store<SandboxRecord>('sandbox', join(directory, 'sandboxes'));
  const containers = new Store<ContainerRecord>('container', join(directory, 'containers'));
  await Promise.all([sandboxes.load(), containers.load()]);
  return {
    cgroupsOf: (uid) => sandboxes.list().flatMap(({ config, cgroup }) => (config.uid === uid ? [cgroup] : [])),
    runsOf(uid) {
      const runs = containers.list().filter(({ sandboxId }) => sandboxes.find(sandboxId)?.config.uid === uid);
      return [...new Map(runs.sort((a, b) => a.createdAt - b.createdAt).map((run) => [run.config.name, run])).values()];
    },
  };
}
