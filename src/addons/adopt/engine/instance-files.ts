// Reads a few files of a stopped instance. Links are followed inside its root.
import { lstat, readdir, readFile, readlink } from 'node:fs/promises';
import { type IncomingMessage, request } from 'node:http';
import { posix } from 'node:path';
import { text } from 'node:stream/consumers';
import { ignoring, LxpodError, wrapError } from '../../../base/errors.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { getRootDisk, type Instance, instanceUrl } from '../../../runtime/engine/instance-api.ts';
import { isAlwaysMounted } from '../../../runtime/storage/pools.ts';
import { locateRootFiles } from '../../../runtime/storage/root-copies.ts';

/** A file's text, or a directory's names. */
type Entry = string | string[] | undefined;

const MAX_BYTES = 8 << 20;
const MAX_FILES = 100;
const MAX_LINKS = 8;
/** The engine would wait for good to open a FIFO. */
const TIMEOUT_MS = 60_000;

/** Returns the texts of those files that exist, by path. A path that ends in a slash stands for the files in it. */
export async function readInstanceFiles(
  engine: Engine,
  instance: Instance,
  paths: readonly string[],
): Promise<Map<string, string>> {
  // The engine's file API is the second choice, because LXD 5.0's fails on some ID maps.
  const isMounted = await isAlwaysMounted(engine, getRootDisk(instance)[1].pool ?? '');
  const root = isMounted ? (await locateRootFiles(engine, instance.name)).directory : undefined;
  const files = new Map<string, string>();
  const read = async (path: string): Promise<void> => {
    const entry = await (root ? readEntry(root, path) : fetchEntry(engine, instance.name, path)).catch(
      (cause: unknown) => {
        throw wrapError('failed', `cannot read ${path} in ${instance.name}`, cause);
      },
    );
    if (typeof entry === 'string') files.set(path, entry);
    else if (entry && path.endsWith('/')) {
      if (entry.length > MAX_FILES)
        throw new LxpodError('unsupported', `${path} in ${instance.name} has more than ${MAX_FILES} files`);
      // Drop-ins are only one level deep, and a link could make the levels endless.
      const hasDropIns = (name: string): boolean => name.endsWith('.network.d') && paths.includes(path);
      for (const name of entry.sort()) await read(path + name + (hasDropIns(name) ? '/' : ''));
    }
  };
  for (const path of paths) await read(path);
  return files;
}

/** Nothing runs in the instance, so its links can't change meanwhile. */
async function readEntry(root: string, path: string, links = 0): Promise<Entry> {
  const names = posix.resolve(path).split('/').slice(1);
  for (let depth = 1; depth <= names.length; depth++) {
    const inner = `/${names.slice(0, depth).join('/')}`;
    const stats = await lstat(root + inner).catch(ignoring('ENOENT', 'ENOTDIR'));
    if (stats?.isSymbolicLink()) {
      const target = posix.resolve(posix.dirname(inner), await readlink(root + inner), ...names.slice(depth));
      return links < MAX_LINKS ? readEntry(root, target, links + 1) : undefined;
    }
    if (!stats) break;
    if (depth < names.length) continue;
    if (stats.isDirectory()) return readdir(root + inner);
    checkSize(stats.size);
    if (stats.isFile()) return readFile(root + inner, 'utf8');
  }
  return undefined;
}

function checkSize(bytes: number): void {
  if (bytes > MAX_BYTES) throw new Error(`it is larger than ${MAX_BYTES >> 20} MiB`);
}

async function fetchEntry(engine: Engine, instance: string, path: string, links = 0): Promise<Entry> {
  const query = new URLSearchParams({ project: engine.project, path: posix.resolve(path) });
  const options = {
    socketPath: engine.socket,
    agent: false,
    path: `${instanceUrl(instance)}/files?${query.toString()}`,
  };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request({ ...options, signal: AbortSignal.timeout(TIMEOUT_MS) }, resolve)
      .on('error', reject)
      .end();
  });
  try {
    checkSize(Number(response.headers['content-length']));
  } catch (error) {
    response.destroy();
    throw error;
  }
  const body = await text(response);
  if (response.statusCode !== 200) {
    const { error } = JSON.parse(body) as { error: string };
    if (response.statusCode === 404 || /not a directory|too many l/.test(error)) return undefined;
    throw new Error(error);
  }
  const type = response.headers[`x-${engine.kind}-type`];
  if (type === 'directory') return (JSON.parse(body) as { metadata: string[] | null }).metadata ?? [];
  if (type !== 'symlink') return body;
  const target = posix.resolve(posix.dirname(path), body);
  return links < MAX_LINKS ? fetchEntry(engine, instance, target, links + 1) : undefined;
}
