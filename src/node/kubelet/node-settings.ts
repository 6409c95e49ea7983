// What the user has set on the Node, copied to a file so that `lxpod run` obeys it with no daemon.
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { isOwnFile } from '../../base/host/own-files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import type { NodeInfo } from './placement.ts';

export type NodeSettings = Pick<NodeInfo, 'labels' | 'taints' | 'unschedulable'>;

const NODE_SETTINGS_FORMAT = 1;

export function readNodeSettings(paths: Paths): Promise<NodeSettings | undefined> {
  return readRecord<NodeSettings>(join(paths.state, 'node.json'), NODE_SETTINGS_FORMAT).catch(ignoring('invalid'));
}

export async function writeNodeSettings(paths: Paths, settings: NodeSettings): Promise<void> {
  const path = join(paths.state, 'node.json');
  if (statSync(path, { throwIfNoEntry: false })?.size && !(await isOwnFile(path))) {
    const hint = 'Move it away, or give lxpod another folder with LXPOD_STATE_DIR.';
    throw new LxpodError('exists', `lxpod keeps the Node's settings in ${path}, but did not write that file`, { hint });
  }
  await writeRecord(path, NODE_SETTINGS_FORMAT, settings);
}
