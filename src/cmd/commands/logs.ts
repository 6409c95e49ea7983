import { pipeline } from 'node:stream/promises';
import { type Command, Option } from 'commander';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { Query } from '../../client/client.ts';
import { type Pod, PODS } from '../../kube/types/core.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { addApiCommand, parseDurationFlag, parseIntegerFlag } from '../cli/flags.ts';
import { printNotice, reportError } from '../cli/messages.ts';
import { escapeForTerminal } from '../cli/printers/escape.ts';
import { namespaceOf } from '../cli/resource/builder.ts';
import { type Connection, withApi } from '../cli/resource/connect.ts';
import { containerNames, findAttachablePod, findContainerName } from '../cli/resource/pods.ts';

export function register(program: Command): void {
  const since = new Option('--since <duration>', 'only lines newer than this, such as 10m');
  addApiCommand(program, 'logs', ['web', 'web -c sidecar -f --tail 20', '-l app=web --all-containers --prefix'])
    .description("Print a container's output.")
    .argument('[pod]', 'NAME or TYPE/NAME')
    .argument('[container]', 'the same as -c')
    .option('-c, --container <name>', 'the container (default: the first)')
    .option('--all-containers', "all the Pod's containers")
    .option('-l, --selector <labels>', 'all Pods with these labels')
    .option('-f, --follow', 'keep printing until the container exits')
    .option('-p, --previous', "print the container's previous run")
    .option('--tail <lines>', 'only the last lines (default: all, or 10 with -l)', parseIntegerFlag)
    .addOption(since.argParser(parseDurationFlag).conflicts('sinceTime'))
    .option('--since-time <time>', 'only lines from this time on, such as 2030-01-31T12:00:00Z')
    .option('--limit-bytes <bytes>', 'stop after this many bytes', parseIntegerFlag)
    .option('--timestamps', 'put the time before each line')
    .option('--prefix', 'put the Pod and the container before each line')
    .option('--ignore-errors', "succeed even if a log can't be read")
    .option('--max-log-requests <count>', 'follow at most this many logs', parseIntegerFlag, 5)
    .action(logs);
}

interface LogsFlags {
  readonly namespace?: string;
  readonly container?: string;
  readonly allContainers?: boolean;
  readonly selector?: string;
  readonly follow?: boolean;
  readonly previous?: boolean;
  readonly tail?: number;
  readonly since?: number;
  readonly sinceTime?: string;
  readonly limitBytes?: number;
  readonly timestamps?: boolean;
  readonly prefix?: boolean;
  readonly ignoreErrors?: boolean;
  readonly maxLogRequests: number;
}

const TIME_WITH_ZONE = /^\d{4}-\d\d-\d\dT.*(Z|[+-]\d\d:\d\d)$/;
/** A longer line is written in pieces, and lines of another log may come between them. */
const MAX_BUFFERED_BYTES = 1024 * 1024;

async function logs(reference: string | undefined, containerArg: string | undefined, flags: LogsFlags): Promise<void> {
  if ((reference === undefined) === (flags.selector === undefined)) {
    throw new LxpodError('usage', 'name either one Pod, or a selector with -l');
  }
  if ([containerArg, flags.container, flags.allContainers].filter(Boolean).length > 1) {
    throw new LxpodError('usage', 'choose the container in one way: by an argument, -c or --all-containers');
  }
  const query = logQuery(flags);
  const namespace = namespaceOf(flags);
  await withApi(async (api) => {
    const sources = (await findPods(api, reference, flags)).flatMap((pod) => {
      const container = containerArg ?? flags.container;
      const containers = flags.allContainers ? containerNames(pod) : [findContainerName(pod, { container })];
      return containers.map((name) => ({ pod: pod.metadata?.name ?? '', container: name }));
    });
    if (sources.length === 0) printNotice(`No resources found in ${namespace} namespace.`);
    if (flags.follow && sources.length > flags.maxLogRequests) {
      const message = `that would follow ${sources.length} logs, and the limit is ${flags.maxLogRequests}`;
      throw new LxpodError('invalid', message, { hint: 'Raise it with --max-log-requests.' });
    }
    const isInterleaved = flags.follow === true && sources.length > 1;
    const print = async ({ pod, container }: (typeof sources)[number]): Promise<void> => {
      const path = api.client.resource(PODS, namespace).path(pod, 'log');
      const log = await api.client.stream({ path, query: { ...query, container } });
      const prefix = flags.prefix ? `[pod/${pod}/${container}] ` : '';
      const chunks = prefix || isInterleaved ? wholeLines(log, prefix) : log;
      const escaper = escapeForTerminal(process.stdout);
      await pipeline(chunks, escaper, process.stdout, { end: false }).catch((cause: unknown) => {
        throw new LxpodError('unavailable', `the log of ${pod} was cut off: ${errorMessage(cause)}`, { cause });
      });
    };
    const noteError = (error: unknown): void => printNotice(`error: ${errorMessage(error)}`);
    const onError = flags.ignoreErrors ? noteError : reportError;
    // Each log adds its own listeners to stdout.
    process.stdout.setMaxListeners(0);
    if (isInterleaved) await Promise.all(sources.map((source) => print(source).catch(onError)));
    else for (const source of sources) await print(source).catch(onError);
  });
}

async function findPods(api: Connection, reference: string | undefined, flags: LogsFlags): Promise<Pod[]> {
  const namespace = namespaceOf(flags);
  if (reference !== undefined) return [(await findAttachablePod(api, reference, namespace)).pod];
  return (await api.client.resource(PODS, namespace).list({ labelSelector: flags.selector })).items;
}

function logQuery({ follow, previous, timestamps, limitBytes, since, sinceTime, tail, selector }: LogsFlags): Query {
  const lines = tail ?? (selector === undefined ? -1 : 10);
  if (sinceTime !== undefined && (!TIME_WITH_ZONE.test(sinceTime) || Number.isNaN(Date.parse(sinceTime)))) {
    const message = `--since-time takes a time with its zone, such as ${timestamp()}, not "${sinceTime}"`;
    throw new LxpodError('usage', message);
  }
  return {
    follow,
    previous,
    timestamps,
    sinceTime,
    limitBytes: limitBytes || undefined,
    sinceSeconds: since ? Math.ceil(since / 1000) : undefined,
    tailLines: lines === -1 ? undefined : lines,
  };
}

/** Yields prefixed whole lines, so that concurrent logs don't mix within a line. Latin-1 preserves every byte. */
async function* wholeLines(log: AsyncIterable<Buffer>, prefix: string): AsyncGenerator<Buffer> {
  let buffered = prefix;
  let isMidLine = false;
  for await (const chunk of log) {
    const text = chunk.toString('latin1');
    isMidLine = !text.endsWith('\n');
    buffered += text.replaceAll('\n', `\n${prefix}`);
    const whole = buffered.lastIndexOf('\n') + 1;
    const end = buffered.length - whole > MAX_BUFFERED_BYTES ? buffered.length : whole;
    if (end > 0) yield Buffer.from(buffered.slice(0, end), 'latin1');
    buffered = buffered.slice(end);
  }
  if (isMidLine) yield Buffer.from(`${buffered}\n`, 'latin1');
}
