import { spawn } from 'node:child_process';
import { openSync } from 'node:fs';
import { getProcessId, isAlive } from '../../src/base/host/process.ts';
import { findEngine } from '../../src/runtime/engine/engine.ts';
import { ENGINE, eventually } from '../e2e/support/host.ts';

/** Kills the test host's engine, and starts it again as scripts/isolate does once `meanwhile` has ended. */
export async function withoutEngine(whileDown) {
  const engine = await findEngine(ENGINE);
  const daemon = getProcessId((await engine.info()).environment.server_pid);
  process.kill(daemon.pid, 'SIGKILL');
  await eventually(() => !isAlive(daemon));
  try {
    await whileDown();
  } finally {
    const log = openSync(`${process.env.LAB}/${ENGINE}.log`, 'a');
    const env = { ...process.env, PATH: `${process.env.PATH}:/usr/libexec/incus:/opt/incus/bin` };
    const program = ENGINE === 'lxd' ? 'lxd' : 'incusd';
    spawn(program, ['--group', 'root'], { env, detached: true, stdio: ['ignore', log, log] }).unref();
    await eventually(() => engine.call('GET', '/internal/ready'), { intervalMs: 200 });
  }
}
