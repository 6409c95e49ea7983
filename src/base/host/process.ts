import { closeSync, existsSync, openSync, readFileSync } from 'node:fs';
import { hasCode } from '../errors.ts';
import { readSmallFile } from './files.ts';

/** Identifies one process until the next reboot. A PID alone is not enough, because PIDs are reused. */
export interface ProcessId {
  readonly pid: number;
  readonly startTicks: number;
}

let cachedBootId: string | undefined;

export function bootId(): string {
  return (cachedBootId ??= readFileSync('/proc/sys/kernel/random/boot_id', 'utf8').trim());
}

/** Reads a file under /proc/PID. Returns `undefined` if the process is gone. */
export function readProcessFile(pid: number, name: string): string | undefined {
  return readSmallFile(`/proc/${pid}/${name}`);
}

/** Returns `undefined` if the process has exited. */
export function getProcessId(pid: number): (ProcessId & { readonly parent: number }) | undefined {
  const text = readProcessFile(pid, 'stat');
  // The fields come after the command name, which may contain spaces and parentheses.
  const fields = text?.slice(text.lastIndexOf(')') + 2).split(' ');
  // A process whose main thread has exited looks like a zombie, but is alive while its other threads run.
  if (!fields || (fields[0] === 'Z' && fields[17] === '1') || fields[0] === 'X') return undefined;
  return { pid, startTicks: Number(fields[19]), parent: Number(fields[1]) };
}

export function isAlive(id: ProcessId | undefined): id is ProcessId {
  return id !== undefined && getProcessId(id.pid)?.startTicks === id.startTicks;
}

/** Opens a file under /proc/PID, safely against PID reuse. Returns `undefined` if the process has exited. */
export function openProcessFile(id: ProcessId, name: string, flags = 'r'): number | undefined {
  try {
    const fd = openSync(`/proc/${id.pid}/${name}`, flags);
    if (isAlive(id)) return fd;
    closeSync(fd);
  } catch (error) {
    if (!hasCode(error, 'ENOENT', 'ESRCH') && isAlive(id)) throw error;
  }
  return undefined;
}

/** Does nothing if the process has exited. */
export function signalPid(pid: number, signal: number | NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch (error) {
    if (!hasCode(error, 'ESRCH')) throw error;
  }
}

export function signalProcess(id: ProcessId | undefined, signal: number | NodeJS.Signals): void {
  if (isAlive(id)) signalPid(id.pid, signal);
}

/** Whether systemd is this host's init system, and not merely installed. */
export function isSystemdRunning(): boolean {
  return existsSync('/run/systemd/system');
}
