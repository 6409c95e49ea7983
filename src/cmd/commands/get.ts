import { pipeline } from 'node:stream/promises';
import type { Command } from 'commander';
import { LxpodError } from '../../base/errors.ts';
import type { Client } from '../../client/client.ts';
import { qualifiedKind } from '../../kube/types/group-version.ts';
import { type KubeObject, type Table, TABLE_MEDIA_TYPE } from '../../kube/types/meta.ts';
import { addApiCommand, addSelectorFlags, parseListFlag } from '../cli/flags.ts';
import { escapeForTerminal } from '../cli/printers/escape.ts';
import { getPrinter, type Printer } from '../cli/printers/printers.ts';
import { createSorter, type TableFlags, TablePrinter } from '../cli/printers/table.ts';
import { type BuilderFlags, type Selection, selectorsOf, type Target, withSelection } from '../cli/resource/builder.ts';
import { withApi } from '../cli/resource/connect.ts';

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
    .option('-w, --watch', 'after listing, print each change')
    .option('--watch-only', 'print only the changes')
    .option('--output-watch-events', 'show whether each change added, modified or deleted its object')
    .option('--sort-by <path>', 'sort by a field, such as .metadata.creationTimestamp')
    .option('-L, --label-columns <keys>', 'add a column for each of these labels', parseListFlag)
    .option('--show-labels', 'add a column with all labels')
    .option('--show-managed-fields', 'keep metadata.managedFields in json and yaml')
    .option('--show-kind', 'put the kind before each name')
    .option('--no-headers', 'omit the header line')
    .option('--ignore-not-found', 'succeed even if an object does not exist')
    .option('--raw <path>', "print the API's response for this path, such as /version")
    .action(get);
}

interface GetFlags extends BuilderFlags, TableFlags {
  readonly watch?: boolean;
  readonly watchOnly?: boolean;
  readonly outputWatchEvents?: boolean;
  readonly sortBy?: string;
  readonly showManagedFields?: boolean;
  readonly raw?: string;
}

async function get(args: readonly string[], flags: GetFlags): Promise<void> {
  const { output, raw } = flags;
  if (raw !== undefined && (args.length > 0 || !raw.startsWith('/'))) {
    throw new LxpodError('usage', '--raw takes a path that begins with a slash, and no arguments');
  }
  const printer = !output || output === 'wide' ? undefined : await getPrinter(output, flags);
  if (raw) return withApi(({ client }) => printRaw(client, raw));
  await withSelection(args, flags, (selection) => {
    if (flags.watch || flags.watchOnly) return watch(selection, printer, flags);
    return printer ? printObjects(selection, printer, flags) : printTables(selection, flags);
  });
}

async function printRaw(client: Client, path: string): Promise<void> {
  await pipeline(await client.stream({ path }), escapeForTerminal(process.stdout), process.stdout);
}

async function printObjects(selection: Selection, printer: Printer, flags: GetFlags): Promise<void> {
  const objects = createSorter(flags.sortBy)(await selection.fetch(), ({ object }) => object).map(
    ({ object }) => object,
  );
  const [first] = objects;
  const isSingleObject = selection.targets.length === 1 && selection.targets[0]?.name !== undefined;
  if (!first && (isSingleObject || flags.ignoreNotFound)) return;
  process.stdout.write(printer(isSingleObject && first ? first : objects));
}

/** Prints one table for each kind. The API server chooses the columns. */
async function printTables(selection: Selection, flags: GetFlags): Promise<void> {
  const { client, targets } = selection;
  const sort = createSorter(flags.sortBy);
  const byKind = new Map<string, { target: Target; table: Table }>();
  for (const target of targets) {
    const table = await fetchTable(client, target, flags).catch(selection.onNotFound);
    if (!table) continue;
    const kind = qualifiedKind(target.resource.type);
    const earlier = byKind.get(kind)?.table.rows ?? [];
    byKind.set(kind, { target, table: { ...table, rows: [...earlier, ...table.rows] } });
  }
  const showKind = flags.showKind || new Set(targets.map(({ resource }) => resource.type.kind)).size > 1;
  const texts = [...byKind.values()].map(({ target, table }) => {
    const rows = sort(table.rows, ({ object }) => object);
    return new TablePrinter(target.resource.type, { ...flags, showKind }).format({ ...table, rows });
  });
  const text = texts.filter(Boolean).join(flags.headers ? '\n' : '');
  process.stdout.write(text);
  if (!text && !flags.ignoreNotFound) selection.reportEmpty();
}

function fetchTable(client: Client, { resource, name, selectors }: Target, flags: GetFlags): Promise<Table> {
  const needsMetadata = flags.allNamespaces || flags.showLabels || flags.labelColumns;
  const includeObject = flags.sortBy ? 'Object' : needsMetadata ? 'Metadata' : 'None';
  return client.json({ path: resource.path(name), query: { ...selectors, includeObject }, accept: TABLE_MEDIA_TYPE });
}

async function watch({ client, targets }: Selection, printer: Printer | undefined, flags: GetFlags): Promise<void> {
  const [target, another] = targets;
  if (!target || another) throw new LxpodError('usage', 'a watch takes one type, or one object');
  const { resource, name } = target;
  const selectors = selectorsOf(target);
  if (name !== undefined && !flags.ignoreNotFound) await resource.get(name);
  const sort = createSorter(flags.sortBy);
  const tablePrinter = new TablePrinter(resource.type, flags);
  const print = (type: string, object: KubeObject): void => {
    const event = flags.outputWatchEvents ? type : undefined;
    const document = event ? ({ type, object } as KubeObject) : object;
    process.stdout.write(printer ? printer(document) : tablePrinter.format(object as Table, event));
  };

  let resourceVersion: string | undefined;
  if (printer) {
    const list = await resource.list(selectors);
    resourceVersion = list.metadata.resourceVersion;
    if (!flags.watchOnly) for (const object of sort(list.items, (item) => item)) print('ADDED', object);
  } else {
    const table = await fetchTable(client, { resource, selectors }, flags);
    resourceVersion = table.metadata.resourceVersion;
    const rows = flags.watchOnly ? [] : sort(table.rows, ({ object }) => object);
    print('ADDED', { ...table, rows } as Table);
  }
  // The server closes each watch after a while, so it is resumed from the last version seen.
  for (;;) {
    const accept = printer ? undefined : TABLE_MEDIA_TYPE;
    for await (const { type, object } of resource.watch({ ...selectors, resourceVersion, accept })) {
      resourceVersion = object.metadata?.resourceVersion;
      if (type !== 'BOOKMARK') print(type, object);
    }
  }
}
