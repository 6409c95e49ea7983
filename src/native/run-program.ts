import { text } from 'node:stream/consumers';
import { hasCode } from '../errors.ts';
import type { ProgramOptions, ProgramResult } from '../host/program.ts';
import { nativeKilled } from './process.ts';
import type { Spawner } from './spawner.ts';
import { step } from './steps.ts';

/** Does what `tryProgram` does, at a fraction of its cost to this process. The program is killed if lxpod dies. */
export async function tryThrough(
  spawner: Spawner,
  command: readonly string[],
  { input, env = process.env, signal }: Omit<ProgramOptions, 'files'> = {},
): Promise<ProgramResult> {
  const variables = Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : [`${name}=${value}`]));
  const { native, ...streams } = await spawner.startWithStreams('runner');
  const kill = (): void => native.close();
  signal?.addEventListener('abort', kill);
  try {
    signal?.throwIfAborted();
    streams.stdin.end(input);
    const started = native.run([
      step.streams({ stdin: true }, { uid: 0, gid: 0 }),
      step.supervise(),
      step.useStreams({}),
      step.exec(command, variables),
    ]);
    const ended = started.then(() => native.nextValue());
    const [stdout, stderr, status] = await Promise.all([text(streams.stdout), text(streams.stderr), ended]);
    return { status: Number(status), stdout, stderr };
  } catch (error) {
    signal?.throwIfAborted();
    // Connections that the spawner hadn't taken when it died are reset.
    throw hasCode(error, 'EPIPE', 'ECONNRESET') ? nativeKilled() : error;
  } finally {
    signal?.removeEventListener('abort', kill);
    native.close();
  }
}
