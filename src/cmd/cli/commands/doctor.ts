import { type Command, Option } from 'commander';
import { defaultPaths } from '../../../base/host/paths.ts';
import { printable } from '../../../base/terminal.ts';
import type { EngineKind } from '../../../runtime/engine/discover.ts';
import type { Finding } from '../../doctor/finding.ts';
import { engineOption } from '../engine-option.ts';

interface Flags {
  readonly engine?: EngineKind;
  readonly output?: 'json';
}

const EXAMPLES = `
It exits with 1 if a check fails. A warning means that only some Pods will suffer.

Examples:
  sudo lxpod doctor
  sudo lxpod doctor --engine lxd -o json`;

export function addDoctorCommand(program: Command): void {
  program
    .command('doctor')
    .summary('say what this machine lacks')
    .description('Say what this machine lacks and the command that mends it, then start a container as a test.')
    .addOption(engineOption())
    .addOption(new Option('-o, --output <format>', 'in place of the list').choices(['json']))
    .addHelpText('after', EXAMPLES)
    .action(doctor);
}

async function doctor({ engine, output }: Flags): Promise<void> {
  const { examine } = await import('../../doctor/examine.ts');
  const findings: Finding[] = [];
  for await (const finding of examine({ paths: defaultPaths(), engineKind: engine })) {
    findings.push(finding);
    if (!output) process.stdout.write(printable(format(finding)));
  }
  if (output) process.stdout.write(`${JSON.stringify(findings, null, 2)}\n`);
  if (findings.some(({ status }) => status === 'fail')) process.exitCode = 1;
}

function format({ status, check, detail, fix }: Finding): string {
  const start = `${status.padEnd(5)} ${check.padEnd(16)} `;
  const lines = [...detail.split('\n'), ...(fix ? [`fix: ${fix}`] : [])];
  return `${start}${lines.join(`\n${' '.repeat(start.length)}`)}\n`;
}
