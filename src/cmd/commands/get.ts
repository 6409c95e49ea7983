import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';

import { LxpodError } from '../../base/errors.ts';
import type { KubeObject } from '../../kube/types/kinds.ts';
import { type Table, TABLE_MEDIA_TYPE } from '../../kube/types/types.ts';
import { addApiCommand, parseListFlag, addSelectorFlags } from '../cli/flags.ts';
import { printNotice } from '../cli/messages.ts';
import { escapeForTerminal } from '../cli/printers/escape.ts';
import { getPrinter, type Printer, qualifiedKind } from '../cli/printers/printers.ts';
import { createSorter } from '../cli/printers/sorter.ts';
import { TablePrinter } from '../cli/printers/table.ts';
import {
  fetchObjects,
  resolveTargets,
  handleNotFound,
  noResourcesMessage,
  type BuilderFlags,
  type Target,
} from '../cli/resource/builder.ts';
import { type Connection, withApi } from '../cli/resource/connect.ts';

export function register(program: Command): void {
  const command = addApiCommand(program, 'get', [
    'pods -o wide',
    'pods,configmaps -A -l app=web',
    "pod web -o jsonpath='{.status.podIP}'",
    'events --sort-by .lastTimestamp',
  ]);
  addSelectorFlags(command)
    .description('List objects, or print them in full.')
    .argument('[objects...]', 'TYPE[,TYPE...] [NAME...], or TYPE/NAME...')
    .option('-o, --output <format>', 'wide, json, yaml, name, jsonpath=TEMPLATE or custom-columns=HEADER:PATH,...')
    .option('-w, --watch', 'go on, and print each change')
    .option('--watch-only', 'print only the changes')
    .option('--output-watch-events', 'say whether each change added, modified or deleted its object')
    .option('--sort-by <path>', 'sort by a field, such as .metadata.creationTimestamp')
    .option('-L, --label-columns <keys>', 'add a column for each of these labels', parseListFlag)
    .option('--show-labels', 'add a column with all labels')
    .option('--show-managed-fields', 'keep metadata.managedFields in json and yaml')
    .option('--show-kind', 'put the kind before each name')
    .option('--no-headers', 'leave out the line of headers')
    .option('--ignore-not-found', 'succeed although an object is missing')
    .option('--raw <path>', "print the API's answer at this path, such as /version")
    .action(async (args: string[], options: GetOptions) => {
      await get(args, options);
    });
}

export interface GetOptions extends BuilderFlags {
  readonly output?: string;
  readonly watch?: boolean;
  readonly watchOnly?: boolean;
  readonly outputWatchEvents?: boolean;
  readonly sortBy?: string;
  readonly labelColumns?: readonly string[];
  readonly showLabels?: boolean;
  readonly showManagedFields?: boolean;
  readonly showKind?: boolean;
  readonly headers: boolean;
  readonly raw?: string;
}

export async function get(args: readonly string[], options: GetOptions): Promise<void> {
  const { output, raw } = options;
  if (raw !== undefined && (args.length > 0 || !raw.startsWith('/'))) {
    throw new LxpodError('usage', '--raw takes a path that begins with a slash, and no arguments');
  }
  const format = !output || output === 'wide' ? undefined : await getPrinter(output, options);
  await withApi(async (api) => {
    if (raw) return pipeline(await api.client.stream({ path: raw }), escapeForTerminal(process.stdout), process.stdout);
    const targets = await resolveTargets(api, args, options);
    if (options.watch || options.watchOnly) await watch(api, targets, format, options);
    else if (format) await printObjects(api, targets, format, options);
    else await printTables(api, targets, options);
  });
}

async function printObjects(api: Connection, targets: Target[], format: Printer, options: GetOptions): Promise<void> {
  const found = await fetchObjects(api, targets, options);
  const objects = createSorter(options.sortBy)(found, ({ object }) => object).map(({ object }) => object);
  const [first] = objects;
  const namesOne = targets.length === 1 && targets[0]?.name !== undefined;
  if (!first && (namesOne || options.ignoreNotFound)) return;
  process.stdout.write(format(namesOne && first ? first : objects));
}

