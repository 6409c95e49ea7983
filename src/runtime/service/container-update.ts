// Implements the operations that change a running container or sandbox: its resources, and its log file.
import { wrapError } from '../../base/errors.ts';
import { checkMemoryLimit, setContainerLimits, setLimits, validateLimits } from '../cgroups/limits.ts';
import type { Resources } from '../config.ts';
import { updateCpuLimit } from '../engine/cpu-limit.ts';
import { requestShim } from '../shim/client.ts';
import { containerPaths } from '../store/container-paths.ts';
import { getReadyPause } from '../store/records.ts';
import type { Context } from './context.ts';

export function updateContainerResources(context: Context, idOrPrefix: string, change: Resources): Promise<void> {
  return context.containers.withRecord(idOrPrefix, async (container) => {
    const { id, state, config, cgroups, layers, instanceSettings: settings } = container;
    const resources = mergeResources(config.resources, change);
    validateLimits(context.cgroups, resources);
    if (state === 'running') {
      await checkMemoryLimit(context.cgroups, cgroups.inner, change);
      await setContainerLimits(context.cgroups, cgroups, resources).catch(async (error: unknown) => {
        const unlimited = { cpuQuota: -1, memoryBytes: -1 };
        const previous = mergeResources(unlimited, config.resources ?? {});
        await setContainerLimits(context.cgroups, cgroups, previous).catch(context.onWarning);
        throw error;
      });
    }
    const changed = !layers && state !== 'exited' ? await updateCpuLimit(container, config.resources, resources) : {};
    const instanceSettings = settings && { ...settings, config: { ...settings.config, ...changed } };
    await context.containers.update(id, { config: { ...config, resources }, instanceSettings });
  });
}

export function updateSandboxResources(context: Context, idOrPrefix: string, change: Resources): Promise<void> {
  return context.sandboxes.withRecord(idOrPrefix, async (sandbox) => {
    getReadyPause(sandbox);
    const limits = mergeResources(sandbox.config.limits, change);
    validateLimits(context.cgroups, limits);
    await checkMemoryLimit(context.cgroups, sandbox.cgroup, change);
    await setLimits(context.cgroups, sandbox.cgroup, limits);
    await context.sandboxes.update(sandbox.id, { config: { ...sandbox.config, limits } });
  });
}

export async function reopenContainerLog(context: Context, idOrPrefix: string): Promise<void> {
  const { id, state, config } = context.containers.get(idOrPrefix);
  try {
    if (state !== 'running') throw new Error('it is not running');
    (await requestShim(containerPaths(context, id).shimSocket, 'reopen')).destroy();
  } catch (cause) {
    throw wrapError('wrong-state', `cannot reopen the log of the container ${config.name}`, cause);
  }
}

function mergeResources(before: Resources | undefined, change: Resources): Resources {
  const changed = Object.fromEntries(Object.entries(change).filter(([, value]) => value !== undefined)) as Resources;
  return { ...before, ...changed, unified: { ...before?.unified, ...change.unified } };
}
