import { type Command, Option } from 'commander';

const EXAMPLES = `
Examples:
  lxpod fields
  lxpod fields containers.securityContext
  lxpod fields --status refused -o json`;

export function addFieldsCommand(program: Command): void {
  program
    .command('fields')
    .summary('list which PodSpec fields take effect, and how')
    .description(
      'List the fields of a PodSpec in Kubernetes 1.34. Each works, has no meaning on one machine, or is refused. ' +
        'One that does not work stands for all that is nested in it.',
    )
    .argument('[field]', 'only this field and those nested in it')
    .addOption(
      new Option('--status <status>', 'only those with this status').choices(['works', 'no-meaning', 'refused']),
    )
    .addOption(new Option('-o, --output <format>', 'in place of the table').choices(['json']))
    .addHelpText('after', EXAMPLES)
    .action(async (field: string | undefined, flags: { status?: string; output?: 'json' }) => {
      const { describeFields } = await import('../fields-describe.ts');
      process.stdout.write(describeFields({ field, ...flags }));
    });
}
