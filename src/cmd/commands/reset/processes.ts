// Stops the lxpod processes that use a state directory. Commands and the daemon are found by the locks that they hold,
// which, unlike PID files, can't be stale.
import { statSync } from 'node:fs';
import { readdir, readlink, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { waitUntil } from '../../../base/concurrency.ts';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import {
  getProcessId,
  isAlive,
  isSystemdRunning,
  type ProcessId,
  readProcessFile,
  signalProcess,
} from '../../../base/host/process.ts';
import { runProgram } from '../../../base/host/program.ts';
import { findDnsServer } from '../../../node/dns/server/control.ts';

const KILL_TIMEOUT_MS = 10_000;
const unreadable = ignoring('ENOENT', 'ESRCH', 'EACCES');

/** Stops commands first, as they need the daemon to clean up, and the DNS server last, as the daemon would restart it. */
export async function stopProcesses(
  paths: Paths,
  { timeoutMs, keepsData }: { timeoutMs: number; keepsData: boolean },
): Promise<void> {
  const real = async (path: string): Promise<string> => (await realpath(path).catch(unreadable)) ?? path;
  const [run, state] = await Promise.all([real(paths.run), real(paths.state)]);
  const directories = [join(run, 'journals/'), join(state, 'runs/'), join(state, 'runtime/')];
  const daemons = (): Promise<ProcessId[]> => lockHolders((path) => path === join(run, 'daemon.lock'));

  // An `lxpod run` that stops gracefully deletes its PVCs, so it is killed if data is to be kept.
  const runs = keepsData ? await lockHolders((path) => path.startsWith(join(state, 'runs/'))) : [];
  for (const each of runs) signalProcess(each, 'SIGKILL');

  const daemonPids = (await daemons()).map(({ pid }) => pid);
  const holders = await lockHolders((path) => directories.some((directory) => path.startsWith(directory)));
  const commands = holders.filter(({ pid }) => !daemonPids.includes(pid));
  await terminate(commands, timeoutMs);
  for (const unit of (await daemons()).flatMap((each) => unitOf(each) ?? []))
    await runProgram('systemctl', ['stop', unit]);
  await terminate(await daemons(), timeoutMs);
  const dns = findDnsServer(paths.run);
  if (dns) await terminate([dns], timeoutMs);
}

/** The systemd unit of a daemon. It must be stopped through systemd, which would restart it after a signal. */
function unitOf({ pid }: ProcessId): string | undefined {
  const unit =
    isSystemdRunning() &&
    /\/system\.slice\/((?:lxpod|lxe)[^/\n]*\.service)$/m.exec(readProcessFile(pid, 'cgroup') ?? '');
  return unit ? unit[1] : undefined;
}

async function terminate(processes: readonly ProcessId[], timeoutMs: number): Promise<void> {
  const haveEnded = (): boolean => !processes.some(isAlive);
  for (const each of processes) signalProcess(each, 'SIGTERM');
  if (await waitUntil(haveEnded, timeoutMs)) return;
  for (const each of processes) signalProcess(each, 'SIGKILL');
  if (!(await waitUntil(haveEnded, KILL_TIMEOUT_MS))) {
    throw new LxpodError('timeout', `lxpod's process ${processes.find(isAlive)?.pid} did not end when it was killed`);
  }
}

async function lockHolders(isLock: (path: string) => boolean): Promise<ProcessId[]> {
  const pids = (await readdir('/proc')).filter((name) => /^\d+$/.test(name)).map(Number);
  const holders: ProcessId[] = [];
  for (const pid of pids.filter((each) => each !== process.pid)) {
    const fds = (await readdir(`/proc/${pid}/fd`).catch(unreadable)) ?? [];
    const targets = await Promise.all(fds.map((fd) => readlink(`/proc/${pid}/fd/${fd}`).catch(unreadable)));
    const holds = fds.some((fd, at) => isLock(targets[at] ?? '') && hasLocked(pid, fd, targets[at] ?? ''));
    const holder = holds && getProcessId(pid);
    if (holder) holders.push(holder);
  }
  return holders;
}

/** Compares inodes, because an lxpod inside a container has locks with the same paths on files of its own. */
function hasLocked(pid: number, fd: string, path: string): boolean {
  const [theirs, ours] = [`/proc/${pid}/fd/${fd}`, path].map((each) => statSync(each, { throwIfNoEntry: false }));
  if (!ours || theirs?.dev !== ours.dev || theirs.ino !== ours.ino) return false;
  return /^lock:.* FLOCK /m.test(readProcessFile(pid, `fdinfo/${fd}`) ?? '');
}
