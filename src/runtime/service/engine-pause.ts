// The engine's `pause` freezes a container's own cgroup. So does its `snapshot` or `copy` on a `dir` pool, for a moment.
import { ignoring, LxpodError } from '../../base/errors.ts';
import { isFrozenItself } from '../cgroups/freezer.ts';
import { listRunningTasks } from '../engine/engine.ts';
import { instanceUrl, withInstanceLock, worksOnInstance } from '../engine/instance-api.ts';
import type { ContainerRecord } from '../store/records.ts';
import type { Context } from './context.ts';
import { notify } from './engine-notices.ts';

/** Brings each container's `paused` up to date. It reads one small file for each. */
export function syncPauses(context: Context): void {
  for (const container of context.containers.list()) {
    const { id, sandboxId, state, cgroups } = container;
    const paused = (state === 'running' && isFrozenItself(context.cgroups, cgroups.inner)) || undefined;
    if (paused && context.refusesPause) undoPause(context, container).catch(context.onWarning);
    if (paused === container.paused) continue;
    context.containers.updateInMemory(id, { paused });
    if (state === 'running') context.emit({ type: paused ? 'paused' : 'resumed', sandboxId, containerId: id });
  }
}

/** Throws `wrong-state` if the container is paused, because a process that joined it would freeze too. */
export function checkNotPaused({ cgroups, engine }: Context, container: ContainerRecord): void {
  if (!isFrozenItself(cgroups, container.cgroups.inner)) return;
  const hint = `\`${engine.client} start ${container.instance}\` resumes it.`;
  throw new LxpodError('wrong-state', `the container ${container.config.name} is paused`, { hint });
}

function undoPause(context: Context, container: ContainerRecord): Promise<void> {
  const { engine } = context;
  const { instance, cgroups } = container;
  return withInstanceLock(instance, async () => {
    // A snapshot or a copy needs the container to stand still, and thaws it itself.
    const tasks = (await listRunningTasks(engine)).filter((task) => worksOnInstance(task, instance));
    if (tasks.some(({ description }) => description !== 'Freezing instance')) return;
    if (!isFrozenItself(context.cgroups, cgroups.inner)) return;
    // The engine must thaw it, because liblxc remembers the state.
    await engine.callAndWait('PUT', `${instanceUrl(instance)}/state`, { body: { action: 'unfreeze' } });
    notify(context, container, `The instance ${instance} is resumed, because kubelet would keep its paused Pod Ready.`);
  }).catch(ignoring('unavailable'));
}
