// Implements `Runtime.startContainer`, and sees a container through from its start to its exit, with any reboots between.
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { isAlive } from '../../base/host/process.ts';
import type { Exit } from '../runtime.ts';
import { readExit, recordExit, unknownExit, waitForShimExit } from './container-exit.ts';
import { isRebootUnfinished, reboot } from './container-reboot.ts';
import { failStart, runStartSequence } from './container-start.ts';
import type { Context } from './context.ts';
import { followEngineStop } from './engine-stop.ts';
import { isHostFailure } from './instance-start.ts';

/** What follows the end of the first process. It is undefined if the runtime has closed before that. */
type End = Exit | 'reboot' | undefined;

export function startContainer(context: Context, idOrPrefix: string): Promise<void> {
  return context.containers.withRecord(idOrPrefix, async (container) => {
    const { id, state, config } = container;
    if (state !== 'created')
      throw new LxpodError('wrong-state', `the container ${config.name} cannot start: it is ${state}`);
    const shim = await context.spawner.start('shim');
    try {
      await runStartSequence(context, await context.containers.update(id, { state: 'starting' }), shim);
    } catch (error) {
      await failStart(context, id, { message: errorMessage(error), interrupted: isHostFailure(error) });
      throw error;
    } finally {
      shim.close();
    }
    void supervise(context, id);
    context.emit({ type: 'started', sandboxId: container.sandboxId, containerId: id });
  });
}

/**
 * Takes charge of a container that has started, until it exits or the runtime closes. It resolves once the container's
 * state is up to date: at once if its first process is alive, and otherwise when it has exited or begun to reboot.
 */
export function supervise(context: Context, id: string): Promise<void> {
  const rebooting = isRebootUnfinished(context, context.containers.get(id)) || undefined;
  const { processes } = context.containers.updateInMemory(id, { state: 'running', rebooting });
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  context.closing.addEventListener('abort', abort);

  return new Promise((markUpToDate) => {
    const run = async (): Promise<void> => {
      let end: End = rebooting ? 'reboot' : await waitForEnd(context, id, stop.signal);
      while (end === 'reboot') {
        markUpToDate();
        end = (await reboot(context, id, stop.signal)) ?? (await waitForEnd(context, id, stop.signal));
      }
      if (end && !context.closing.aborted) await recordExit(context, id, end);
    };
    const exited = run().catch(context.onWarning);
    context.supervised.set(id, { exited, preventReboot: abort });
    void exited.then(() => {
      context.supervised.delete(id);
      context.closing.removeEventListener('abort', abort);
      markUpToDate();
    });
    if (isAlive(processes?.init)) markUpToDate();
  });
}

/** Waits for the first process to end, or for the runtime to close. The shim exits last, once the log is complete. */
async function waitForEnd(context: Context, id: string, stop: AbortSignal): Promise<End> {
  await waitForShimExit(context, id);
  if (context.closing.aborted) return undefined;
  const end = await readExit(context, context.containers.get(id)).catch((error: unknown) => {
    context.onWarning(error);
    return unknownExit('lxpod could not find out how the container ended');
  });
  return end === 'reboot' ? end : followEngineStop(context, id, end, stop);
}
