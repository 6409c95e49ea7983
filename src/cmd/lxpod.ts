// The `lxpod` program: the list of its commands. Each one is declared in commands/NAME.ts or commands/NAME/command.ts.
import type { Command } from 'commander';
import { moveNamespaceAfterCommand } from './cli/flags.ts';
import { createProgram, main } from './cli/program.ts';

interface CommandEntry {
  /** The command's line in `lxpod --help`. */
  readonly summary: string;
  /** Imports the command's module. Its `register` adds the command, with its flags and its action, to the program. */
  readonly load: () => Promise<{ register(program: Command): void }>;
}

/** The commands by name, under their headings in `lxpod --help`. */
const COMMAND_GROUPS: Readonly<Record<string, Readonly<Record<string, CommandEntry>>>> = {
  'Run and change objects:': {
    run: { summary: 'run Pods or workloads in the foreground', load: () => import('./commands/run/command.ts') },
    apply: { summary: 'create or update objects', load: () => import('./commands/apply/command.ts') },
    adopt: { summary: "turn an engine's instance into a manifest", load: () => import('./commands/adopt/command.ts') },
    delete: { summary: 'delete objects', load: () => import('./commands/delete.ts') },
    label: { summary: 'set or remove labels', load: () => import('./commands/label.ts') },
    scale: { summary: "set a workload's number of Pods", load: () => import('./commands/scale.ts') },
    rollout: { summary: 'follow, undo or restart a rollout', load: () => import('./commands/rollout/command.ts') },
    wait: { summary: 'wait for a condition', load: () => import('./commands/wait.ts') },
  },
  'Inspect and debug:': {
    get: { summary: 'list objects', load: () => import('./commands/get.ts') },
    describe: { summary: 'show objects in detail', load: () => import('./commands/describe/command.ts') },
    logs: { summary: "print a container's output", load: () => import('./commands/logs.ts') },
    exec: { summary: 'run a command in a container', load: () => import('./commands/exec.ts') },
    attach: { summary: "connect to a container's main process", load: () => import('./commands/exec.ts') },
    cp: { summary: 'copy files to or from a container', load: () => import('./commands/cp/command.ts') },
    'port-forward': { summary: 'forward local ports to a Pod', load: () => import('./commands/port-forward.ts') },
    top: { summary: 'show CPU and memory usage', load: () => import('./commands/top.ts') },
    auth: { summary: 'ask what an account may do', load: () => import('./commands/auth.ts') },
  },
  'Check manifests:': {
    check: {
      summary: 'say whether a cluster would accept manifests',
      load: () => import('./commands/check/command.ts'),
    },
    policy: { summary: 'test, try and fuzz Kyverno policies', load: () => import('./commands/policy/command.ts') },
    fields: { summary: 'list which PodSpec fields take effect', load: () => import('./commands/fields.ts') },
  },
  'Protect data:': {
    backup: {
      summary: "write a namespace's objects and data to an archive",
      load: () => import('./commands/backup/command.ts'),
    },
    restore: { summary: 'restore a namespace from an archive', load: () => import('./commands/backup/command.ts') },
    snapshot: { summary: 'manage snapshots of claims and roots', load: () => import('./commands/snapshot/command.ts') },
  },
  'Manage the host:': {
    serve: { summary: 'run the daemon', load: () => import('./commands/serve.ts') },
    kubeconfig: { summary: 'print a configuration for kubectl', load: () => import('./commands/kubeconfig.ts') },
    image: { summary: 'pull, list, import, publish and remove images', load: () => import('./commands/image.ts') },
    doctor: { summary: 'check what this host lacks', load: () => import('./commands/doctor/command.ts') },
    recover: { summary: "repair the API's store", load: () => import('./commands/recover/command.ts') },
    reset: { summary: 'remove everything that lxpod has created', load: () => import('./commands/reset/command.ts') },
  },
  'Other commands:': {
    redis: {
      summary: 'run RedisEnterpriseCluster manifests on Valkey',
      load: () => import('./commands/redis/command.ts'),
    },
    terraform: {
      summary: 'manage Pods from Terraform and OpenTofu',
      load: () => import('./commands/terraform/command.ts'),
    },
    completion: { summary: 'print a script for shell completion', load: () => import('./commands/completion.ts') },
  },
};

moveNamespaceAfterCommand(process.argv);
const program = createProgram('lxpod').description('Run Kubernetes Pods as LXC containers on LXD or Incus.');
const entries = Object.entries(COMMAND_GROUPS).flatMap(([group, commands]) =>
  Object.entries(commands).map(([name, entry]) => ({ name, group, ...entry })),
);

// To start quickly, only the first command that the arguments name is loaded. The others are placeholders for the help.
const [invoked] = process.argv.slice(2).flatMap((word) => entries.filter(({ name }) => name === word));
(await invoked?.load())?.register(program);
for (const { name, group, summary } of entries) {
  const command = program.commands.find((each) => each.name() === name) ?? program.command(name);
  command.summary(summary).helpGroup(group);
}
program.commandsGroup('Other commands:').helpCommand(true);

// The scripts from `lxpod completion` call this with the words up to the cursor.
program
  .command('__complete', { hidden: true })
  .argument('[words...]')
  .action(async (words: string[]) => (await import('./commands/completion.ts')).printCompletions(program, words));

await main(program);
