import type { Command } from 'commander';
import { clusterNetwork } from '../../../base/cluster-network.ts';
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { hostRoutes } from '../../../base/host/network.ts';
import { CgroupTree } from '../../../runtime/cgroups/tree.ts';
import { type EngineFlags, engineOption, engineProjectOption, formatOption } from '../../cli/flags.ts';
import { printLine } from '../../cli/messages.ts';
import { interruptible } from '../../cli/program.ts';
import { Distribution } from './distribution.ts';
import { checkEngine, checkLxcfs, checkStart, checkStoragePool, checkSubordinateIds } from './engine.ts';
import {
  checkAppArmor,
  checkCgroups,
  checkDiskSpace,
  checkKernel,
  checkOverlay,
  checkPressure,
  checkRoot,
} from './host.ts';
import { checkFirewall, checkPlugins } from './network.ts';
import { checkProgram, PROGRAMS } from './programs.ts';
import { checkIpv6, checkRanges } from './ranges.ts';
import { type DoctorResult, fail, skip } from './result.ts';
import { testClaim, testOciContainer, testSystemContainer, withSelfTest } from './self-test.ts';

interface DoctorFlags extends EngineFlags {
  readonly output?: 'json';
}

type NamedResult = DoctorResult & { readonly check: string };

const SELF_TESTS = { 'self-test': testOciContainer, 'system container': testSystemContainer, claim: testClaim };

const EXAMPLES = `
It exits with 1 if a check fails. A warning affects only some Pods.

Examples:
  sudo lxpod doctor
  sudo lxpod doctor --engine lxd -o json`;

export function register(program: Command): void {
  program
    .command('doctor')
    .description('Check what this host lacks, print the commands that fix it, and run Pods as a test.')
    .addOption(engineOption())
    .addOption(engineProjectOption())
    .addOption(formatOption('json'))
    .addHelpText('after', EXAMPLES)
    .action((flags: DoctorFlags) => interruptible((signal) => doctor(flags, signal)));
}

async function doctor(flags: DoctorFlags, signal: AbortSignal): Promise<void> {
  const paths = pathsFromEnv();
  const distribution = new Distribution();
  const isRoot = checkRoot().status === 'ok';
  const results: NamedResult[] = [];
  const hasFailed = (name?: string): boolean =>
    results.some(({ check, status }) => status === 'fail' && check === (name ?? check));
  const check = async (name: string, run: () => DoctorResult | Promise<DoctorResult>): Promise<void> => {
    const result = { check: name, ...(await Promise.resolve().then(run).catch(toFailure)) };
    if (signal.aborted) throw new LxpodError('cancelled', 'interrupted');
    results.push(result);
    if (!flags.output) printLine(formatResult(result));
  };

  await check('root', checkRoot);
  await check('kernel', () => checkKernel(distribution));
  await check('cgroups', () => checkCgroups(new CgroupTree()));
  const { engine, result } = await checkEngine(flags, paths, distribution);
  await check('engine', () => result);
  await check('storage pool', () => (engine ? checkStoragePool(engine) : skip('needs an engine')));
  await check('subordinate IDs', () => (engine ? checkSubordinateIds(engine, distribution) : skip('needs an engine')));
  await check('lxcfs', () => (engine && isRoot ? checkLxcfs(engine, distribution) : skip('needs root and an engine')));
  for (const program of PROGRAMS) await check(program.name, () => checkProgram(program, distribution));
  await check('overlayfs', () =>
    isRoot && !hasFailed('mount') ? checkOverlay(paths.state) : skip('needs root and mount'),
  );
  await check('disk space', () => checkDiskSpace(paths.state));
  await check('pressure', () => checkPressure(paths));
  await check('AppArmor', () => checkAppArmor(distribution));
  await check('CNI plugins', () => checkPlugins(distribution));
  await check('address range', () => checkIpv6(clusterNetwork()) ?? checkRanges(clusterNetwork(), hostRoutes()));
  await check('firewall', () => (isRoot ? checkFirewall(clusterNetwork()) : skip('needs root')));

  const pending = Object.entries(SELF_TESTS);
  if (engine && !hasFailed()) {
    await withSelfTest({ paths, engine, signal }, async (test) => {
      for (const [name, run] of pending.splice(0))
        await check(name, () => (hasFailed('self-test') ? skip('mend the above first') : run(test)));
    }).catch((error: unknown) => {
      if (hasCode(error, 'cancelled')) throw error;
      return check(pending.shift()?.[0] ?? 'clean-up', () => toFailure(error));
    });
  }
  for (const [name] of pending) await check(name, () => skip('mend the above first'));
  await check('start', () => (engine && isRoot ? checkStart(paths, engine) : skip('needs root and an engine')));

  if (flags.output) process.stdout.write(`${JSON.stringify(results, null, 2)}\n`);
  if (hasFailed()) process.exitCode = 1;
}

function toFailure(error: unknown): DoctorResult {
  // A hint's advice to run `lxpod doctor` would be no help here.
  const hint =
    error instanceof LxpodError &&
    error.hint
      ?.split(/(?<=\.) /)
      .filter((each) => !each.includes('doctor'))
      .join(' ');
  return fail([errorMessage(error), ...(hint ? [hint] : [])].join('\n'));
}

function formatResult({ status, check, detail, fix }: NamedResult): string {
  const start = `${status.padEnd(5)} ${check.padEnd(16)} `;
  const lines = [...detail.split('\n'), ...(fix ? [`fix: ${fix}`] : [])];
  return start + lines.join(`\n${' '.repeat(start.length)}`);
}
