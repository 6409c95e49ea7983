import { type Command, Option } from 'commander';

import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { type Paths, pathsFromEnv } from '../../../base/host/paths.ts';
import { escapeControlCharacters } from '../../../base/text.ts';
import { localBridge } from '../../../runtime/cni/bridge.ts';
import type { EngineKind } from '../../../runtime/engine/discover.ts';
import { engineOption } from '../../cli/flags.ts';
import { checkEngine, checkStart, checkStoragePool, checkSubordinateIds } from './engine.ts';
import { checkAppArmor, checkDiskSpace, checkKernel, checkOverlay, checkProgram, checkRoot, PROGRAMS } from './host.ts';
import { checkFirewall, checkPlugins, checkRange } from './network.ts';
import { type DoctorResult, fail, type NamedResult, skip } from './result.ts';
import { selfTest } from './self-test.ts';

interface DoctorFlags {
  readonly engine?: EngineKind;
  readonly output?: 'json';
}

const EXAMPLES = `
It exits with 1 if a check fails. A warning affects only some Pods.

Examples:
  sudo lxpod doctor
  sudo lxpod doctor --engine lxd -o json`;

export function register(program: Command): void {
  program
    .command('doctor')
    .description('Check what this host lacks, print the commands that fix it, and start a container as a test.')
    .addOption(engineOption())
    .addOption(new Option('-o, --output <format>', 'print this format instead of the list').choices(['json']))
    .addHelpText('after', EXAMPLES)
    .action(doctor);
}

async function doctor({ engine, output }: DoctorFlags): Promise<void> {
  const results: NamedResult[] = [];
  for await (const checked of runChecks(pathsFromEnv(), engine)) {
    results.push(checked);
    if (!output) process.stdout.write(escapeControlCharacters(formatResult(checked)));
  }
  if (output) process.stdout.write(`${JSON.stringify(results, null, 2)}\n`);
  if (results.some(({ status }) => status === 'fail')) process.exitCode = 1;
}

function formatResult({ status, check, detail, fix }: NamedResult): string {
  const start = `${status.padEnd(5)} ${check.padEnd(16)} `;
  const lines = [...detail.split('\n'), ...(fix ? [`fix: ${fix}`] : [])];
  return `${start}${lines.join(`\n${' '.repeat(start.length)}`)}\n`;
}

/** Runs the checks in order, and yields each result as soon as it is known. */
async function* runChecks(paths: Paths, engineKind: EngineKind | undefined): AsyncGenerator<NamedResult> {
  let failed = false;
  async function run(check: string, work: () => DoctorResult | Promise<DoctorResult>): Promise<NamedResult> {
    let result: DoctorResult;
    try {
      result = await work();
    } catch (error) {
      // A hint to run `lxpod doctor` would be no help here.
      const hint = error instanceof LxpodError && !error.hint?.includes('doctor') ? error.hint : undefined;
      result = fail([errorMessage(error), ...(hint ? [hint] : [])].join('\n'));
    }
    failed ||= result.status === 'fail';
    return { check, ...result };
  }
  const isRoot = checkRoot().status === 'ok';

  yield await run('root', checkRoot);
  yield await run('kernel', checkKernel);
  const { engine, result } = await checkEngine(engineKind);
  yield await run('engine', () => result);
  yield await run('storage pool', () => (engine ? checkStoragePool(engine) : skip('needs an engine')));
  yield await run('subordinate IDs', () => (engine ? checkSubordinateIds(engine) : skip('needs an engine')));
  yield await run('overlayfs', () => (isRoot ? checkOverlay(paths.state) : skip('needs root')));
  yield await run('disk space', () => checkDiskSpace(paths.state));
  for (const program of PROGRAMS) yield await run(program.name, () => checkProgram(program));
  yield await run('AppArmor', checkAppArmor);
  yield await run('CNI plugins', checkPlugins);
  yield await run('address range', () => checkRange(localBridge()));
  yield await run('firewall', () => (isRoot ? checkFirewall(localBridge()) : skip('needs root')));
  yield await run('self-test', () => (engine && !failed ? selfTest(paths, engine) : skip('mend the above first')));
  yield await run('start', () => (engine && isRoot ? checkStart(paths, engine) : skip('needs root and an engine')));
}
