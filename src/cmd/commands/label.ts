import type { Command } from 'commander';

import { LxpodError } from '../../base/errors.ts';
import { hasReason } from '../../client/status-error.ts';
import type { KubeObject } from '../../kube/types/kinds.ts';
import { addApiCommand, addSelectorFlags, DRY_RUN_SUFFIX, dryRunOption, type DryRunStrategy } from '../cli/flags.ts';
import { printNotice, reportError, printLine } from '../cli/messages.ts';
import { getPrinter, qualifiedName } from '../cli/printers/printers.ts';
import {
  fetchObjects,
  resolveTargets,
  type ResourceInfo,
  noResourcesMessage,
  requireNameOrSelector,
  type BuilderFlags,
} from '../cli/resource/builder.ts';
import { withApi } from '../cli/resource/connect.ts';

export function register(program: Command): void {
  addSelectorFlags(
    addApiCommand(program, 'label', ['node --all disk=ssd', 'pod web tier=front --overwrite', 'pod web tier-']),
  )
    .description("Set or remove labels, on the host's Node too.")
    .argument('[arguments...]', 'the objects, then KEY=VALUE to set a label and KEY- to remove one')
    .option('--all', 'every object of the type in the namespace')
    .option('--overwrite', 'change a label that has a value already')
    .option('--list', 'print the labels')
    .option('-o, --output <format>', 'print the objects as json, yaml, name or jsonpath=TEMPLATE')
    .addOption(dryRunOption())
    .action(async (args: string[], options: LabelOptions) => {
      await label(args, options);
    });
}

export interface LabelOptions extends BuilderFlags {
  readonly overwrite?: boolean;
  readonly list?: boolean;
  readonly output?: string;
  readonly dryRun: DryRunStrategy;
}

/** Null removes a label. */
type Changes = Map<string, string | null>;

export async function label(args: readonly string[], options: LabelOptions): Promise<void> {
  const isChange = (arg: string): boolean => arg.includes('=') || arg.endsWith('-');
  const names = args.filter((arg) => !isChange(arg));
  const changes = parseChanges(args.filter(isChange));
  if (changes.size === 0 && !options.list) throw new LxpodError('usage', 'at least one label update is required');
  const format = options.output ? await getPrinter(options.output) : undefined;
  await withApi(async (api) => {
    const targets = await resolveTargets(api, names, options);
    requireNameOrSelector(targets, options);
    const found = await fetchObjects(api, targets, options);
    if (found.length === 0 && !process.exitCode) printNotice(noResourcesMessage(targets, options));
    const labelOne = async (one: ResourceInfo): Promise<void> => {
      const { object, outcome } = await relabel(one, changes, options);
      if (options.list) for (const pair of Object.entries(object.metadata?.labels ?? {})) printLine(pair.join('='));
      else if (format) process.stdout.write(format(object));
      else printLine(`${qualifiedName(object)} ${outcome}${DRY_RUN_SUFFIX[options.dryRun]}`);
    };
    for (const one of found) await labelOne(one).catch(reportError);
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

async function relabel(
  found: ResourceInfo,
  wanted: Changes,
  options: LabelOptions,
): Promise<{ object: KubeObject; outcome: string }> {
  const { resource, name, object } = found;
  const labels = new Map(Object.entries(object.metadata?.labels ?? {}));
  const changes = [...wanted].filter(([key, value]) => value !== (labels.get(key) ?? null));
  for (const [key, value] of changes) {
    if (value === null) labels.delete(key);
    else if (options.overwrite || !labels.has(key)) labels.set(key, value);
    else throw new LxpodError('exists', `'${key}' already has a value (${labels.get(key)}), and --overwrite is false`);
  }
  if (changes.length === 0) return { object, outcome: 'not labeled' };
  const outcome = changes.every(([, value]) => value === null) ? 'unlabeled' : 'labeled';
  if (options.dryRun === 'client') {
    return { object: { ...object, metadata: { ...object.metadata, labels: Object.fromEntries(labels) } }, outcome };
  }
  // The version keeps us from overwriting a label that was set after we looked.
  const metadata = { resourceVersion: object.metadata?.resourceVersion, labels: Object.fromEntries(changes) };
  try {
    return { object: await resource.patch(name, { metadata }, { dryRun: options.dryRun === 'server' }), outcome };
  } catch (error) {
    if (!hasReason(error, 'Conflict')) throw error;
    return relabel({ ...found, object: await resource.get(name) }, wanted, options);
  }
}
