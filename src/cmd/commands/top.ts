import { Argument, type Command, Option } from 'commander';
import { LxpodError } from '../../base/errors.ts';
import type { Client, Resource } from '../../client/client.ts';
import { quantityMillis, quantityValue } from '../../kube/machinery/quantity.ts';
import { NODES } from '../../kube/types/core.ts';
import { NODE_METRICS, POD_METRICS, type Usage } from '../../kube/types/metrics.ts';
import { addApiCommand } from '../cli/flags.ts';
import { printNotice } from '../cli/messages.ts';
import { printTable } from '../cli/printers/tab-writer.ts';
import { type BuilderFlags, namespaceOf, noResourcesMessage } from '../cli/resource/builder.ts';
import { withApi } from '../cli/resource/connect.ts';

export function register(program: Command): void {
  addApiCommand(program, 'top', ['pods --sort-by memory', 'pod web --containers', 'node'])
    .description('Show how much CPU and memory Pods or the host use.')
    .addArgument(new Argument('<type>').choices(['pod', 'pods', 'po', 'node', 'nodes', 'no']))
    .argument('[name]')
    .option('-A, --all-namespaces', 'look in every namespace')
    .option('-l, --selector <labels>', 'only objects with these labels')
    .option('--field-selector <fields>', 'only objects with this name or namespace')
    .option('--containers', 'print a line for each container')
    .option('--sum', 'add a line with the totals')
    .addOption(new Option('--sort-by <resource>', 'sort by this usage, largest first').choices(['cpu', 'memory']))
    .option('--no-headers', 'omit the header line')
    .action(top);
}

interface TopFlags extends BuilderFlags {
  readonly containers?: boolean;
  readonly sum?: boolean;
  readonly sortBy?: keyof Usage;
  readonly headers: boolean;
}

/** CPU in millicores, and memory in bytes. */
type Amounts = Record<keyof Usage, number>;

function top(type: string, name: string | undefined, flags: TopFlags): Promise<void> {
  return withApi(({ client }) => (type.startsWith('po') ? topPods : topNodes)(client, name, flags));
}

async function topPods(client: Client, name: string | undefined, flags: TopFlags): Promise<void> {
  const resource = client.resource(POD_METRICS, flags.allNamespaces ? undefined : namespaceOf(flags));
  const pods = await fetchMetrics(resource, name, flags);
  if (pods.length === 0) return printNotice(noResourcesMessage([{ resource }], flags));
  const lines = pods.flatMap(({ metadata: { namespace = '', name: pod = '' } = {}, containers }) => {
    const names = flags.allNamespaces ? [namespace, pod] : [pod];
    if (!flags.containers) return [{ names, ...total(containers.map(({ usage }) => amounts(usage))) }];
    return containers.map((container) => ({ names: [...names, container.name], ...amounts(container.usage) }));
  });
  const { sortBy } = flags;
  if (sortBy) lines.sort((a, b) => b[sortBy] - a[sortBy]);
  const headers = [...(flags.allNamespaces ? ['NAMESPACE'] : []), ...(flags.containers ? ['POD'] : []), 'NAME'];
  const blanks = headers.map(() => '');
  const rows = lines.map((line) => [...line.names, ...cells(line)]);
  if (flags.headers) rows.unshift([...headers, 'CPU(cores)', 'MEMORY(bytes)']);
  if (flags.sum) rows.push([...blanks, '________', '________'], [...blanks, ...cells(total(lines))]);
  printTable(rows);
}

async function topNodes(client: Client, name: string | undefined, flags: TopFlags): Promise<void> {
  const rows = flags.headers ? [['NAME', 'CPU(cores)', 'CPU(%)', 'MEMORY(bytes)', 'MEMORY(%)']] : [];
  const metrics = await fetchMetrics(client.resource(NODE_METRICS), name, flags);
  for (const { metadata: { name: node = '' } = {}, usage } of metrics) {
    const { allocatable } = (await client.resource(NODES).get(node)).status ?? {};
    const [used, available] = [amounts(usage), amounts({ cpu: '0', memory: '0', ...allocatable })];
    const share = (key: keyof Usage): string =>
      available[key] ? `${Math.floor((100 * used[key]) / available[key])}%` : '<unknown>';
    const [cpu, memory] = cells(used);
    rows.push([node, cpu, share('cpu'), memory, share('memory')]);
  }
  printTable(rows);
}

async function fetchMetrics<T>(resource: Resource<T>, name: string | undefined, flags: TopFlags): Promise<T[]> {
  const { selector: labelSelector, fieldSelector } = flags;
  if (name === undefined) return (await resource.list({ labelSelector, fieldSelector })).items;
  if (labelSelector || fieldSelector || flags.allNamespaces) {
    throw new LxpodError('usage', 'give either a name, or a selector or --all-namespaces');
  }
  return [await resource.get(name)];
}

function amounts({ cpu, memory }: Usage): Amounts {
  return { cpu: quantityMillis(cpu), memory: quantityValue(memory) };
}

function total(parts: readonly Amounts[]): Amounts {
  return parts.reduce((a, b) => ({ cpu: a.cpu + b.cpu, memory: a.memory + b.memory }), { cpu: 0, memory: 0 });
}

function cells({ cpu, memory }: Amounts): [cpu: string, memory: string] {
  return [`${cpu}m`, `${Math.floor(memory / 2 ** 20)}Mi`];
}
