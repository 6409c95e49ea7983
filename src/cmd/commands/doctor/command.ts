import type { Command } from 'commander';
import { clusterNetwork } from '../../../base/cluster-network.ts';
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { hostRoutes } from '../../../base/host/network.ts';
import type { EngineKind } from '../../../runtime/engine/discover.ts';
import { engineOption, formatOption } from '../../cli/flags.ts';
import { printLine } from '../../cli/messages.ts';
import { checkEngine, checkStart, checkStoragePool, checkSubordinateIds } from './engine.ts';
import {
  checkAppArmor,
  checkDiskSpace,
  checkKernel,
  checkOverlay,
  checkPressure,
  checkProgram,
  checkRoot,
  PROGRAMS,
} from './host.ts';
import { checkFirewall, checkPlugins } from './network.ts';
import { checkIpv6, checkRanges } from './ranges.ts';
import { type DoctorResult, fail, skip } from './result.ts';
import { selfTest } from './self-test.ts';

interface DoctorFlags {
  readonly engine?: EngineKind;
  readonly output?: 'json';
}

type NamedResult = DoctorResult & { readonly check: string };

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
    .addOption(formatOption('json'))
    .addHelpText('after', EXAMPLES)
    .action(doctor);
}

async function doctor(flags: DoctorFlags): Promise<void> {
  const paths = pathsFromEnv();
  const isRoot = checkRoot().status === 'ok';
  const results: NamedResult[] = [];
  const hasFailed = (): boolean => results.some(({ status }) => status === 'fail');
  const check = async (name: string, run: () => DoctorResult | Promise<DoctorResult>): Promise<void> => {
    const result = { check: name, ...(await Promise.resolve().then(run).catch(toFailure)) };
    results.push(result);
    if (!flags.output) printLine(formatResult(result));
  };

  await check('root', checkRoot);
  await check('kernel', checkKernel);
  const { engine, result } = await checkEngine(flags.engine);
  await check('engine', () => result);
  await check('storage pool', () => (engine ? checkStoragePool(engine) : skip('needs an engine')));
  await check('subordinate IDs', () => (engine ? checkSubordinateIds(engine) : skip('needs an engine')));
  await check('overlayfs', () => (isRoot ? checkOverlay(paths.state) : skip('needs root')));
  await check('disk space', () => checkDiskSpace(paths.state));
  await check('pressure', () => checkPressure(paths));
  for (const program of PROGRAMS) await check(program.name, () => checkProgram(program));
  await check('AppArmor', checkAppArmor);
  await check('CNI plugins', checkPlugins);
  await check('address range', () => checkIpv6(clusterNetwork()) ?? checkRanges(clusterNetwork(), hostRoutes()));
  await check('firewall', () => (isRoot ? checkFirewall(clusterNetwork()) : skip('needs root')));
  await check('self-test', () => (engine && !hasFailed() ? selfTest(paths, engine) : skip('mend the above first')));
  await check('start', () => (engine && isRoot ? checkStart(paths, engine) : skip('needs root and an engine')));

  if (flags.output) process.stdout.write(`${JSON.stringify(results, null, 2)}\n`);
  if (hasFailed()) process.exitCode = 1;
}

function toFailure(error: unknown): DoctorResult {
  // A hint to run `lxpod doctor` would be no help here.
  const hint = error instanceof LxpodError && !error.hint?.includes('doctor') ? error.hint : undefined;
  return fail([errorMessage(error), ...(hint ? [hint] : [])].join('\n'));
}

function formatResult({ status, check, detail, fix }: NamedResult): string {
  const start = `${status.padEnd(5)} ${check.padEnd(16)} `;
  const lines = [...detail.split('\n'), ...(fix ? [`fix: ${fix}`] : [])];
  return start + lines.join(`\n${' '.repeat(start.length)}`);
}
