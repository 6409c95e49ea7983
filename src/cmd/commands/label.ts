import type { Command } from 'commander';
import { LxpodError } from '../../base/errors.ts';
import { hasReason } from '../../client/status-error.ts';
import { addApiCommand, addSelectorFlags, allOption, dryRunOption, outputOption } from '../cli/flags.ts';
import { printLine, reportError } from '../cli/messages.ts';
import { getResultPrinter, type ResultFlags } from '../cli/printers/printers.ts';
import { type BuilderFlags, type ResourceInfo, withSelection } from '../cli/resource/builder.ts';
import type { OperationResult } from '../cli/resource/workloads.ts';

export function register(program: Command): void {
  const examples = ['node --all disk=ssd', 'pod web tier=front --overwrite', 'pod web tier-'];
  addSelectorFlags(addApiCommand(program, 'label', examples))
    .description("Set or remove labels on objects, including the host's Node.")
    .argument('[arguments...]', 'the objects, then KEY=VALUE to set a label and KEY- to remove one')
    .addOption(allOption())
    .option('--overwrite', 'allow changing a label that already has a value')
    .option('--list', 'print the labels')
    .addOption(outputOption())
    .addOption(dryRunOption())
    .action(label);
}

interface LabelFlags extends BuilderFlags, ResultFlags {
  readonly overwrite?: boolean;
  readonly list?: boolean;
}

/** The new value of each label. `null` removes the label. */
type Changes = Map<string, string | null>;

async function label(args: readonly string[], flags: LabelFlags): Promise<void> {
  const isChange = (arg: string): boolean => arg.includes('=') || arg.endsWith('-');
  const names = args.filter((arg) => !isChange(arg));
  const changes = parseChanges(args.filter(isChange));
  if (changes.size === 0 && !flags.list) throw new LxpodError('usage', 'at least one label update is required');
  const printResult = await getResultPrinter(flags);
  await withSelection(names, flags, async (selection) => {
    const found = await selection.requireNameOrSelector().fetch();
    if (found.length === 0) selection.reportEmpty();
    const labelOne = async (info: ResourceInfo): Promise<void> => {
      const { object, outcome } = await relabel(info, changes, flags);
      if (flags.list) for (const pair of Object.entries(object.metadata?.labels ?? {})) printLine(pair.join('='));
      else printResult(object, outcome);
    };
    for (const info of found) await labelOne(info).catch(reportError);
  });
}

function parseChanges(args: readonly string[]): Changes {
  const changes: Changes = new Map();
  for (const arg of args) {
    const [, key, value = null] = /^([^=]+)(?:=(.*)|-)$/s.exec(arg) ?? [];
    if (!key) throw new LxpodError('usage', `invalid label spec: ${arg}`);
    if (changes.has(key) && changes.get(key) !== value)
      throw new LxpodError('usage', `the label ${key} is named twice`);
    changes.set(key, value);
  }
  return changes;
}

async function relabel(info: ResourceInfo, wanted: Changes, flags: LabelFlags): Promise<OperationResult> {
  const { resource, name, object } = info;
  const labels = new Map(Object.entries(object.metadata?.labels ?? {}));
  const changes = [...wanted].filter(([key, value]) => value !== (labels.get(key) ?? null));
  for (const [key, value] of changes) {
    if (value === null) labels.delete(key);
    else if (flags.overwrite || !labels.has(key)) labels.set(key, value);
    else throw new LxpodError('exists', `'${key}' already has a value (${labels.get(key)}), and --overwrite is false`);
  }
  if (changes.length === 0) return { object, outcome: 'not labeled' };
  const outcome = changes.every(([, value]) => value === null) ? 'unlabeled' : 'labeled';
  if (flags.dryRun === 'client') {
    return { object: { ...object, metadata: { ...object.metadata, labels: Object.fromEntries(labels) } }, outcome };
  }
  // The resourceVersion keeps the patch from overwriting a label that was set since the object was read.
  const metadata = { resourceVersion: object.metadata?.resourceVersion, labels: Object.fromEntries(changes) };
  try {
    return { object: await resource.patch(name, { metadata }, { dryRun: flags.dryRun === 'server' }), outcome };
  } catch (error) {
    if (!hasReason(error, 'Conflict')) throw error;
    return relabel({ ...info, object: await resource.get(name) }, wanted, flags);
  }
}
