import type { ProgramResult, RunnerOptions } from '../../base/host/program.ts';
import type { Spawner } from './spawner.ts';
import { step, decodeFileContent } from './steps.ts';

/** Does what `tryProgram` does, at a fraction of its cost to this process. The program is killed if lxpod dies. */
export async function runProgramInHelper(
  spawner: Spawner,
  command: readonly string[],
  { input = '', env = process.env, signal }: RunnerOptions = {},
): Promise<ProgramResult> {
  const variables = Object.entries(env).flatMap(([name, value]) => (value === undefined ? [] : [`${name}=${value}`]));
  const helper = await spawner.start('runner');
  const kill = (): void => helper.close();
  signal?.addEventListener('abort', kill);
  try {
    signal?.throwIfAborted();
    const steps = [step.capture(input), step.exec(command, variables)];
    const [status, stdout, stderr] = await helper.run(steps);
    return { status: Number(status), stdout: decodeFileContent(stdout), stderr: decodeFileContent(stderr) };
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    signal?.removeEventListener('abort', kill);
    helper.close();
  }
}
