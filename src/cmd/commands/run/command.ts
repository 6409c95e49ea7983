import type { Command } from 'commander';
import type { EngineKind } from '../../../runtime/engine/discover.ts';
import { collect, engineOption } from '../../cli/flags.ts';

const DESCRIPTION = `Run Pods or workloads in the foreground, with the other objects in the same files.

Ctrl-C stops the Pods with their grace period, and a second one kills them. The exit code is the first failing \
container's. Only cached images stay behind.

Files with more than Pods, ConfigMaps and Secrets, and Pods that ask for a token, run through the daemon, which is \
started if need be. Their Jobs end the run; without any, it lasts until Ctrl-C.`;

const EXAMPLES = `
Examples:
  lxpod run pod.yaml
  lxpod run config.yaml pod.yaml --engine lxd
  lxpod run --policy policies/ pod.yaml
  kubectl run hello --image busybox --restart Never --dry-run=client -o yaml -- echo hello | lxpod run -`;

export function register(program: Command): void {
  program
    .command('run')
    .description(DESCRIPTION)
    .argument('<file...>', 'manifests, folders of them, or - for standard input')
    .option('--policy <path>', 'a file or folder of policies that the objects must pass (repeatable)', collect)
    .addOption(engineOption())
    .addHelpText('after', EXAMPLES)
    .action(async (files: string[], flags: { engine?: EngineKind; policy?: string[] }) => {
      // A daemon that the run starts takes its engine from here.
      if (flags.engine) process.env.LXPOD_ENGINE = flags.engine;
      // The engine answers while the rest loads.
      const { findEngine } = await import('../../../runtime/engine/engine.ts');
      const engine = findEngine(flags.engine);
      engine.catch(() => {});
      const { runFiles } = await import('./run.ts');
      process.exitCode = await runFiles(files, engine, flags.policy);
    });
}
