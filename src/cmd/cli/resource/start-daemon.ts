import { spawn } from 'node:child_process';
import { mkdir, open, readFile, rename, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, ignoring, LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { isSystemdRunning } from '../../../base/host/process.ts';
import { tryProgram } from '../../../base/host/program.ts';
import { tryLock, withLock } from '../../../base/state/lock.ts';
import { printNotice } from '../messages.ts';

/** A daemon that this command has started, and that may not be listening yet. */
interface StartingDaemon {
  /** The reason why the daemon has exited, or `undefined` while it is running. */
  failure(): Promise<string | undefined>;
  /** Tells the user where the daemon's log is. */
  readonly hint: string;
}

const UNIT = 'lxpod.service';
const TIMEOUT_MS = 60_000;
const POLL_MS = 20;
/** A larger log is rotated when the daemon starts. */
const MAX_LOG_BYTES = 10 * 1024 * 1024;

/** Starts the daemon, and returns once it is listening. If several commands call this at once, only one starts it. */
export async function startDaemon(paths: Paths, isListening: () => Promise<boolean>): Promise<void> {
  const start = async (): Promise<void> => {
    let daemon: StartingDaemon | undefined;
    for (const deadline = monotonicNow() + TIMEOUT_MS; !(await isListening()); await sleep(POLL_MS)) {
      const failure = monotonicNow() > deadline ? `no answer in ${TIMEOUT_MS / 1000} s` : await daemon?.failure();
      // A daemon that another process has started may be about to listen or about to exit, so wait for that one.
      if ((!daemon || failure) && monotonicNow() <= deadline && (await isRunning(paths))) daemon = undefined;
      else if (failure)
        throw new LxpodError('unavailable', `the daemon did not start: ${failure}`, { hint: daemon?.hint });
      else daemon ??= await ((await hasUnit()) ? startUnit() : startDetached(paths));
    }
  };
  await withLock(join(paths.run, 'start.lock'), {}, start).catch((cause: unknown) => {
    if (!hasCode(cause, 'EACCES', 'EROFS')) throw cause;
    const hint = 'Run the command with sudo.';
    throw new LxpodError('unavailable', 'the daemon is not running, and only root can start it', { hint, cause });
  });
}

async function isRunning(paths: Paths): Promise<boolean> {
  const lock = await tryLock(join(paths.run, 'daemon.lock'));
  await lock?.release();
  return !lock;
}

/** The unit uses the default directories, so it doesn't count if the environment names others. */
async function hasUnit(): Promise<boolean> {
  if (!isSystemdRunning() || process.env.LXPOD_RUN_DIR || process.env.LXPOD_STATE_DIR) return false;
  const { stdout } = await tryProgram('systemctl', ['show', '--property=LoadState', '--value', UNIT]);
  return stdout.trim() !== 'not-found';
}

async function startUnit(): Promise<StartingDaemon> {
  printNotice(`Starting ${UNIT}.`);
  const since = `--since=@${Math.floor(Date.now() / 1000)}`;
  const { status, stderr } = await tryProgram('systemctl', ['start', UNIT]);
  return {
    hint: `\`journalctl -u ${UNIT}\` has its log.`,
    async failure() {
      if (status !== 0) return stderr.trim();
      const state = (await tryProgram('systemctl', ['is-active', UNIT])).stdout.trim();
      if (state === 'active') return undefined;
      const log = await tryProgram('journalctl', [`--unit=${UNIT}`, '--output=cat', since]).catch(
        ignoring('unavailable'),
      );
      // Takes the daemon's error and its hint, without the lines that systemd adds.
      return /^lxpod: (.*(?:\n(?!lxpod\b).+)?)/m.exec(log?.stdout ?? '')?.[1] ?? `${UNIT} has ended`;
    },
  };
}

async function startDetached(paths: Paths): Promise<StartingDaemon> {
  const path = join(paths.state, 'daemon.log');
  await mkdir(paths.state, { recursive: true });
  const { size = 0 } = (await stat(path).catch(ignoring('ENOENT'))) ?? {};
  if (size > MAX_LOG_BYTES) await rename(path, `${path}.1`);
  const log = await open(path, 'a', 0o600);
  if (process.stderr.isTTY) printNotice(`Starting the daemon, which logs to ${path}.`);
  const child = spawn(process.execPath, [...process.execArgv, process.argv[1] ?? '', 'serve', '--log-format=pretty'], {
    // The daemon must not keep the user's directory busy, so it gets absolute paths instead.
    cwd: '/',
    env: { ...process.env, LXPOD_STATE_DIR: paths.state, LXPOD_RUN_DIR: paths.run },
    detached: true,
    stdio: ['ignore', log.fd, log.fd],
  });
  let exitReason: string | undefined;
  child.on('error', (error) => (exitReason = error.message));
  child.on('exit', (status, signal) => (exitReason = `it ended with ${signal ?? `the code ${status}`}`));
  child.unref();
  await log.close();
  return {
    hint: `Its log is ${path}.`,
    async failure() {
      if (!exitReason) return undefined;
      const output = (await readFile(path)).subarray(size > MAX_LOG_BYTES ? 0 : size).toString();
      return /^lxpod: (.*)/ms.exec(output)?.[1]?.trim() ?? exitReason;
    },
  };
}
