import { lstat } from 'node:fs/promises';
import { basename, posix, resolve } from 'node:path';
import { Readable } from 'node:stream';
import type { Command } from 'commander';
import { errorMessage, ignoring, LxpodError } from '../../../base/errors.ts';
import type { Session } from '../../../base/session.ts';
import { PODS } from '../../../kube/types/core.ts';
import { addApiCommand } from '../../cli/flags.ts';
import { printWarning } from '../../cli/messages.ts';
import { namespaceOf } from '../../cli/resource/builder.ts';
import { withApi } from '../../cli/resource/connect.ts';
import { findContainerName } from '../../cli/resource/pods.ts';
import { openSession } from '../../cli/resource/streams.ts';
import { packArchive } from './pack.ts';
import { unpackArchive } from './unpack.ts';

export function register(program: Command): void {
  addApiCommand(program, 'cp', ['site/. web:/usr/share/nginx/html', 'web:/etc/nginx/nginx.conf nginx.conf -c app'])
    .description('Copy files to or from a container. The container must have tar.')
    .argument('<source>', 'a local path, or [NAMESPACE/]POD:PATH')
    .argument('<destination>', '[NAMESPACE/]POD:PATH if the source is local, and otherwise a local path')
    .option('-c, --container <name>', 'the container (default: the first)')
    .option('--no-preserve', "don't keep owners and modes in the container")
    .action(copy);
}

interface CopyFlags {
  readonly namespace?: string;
  readonly container?: string;
  readonly preserve: boolean;
}

interface RemotePath {
  readonly namespace?: string;
  readonly pod: string;
  readonly path: string;
}

/** Starts a command in the container. */
type Exec = (command: string[], stdin?: boolean) => Promise<Session>;

const MAX_STDERR_LENGTH = 4096;

export async function copy(source: string, destination: string, options: CopyFlags): Promise<void> {
  const [from, to] = [parseRemote(source), parseRemote(destination)];
  const remote = from ?? to;
  if (!remote?.path || (from && to) || !source || !destination) {
    throw new LxpodError('usage', 'one side must be a local path, and the other [NAMESPACE/]POD:PATH', {
      hint: 'Put ./ before a local path that has a colon.',
    });
  }
  if (to && !(await lstat(source).catch(ignoring('ENOENT', 'ENOTDIR')))) {
    throw new LxpodError('not-found', `${source} doesn't exist in local filesystem`);
  }
  await withApi(async ({ client }) => {
    const pod = await client.resource(PODS, remote.namespace ?? namespaceOf(options)).get(remote.pod);
    const container = findContainerName(pod, options);
    const exec: Exec = (command, stdin = false) => openSession(client, pod, { container, command, stdin });
    await (from ? download(exec, from.path, destination) : upload(exec, source, remote.path, options));
  });
}

function parseRemote(argument: string): RemotePath | undefined {
  const [, namespace, pod, path = ''] = /^(?:([a-z\d-]+)\/)?([a-z\d][a-z\d.-]*):(.*)$/s.exec(argument) ?? [];
  return pod ? { namespace, pod, path } : undefined;
}

/** Splits a path for `tar -C`. The `./` keeps a name that begins with a dash from being read as an option. */
function splitPath(path: string): { directory: string; name: string } {
  const plain = posix.normalize(path);
  const last = posix.basename(plain);
  const [directory, name] = ['', '.', '..'].includes(last) ? [plain, '.'] : [posix.dirname(plain), last];
  return { directory: directory.startsWith('/') ? directory : `./${directory}`, name };
}

async function download(exec: Exec, path: string, destination: string): Promise<void> {
  const { directory, name } = splitPath(path);
  const session = await exec(['tar', '-cf', '-', '-C', directory, `./${name}`]);
  try {
    await unpackArchive(session.stdout, { name, destination, onSkip: printWarning, complete: waitForTar(session) });
  } finally {
    await session.close();
  }
}

async function upload(exec: Exec, source: string, path: string, { preserve }: CopyFlags): Promise<void> {
  const intoDirectory = path.endsWith('/') || (await isDirectory(exec, path));
  // As with cp(1), `DIRECTORY/.` means the directory's content.
  const ownName = /(^|\/)\.\/*$/.test(source) ? '.' : basename(resolve(source));
  const { directory, name } = splitPath(intoDirectory ? posix.join(path, ownName) : path);
  const flags = preserve ? [] : ['--no-same-permissions', '--no-same-owner'];
  const session = await exec(['tar', '-xmf', '-', ...flags, '-C', directory], true);
  const archive = Readable.from(packArchive(source, { name, onSkip: printWarning }));
  try {
    session.stdout.resume();
    // If tar fails, the write fails too, but only tar's message has the reason.
    if (session.stdin) archive.pipe(session.stdin).on('error', () => {});
    await Promise.race([waitForTar(session), new Promise((_, reject) => archive.on('error', reject))]);
  } finally {
    archive.destroy();
    await session.close();
  }
}

/** An image may lack `test`. The path then counts as a file, and tar reports any problem. */
async function isDirectory(exec: Exec, path: string): Promise<boolean> {
  const session = await exec(['test', '-d', path]);
  for (const output of [session.stdout, session.stderr]) output.resume();
  const code = await session.exit.catch(() => 1);
  await session.close();
  return code === 0;
}

/** Resolves when tar exits, or rejects with its stderr if it failed. */
function waitForTar(session: Session): Promise<void> {
  let stderr = '';
  session.stderr.setEncoding('utf8').on('data', (more: string) => (stderr = (stderr + more).slice(-MAX_STDERR_LENGTH)));
  const outcome = session.exit.then(
    (code) => {
      if (code !== 0) throw new LxpodError('failed', stderr.trim() || `tar in the container exited with ${code}`);
    },
    (cause: unknown) => {
      throw new LxpodError('failed', errorMessage(cause), {
        cause,
        hint: 'Copying needs the program tar in a running container.',
      });
    },
  );
  // It may reject before the caller awaits it, which must not count as an unhandled rejection.
  outcome.catch(() => {});
  return outcome;
}
