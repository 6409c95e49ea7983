import { Transform } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Command } from 'commander';
import type { Session } from '../../base/session.ts';
import type { Pod } from '../../kube/types/core.ts';
import { addApiCommand } from '../cli/flags.ts';
import { printNotice } from '../cli/messages.ts';
import { namespaceOf } from '../cli/resource/builder.ts';
import { withApi } from '../cli/resource/connect.ts';
import { containersOf, findAttachablePod, findContainerName } from '../cli/resource/pods.ts';
import { openSession } from '../cli/resource/streams.ts';

export function register(program: Command): void {
  const exec = withSessionFlags(addApiCommand(program, 'exec', ['web -- ls /', '-it web -c app -- sh']))
    .description('Run a command in a container, and exit with its code.')
    .usage('[options] <pod> -- <command...>')
    .argument('<pod>', 'NAME or TYPE/NAME')
    .argument('<command...>')
    .action(async (pod: string, command: string[], flags: SessionFlags) => {
      // Without `--`, a flag that is meant for the command could be taken for one of lxpod's.
      if (process.argv.at(-command.length - 1) !== '--') exec.error('error: put -- between the Pod and the command');
      await runSession(pod, command, flags);
    });
  withSessionFlags(addApiCommand(program, 'attach', ['web', '-it shell']))
    .description("Connect to a container's main process. In a terminal, Ctrl-P Ctrl-Q detaches.")
    .argument('<pod>', 'NAME or TYPE/NAME')
    .action((pod: string, flags: SessionFlags) => runSession(pod, undefined, flags));
}

function withSessionFlags(command: Command): Command {
  return command
    .option('-c, --container <name>', 'the container (default: the first)')
    .option('-i, --stdin', 'pass standard input to the container')
    .option('-t, --tty', 'allocate a terminal')
    .option('-q, --quiet', "print only the container's output");
}

interface SessionFlags {
  readonly namespace?: string;
  readonly container?: string;
  readonly stdin?: boolean;
  readonly tty?: boolean;
  readonly quiet?: boolean;
}

type Streams = Readonly<Record<'stdin' | 'tty', boolean>>;

/** Runs `command` in a container. Without a command, it attaches to the container's main process. */
async function runSession(reference: string, command: string[] | undefined, flags: SessionFlags): Promise<void> {
  const notify = flags.quiet ? (): void => {} : printNotice;
  await withApi(async (api) => {
    const { pod } = await findAttachablePod(api, reference, namespaceOf(flags));
    const container = findContainerName(pod, flags);
    const streams = command ? execStreams(flags, notify) : attachStreams(pod, container, flags, notify);
    const session = await openSession(api.client, pod, { container, command, ...streams });
    if (!command && streams.stdin) notify("If you don't see a command prompt, try pressing enter.");
    const code = await connectStdio(session, { ...streams, detachable: !command });
    if (code !== 0) notify(`command terminated with exit code ${code}`);
    process.exitCode = code;
  });
}

function execStreams({ stdin = false, tty = false }: SessionFlags, notify: (line: string) => void): Streams {
  if (tty && stdin && !process.stdin.isTTY)
    notify('Unable to use a TTY - input is not a terminal or the right kind of file');
  return { stdin, tty: tty && stdin && process.stdin.isTTY === true };
}

/** For `attach`, the container's spec decides whether it has stdin and a terminal. */
function attachStreams(pod: Pod, name: string, flags: SessionFlags, notify: (line: string) => void): Streams {
  const { stdin = false, tty = false } = containersOf(pod).find((container) => container.name === name) ?? {};
  if (flags.stdin && !stdin) notify(`Unable to pass input - container ${name} doesn't set stdin`);
  if (flags.tty && !tty) notify(`Unable to use a TTY - container ${name} did not allocate one`);
  return { stdin: stdin && flags.stdin === true, tty };
}

/** Connects this process's streams to the session, and returns the exit code. */
async function connectStdio(session: Session, options: Streams & { detachable: boolean }): Promise<number> {
  const { stdin, stdout, stderr } = process;
  const isRaw = options.tty && options.stdin && stdin.isTTY;
  const resize = (): void => session.resize({ columns: stdout.columns, rows: stdout.rows });
  if (isRaw) stdin.setRawMode(true);
  if (isRaw && stdout.isTTY) {
    resize();
    stdout.on('resize', resize);
  }
  const detached = new Promise<number>((resolve) => {
    if (!session.stdin) return;
    const input = isRaw && options.detachable ? stdin.pipe(watchForDetach(() => resolve(0))) : stdin;
    // The command may end without reading all of its input.
    input.pipe(session.stdin).on('error', () => {});
  });
  session.stdout.pipe(stdout);
  session.stderr.pipe(stderr);
  const outputs = [session.stdout, session.stderr].map((output) => finished(output, { writable: false }));
  try {
    return await Promise.race([Promise.allSettled(outputs).then(() => session.exit), detached]);
  } finally {
    if (isRaw) stdin.setRawMode(false);
    stdout.off('resize', resize);
    if (options.stdin) stdin.destroy();
    await session.close();
  }
}

const [CTRL_P, CTRL_Q] = ['\x10', '\x11'];

/** Calls `detach` on Ctrl-P Ctrl-Q. A Ctrl-P is held back until the next key shows whether it starts that sequence. */
function watchForDetach(detach: () => void): Transform {
  let held = '';
  return new Transform({
    transform(chunk: Buffer, _encoding, done) {
      const keys = held + chunk.toString('latin1');
      if (keys.includes(CTRL_P + CTRL_Q)) return detach();
      held = keys.endsWith(CTRL_P) ? CTRL_P : '';
      done(null, Buffer.from(keys.slice(0, keys.length - held.length), 'latin1'));
    },
  });
}
