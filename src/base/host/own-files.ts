// Recognizes the files that lxpod has created. Users may point the state and run directories at places that hold other
// files too, so code that lists a directory in order to delete from it must accept only these names.
import { createReadStream } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { ignoring } from '../errors.ts';
import { DEFAULT_PATHS } from './paths.ts';

/** The ID of a run, of an image pull's workspace, or of an entry in the image store's trash. */
export const SHORT_ID = /^[0-9a-f]{12}$/;
/** The ID of a sandbox or a container. */
export const RUNTIME_ID = /^[0-9a-f]{64}$/;
export const POD_UID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
export const SCOPE_NAME = /^(local|cri|doctor|run-[0-9a-f]{12})$/;
export const LAYER_NAME = /^[0-9a-f]{24}$/;

/** Lists the names in a directory that match `pattern`. A missing directory has none. */
export async function listMatching(directory: string, pattern: RegExp): Promise<string[]> {
  const names = await readdir(directory).catch(ignoring('ENOENT', 'ENOTDIR'));
  return names?.filter((name) => pattern.test(name)) ?? [];
}

/** The first bytes of a record. After a power failure, the file may hold zeros instead. */
// oxlint-disable-next-line no-control-regex
const RECORD_START = /^(\{"format":\d+,"value":|\0)/;

/**
 * Whether lxpod wrote a file that has a common name, such as `credentials.json`. In lxpod's default directories the
 * name is enough, so that a damaged file counts too. Elsewhere the file's first bytes must match `start`.
 */
export async function isOwnFile(path: string, start = RECORD_START): Promise<boolean> {
  if ([DEFAULT_PATHS.state, DEFAULT_PATHS.run].some((directory) => path.startsWith(`${directory}/`))) return true;
  const head = await text(createReadStream(path, { end: 63 })).catch(ignoring('ENOENT', 'EISDIR'));
  return head !== undefined && start.test(head);
}
