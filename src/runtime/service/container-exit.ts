// Finds out when and how a container exits. Neither engine reports the exit status, but liblxc's monitor writes it to
// its log, even while lxpod is not running.
import { readFile, stat } from 'node:fs/promises';
import { constants } from 'node:os';
import { addAbortSignal } from 'node:stream';
import { finished } from 'node:stream/promises';
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../../base/concurrency.ts';
import { hasCode, ignoring } from '../../base/errors.ts';
import { bootId, isAlive, type ProcessId } from '../../base/host/process.ts';
import type { Exit } from '../runtime.ts';
import { requestShim } from '../shim/client.ts';
import { containerPaths } from '../store/container-paths.ts';
import type { ContainerRecord } from '../store/records.ts';
import { runPoststopHooks } from './container-hooks.ts';
import type { Context } from './context.ts';

type WaitStatus = { readonly code: number } | { readonly signal: number };

const UNKNOWN_EXIT_CODE = 255;
const RETRY_MS = 1000;
const MONITOR_TIMEOUT_MS = 60_000;

export function unknownExit(message: string): Exit {
  return { code: UNKNOWN_EXIT_CODE, reason: 'Unknown', message, finishedAt: Date.now() };
}

/** Also returns when the runtime closes. */
export async function waitForShimExit(context: Context, id: string): Promise<void> {
  while (!context.closing.aborted) {
    try {
      const connection = await requestShim(containerPaths(context, id).shimSocket, 'wait');
      // Errors are ignored, because the next attempt to connect shows whether the shim has exited.
      await finished(addAbortSignal(context.closing, connection.resume())).catch(() => {});
    } catch (error) {
      if (hasCode(error, 'wrong-state')) return;
      context.onWarning(error);
      await sleep(RETRY_MS);
    }
  }
}

export async function recordExit(context: Context, id: string, exit: Exit): Promise<void> {
  await runPoststopHooks(context, context.containers.get(id));
  const { sandboxId } = context.containers.updateInMemory(id, { state: 'exited', exit, rebooting: undefined });
  context.emit({ type: 'stopped', sandboxId, containerId: id });
  // A failed write is only a warning: the container has exited regardless, and liblxc's log can be read again.
  await context.containers.update(id, {}).catch(context.onWarning);
}

/** Returns `reboot` if a system's init has ended only to be booted again. */
export async function readExit(context: Context, container: ContainerRecord): Promise<Exit | 'reboot'> {
  const { processes, cgroups, command } = container;
  if (!processes) return unknownExit('the container has no process');
  const orphaned = isAlive(processes.init);
  if (orphaned || container.sharesPids) await context.cgroups.kill(cgroups.outer);

  const status = await pollFile(processes.monitor, processes.lxcLog, parseWaitStatus);
  if (!status) return unknownExit("liblxc's monitor did not record how the container ended");
  // The kernel reports a reboot as SIGHUP. No real signal but SIGKILL can end a PID 1.
  if (command.boots && 'signal' in status && status.signal === constants.signals.SIGHUP) return 'reboot';
  const { oomCopy } = containerPaths(context, container.id);
  const oomKills = await pollFile(processes.monitor, oomCopy, (text) => /^oom_kill (\d+)\n/m.exec(text)?.[1]);
  const copiedAt = (await stat(oomCopy).catch(() => undefined))?.mtimeMs ?? Date.now();
  const finishedAt = Math.max(copiedAt, container.startedAt ?? 0);
  const exit = toExit(status, { boots: command.boots, oomKilled: Number(oomKills) > 0 });
  const message = orphaned ? 'the container was killed, as the process that keeps its log had ended' : exit.message;
  return { ...exit, message, finishedAt };
}

/** Reads the exit status from liblxc's log. An exit with 0 has no line, and shows only by the hook that follows. */
export function parseWaitStatus(log: string): WaitStatus | undefined {
  const code = /Child \S+ ended on error \((\d+)\)/.exec(log)?.[1];
  const signal = /Child \S+ ended on signal [^(]*\((\d+)\)/.exec(log)?.[1];
  if (signal) return { signal: Number(signal) };
  if (code) return { code: Number(code) };
  return / Started "[^]* Executing script /.test(log) ? { code: 0 } : undefined;
}

export function toExit(status: WaitStatus, facts: { boots: boolean; oomKilled: boolean }): Omit<Exit, 'finishedAt'> {
  // The kernel reports a halt of the system's init as SIGINT.
  const signal = facts.boots && 'signal' in status ? status.signal : undefined;
  const code = signal === constants.signals.SIGINT ? 0 : 'code' in status ? status.code : 128 + status.signal;
  if (code === 0) return { code, reason: 'Completed' };
  return { code, reason: facts.oomKilled ? 'OOMKilled' : 'Error' };
}

/** The monitor's last hook reports the stop to the engine. Until then, the engine says that the instance is busy. */
export async function waitForMonitorExit({ processes, bootId: boot }: ContainerRecord): Promise<void> {
  if (boot === bootId()) await waitUntil(() => !isAlive(processes?.monitor), MONITOR_TIMEOUT_MS);
}

/** Reads a file until `parse` finds something in it, or until its writer has exited. */
async function pollFile<T>(writer: ProcessId, path: string, parse: (text: string) => T): Promise<T | undefined> {
  let found: T | undefined;
  await waitUntil(async () => {
    const isLast = !isAlive(writer);
    found = parse((await readFile(path, 'utf8').catch(ignoring('ENOENT'))) ?? '');
    return isLast || found !== undefined;
  }, MONITOR_TIMEOUT_MS);
  return found;
}
