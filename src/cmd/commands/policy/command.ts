import { type Command, InvalidArgumentError, Option } from 'commander';
import { collect } from '../../cli/flags.ts';
import type { ApplyFlags } from './apply.ts';
import type { FuzzFlags } from './fuzz.ts';
import type { TestFlags } from './test.ts';

const TEST_HELP = `
An expected result that no rule gave is a failure, unless it is skip. It exits with 1 if anything fails.

Examples:
  lxpod policy test policies/
  lxpod policy test -o junit . > results.xml`;

const APPLY_HELP = `
Objects get their defaults first, as in the API. It exits with 1 if a rule fails or can't be evaluated.

Examples:
  lxpod policy apply policies/ --resource pod.yaml
  lxpod policy apply add-labels.yaml -r pod.yaml -o yaml > labelled.yaml
  helm template ./chart | lxpod policy apply policies/ -r - --policy-report`;

const FUZZ_HELP = `
Each finding comes with the smallest object that shows it. It exits with 1 if there is any.

Examples:
  lxpod policy fuzz no-privileged.yaml
  lxpod policy fuzz policies/ --against baseline --save holes/
  lxpod policy fuzz policies/ --sample manifests/ --dict words.dict --seed 7 -o json`;

const wholeNumber =
  (least: number) =>
  (text: string): number => {
    if (/^\d{1,9}$/.test(text) && Number(text) >= least) return Number(text);
    throw new InvalidArgumentError(`It must be a whole number from ${least} to 999999999.`);
  };

const outputOption = (...formats: string[]): Option =>
  new Option('-o, --output <format>', 'how to print the results').choices(['text', ...formats]).default('text');

export function register(program: Command): void {
  const policy = program
    .command('policy')
    .description('test and try Kyverno policies, with no root, engine or network');

  policy
    .command('test')
    .summary('run Kyverno tests')
    .description('Run every kyverno-test.yaml below the directories, in hidden directories too.')
    .argument('[path...]', 'directories, or test files', ['.'])
    .addOption(outputOption('json', 'junit'))
    .addHelpText('after', TEST_HELP)
    .action(async (paths: string[], flags: TestFlags) => (await import('./test.ts')).test(paths, flags));

  policy
    .command('apply')
    .summary('show what policies do to objects')
    .description('Print what each rule says of each object, and the objects that are mutated or generated.')
    .argument('<policy...>', 'files or directories of policies, with their exceptions, bindings and parameters')
    .option('-r, --resource <path>', 'objects to evaluate: a file, a directory, or - for stdin (repeatable)', collect)
    .option('-f, --values-file <file>', "variables and Namespaces' labels, in a Values file")
    .option('-u, --userinfo <file>', 'who sends the objects, in a UserInfo file')
    .option('--context-file <file>', 'objects and images for rules to look up, in a Context file')
    .option('-p, --policy-report', 'print a PolicyReport')
    .option('--audit-warn', "count a failure that wouldn't refuse the object as a warning")
    .addOption(outputOption('json', 'yaml'))
    .addHelpText('after', APPLY_HELP)
    .action(async (paths: string[], flags: ApplyFlags) => (await import('./apply.ts')).apply(paths, flags));

  policy
    .command('fuzz')
    .summary('look for objects that slip past policies')
    .description('Generate valid objects of the kinds that the policies match, and report bypasses and errors.')
    .argument('<policy...>', 'files or directories of policies, with their exceptions, bindings and parameters')
    .addOption(
      new Option('--against <standard>', 'also report admitted Pods that this standard refuses').choices([
        'baseline',
        'restricted',
      ]),
    )
    .option('--sample <path>', 'manifests to start from, and CRDs: a file or a directory (repeatable)', collect)
    .option('--dict <file>', "a libFuzzer dictionary to use instead of the schema's names (repeatable)", collect)
    .option('--seed <number>', 'the same seed repeats a run', wholeNumber(0), 1)
    .option('--runs <number>', 'about how many objects to try', wholeNumber(1), 8000)
    .option('--save <directory>', 'write each finding there as a Kyverno test')
    .addOption(outputOption('json'))
    .addHelpText('after', FUZZ_HELP)
    .action(async (paths: string[], flags: FuzzFlags) => (await import('./fuzz.ts')).fuzz(paths, flags));
}
