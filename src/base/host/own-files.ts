// The names that lxpod gives its files. The state and run folders may be ones that the user has chosen and keeps other
// things in, so whatever lists a folder in order to delete from it takes only these names.
import { createReadStream } from 'node:fs';
import { readdir } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { ignoring } from '../errors.ts';
import { DEFAULT_PATHS } from './paths.ts';

/** Of a run, of an image pull's workspace, or of something in the image store's trash. */
export const SHORT_ID = /^[0-9a-f]{12}$/;
/** Of a sandbox or a container. */
export const RUNTIME_ID = /^[0-9a-f]{64}$/;
export const POD_UID = /^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
export const SCOPE_NAME = /^(local|cri|doctor|run-[0-9a-f]{12})$/;
export const LAYER_NAME = /^[0-9a-f]{24}$/;

/** The names in a folder that match. A missing folder has none. */
export async function listMatching(directory: string, pattern: RegExp): Promise<string[]> {
  const names = await readdir(directory).catch(ignoring('ENOENT', 'ENOTDIR'));
  return names?.filter((name) => pattern.test(name)) ?? [];
}

/** How a record begins. After a power cut it may hold zeros instead. */
// oxlint-disable-next-line no-control-regex
const RECORD_START = /^(\{"format":\d+,"value":|\0)/;

/**
 * Whether lxpod wrote a file whose name anyone might use, such as `credentials.json`. In lxpod's usual folders the name
 * is enough, so that a damaged file counts too. Elsewhere its first bytes must match `start`.
 */
export async function isOwnFile(path: string, start = RECORD_START): Promise<boolean> {
  if ([DEFAULT_PATHS.state, DEFAULT_PATHS.run].some((directory) => path.startsWith(`${directory}/`))) return true;
  const head = await text(createReadStream(path, { end: 63 })).catch(ignoring('ENOENT', 'EISDIR'));
  return head !== undefined && start.test(head);
}
