import { LxpodError, messageOf } from '../../base/errors.ts';
import { checkRoomFor, setContainerLimits, setLimits, settingsFor } from '../cgroups/limits.ts';
import type { Resources } from '../config.ts';
import type { Context } from '../context.ts';
import { readyHolder } from '../sandbox/holder.ts';
import { placesOf } from './places.ts';
import { askRelay } from './relay.ts';

export function updateResources(context: Context, idOrPrefix: string, change: Resources): Promise<void> {
  const { id } = context.containers.get(idOrPrefix);
  return context.containers.inTurn(id, async () => {
    const { state, config, cgroups } = context.containers.get(id);
    const resources = merged(config.resources, change);
    settingsFor(context.cgroups.version, resources);
    if (state === 'running') {
      await checkRoomFor(context.cgroups, cgroups.inner, change);
      await setContainerLimits(context.cgroups, cgroups, resources).catch(async (error: unknown) => {
        const unlimited = { cpuQuota: -1, memoryBytes: -1 };
        await setContainerLimits(context.cgroups, cgroups, merged(unlimited, config.resources ?? {})).catch(
          context.onWarning,
        );
        throw error;
      });
    }
    await context.containers.update(id, { config: { ...config, resources } });
  });
}

export function updateSandboxLimits(context: Context, idOrPrefix: string, change: Resources): Promise<void> {
  const { id } = context.sandboxes.get(idOrPrefix);
  return context.sandboxes.inTurn(id, async () => {
    const sandbox = context.sandboxes.get(id);
    readyHolder(sandbox);
    const limits = merged(sandbox.config.limits, change);
    await checkRoomFor(context.cgroups, sandbox.cgroup, change);
    await setLimits(context.cgroups, sandbox.cgroup, limits);
    await context.sandboxes.update(id, { config: { ...sandbox.config, limits } });
  });
}

export async function reopenLog(context: Context, idOrPrefix: string): Promise<void> {
  const { id, state, config } = context.containers.get(idOrPrefix);
  try {
    if (state !== 'running') throw new Error('it is not running');
    (await askRelay(placesOf(context, id).relaySocket, 'reopen')).destroy();
  } catch (cause) {
    throw new LxpodError('wrong-state', `cannot reopen the log of the container ${config.name}: ${messageOf(cause)}`, {
      cause,
    });
  }
}

function merged(before: Resources | undefined, change: Resources): Resources {
  const given = Object.fromEntries(Object.entries(change).filter(([, value]) => value !== undefined)) as Resources;
  return { ...before, ...given, unified: { ...before?.unified, ...change.unified } };
}