async function printTables(api: Connection, targets: Target[], options: GetOptions): Promise<void> {
  const sort = createSorter(options.sortBy);
  const byKind = new Map<string, { target: Target; table: Table }>();
  for (const target of targets) {
    const table = await fetchTable(api, target, options).catch(handleNotFound(options));
    if (!table) continue;
    const kind = qualifiedKind(target.resource.type);
    const earlier = byKind.get(kind)?.table.rows ?? [];
    byKind.set(kind, { target, table: { ...table, rows: [...earlier, ...table.rows] } });
  }
  const showKind = options.showKind || new Set(targets.map(({ resource }) => resource.type.kind)).size > 1;
  const texts = [...byKind.values()].map(({ target, table }) =>
    printerFor(target, { ...options, showKind }).format({ ...table, rows: sort(table.rows, ({ object }) => object) }),
  );
  const text = texts.filter(Boolean).join(options.headers ? '\n' : '');
  process.stdout.write(text);
  if (!text && !process.exitCode && !options.ignoreNotFound) printNotice(noResourcesMessage(targets, options));
}

function fetchTable(
  { client }: Connection,
  { resource, name, selection }: Target,
  options: GetOptions,
): Promise<Table> {
  const needsMetadata = options.allNamespaces || options.showLabels || options.labelColumns;
  const includeObject = options.sortBy ? 'Object' : needsMetadata ? 'Metadata' : 'None';
  return client.json({ path: resource.path(name), query: { ...selection, includeObject }, accept: TABLE_MEDIA_TYPE });
}

function printerFor({ resource: { type } }: Target, options: GetOptions): TablePrinter {
  return new TablePrinter({
    wide: options.output === 'wide',
    headers: options.headers,
    withNamespace: type.namespaced && options.allNamespaces === true,
    namePrefix: options.showKind ? `${qualifiedKind(type)}/` : '',
    labelColumns: options.labelColumns ?? [],
    showLabels: options.showLabels === true,
  });
}

async function watch(
  api: Connection,
  targets: Target[],
  format: Printer | undefined,
  options: GetOptions,
): Promise<void> {
  const [target, another] = targets;
  if (!target || another) throw new LxpodError('usage', 'a watch takes one type, or one object');
  const { resource, name } = target;
  const selection = name === undefined ? target.selection : { fieldSelector: `metadata.name=${name}` };
  if (name !== undefined && !options.ignoreNotFound) await resource.get(name);
  const sort = createSorter(options.sortBy);
  const printer = printerFor(target, options);
  const print = (type: string, object: KubeObject): void => {
    const event = options.outputWatchEvents ? type : undefined;
    const document = event ? ({ type, object } as KubeObject) : object;
    process.stdout.write(format ? format(document) : printer.format(object as Table, event));
  };

  let resourceVersion: string | undefined;
  if (format) {
    const list = await resource.list(selection);
    resourceVersion = list.metadata.resourceVersion;
    if (!options.watchOnly) for (const object of sort(list.items, (item) => item)) print('ADDED', object);
  } else {
    const table = await fetchTable(api, { resource, selection }, options);
    resourceVersion = table.metadata.resourceVersion;
    const rows = options.watchOnly ? [] : sort(table.rows, ({ object }) => object);
    print('ADDED', { ...table, rows } as Table);
  }
  // The server ends each watch after a while.
  for (;;) {
    const accept = format ? undefined : TABLE_MEDIA_TYPE;
    for await (const { type, object } of resource.watch({ ...selection, resourceVersion, accept })) {
      resourceVersion = object.metadata?.resourceVersion;
      if (type !== 'BOOKMARK') print(type, object);
    }
  }
}
