// What the user has set on the Node, copied to a file so that `lxpod run` obeys it with no daemon.
import { join } from 'node:path';
import { ignoring } from '../errors.ts';
import type { Paths } from '../host/paths.ts';
import { readRecord, writeRecord } from '../store/record.ts';
import type { Site } from './placement.ts';

export type NodeSettings = Pick<Site, 'labels' | 'taints' | 'unschedulable'>;

const FORMAT = 1;

export function readNodeSettings(paths: Paths): Promise<NodeSettings | undefined> {
  return readRecord<NodeSettings>(join(paths.state, 'node.json'), FORMAT).catch(ignoring('invalid'));
}

export function writeNodeSettings(paths: Paths, settings: NodeSettings): Promise<void> {
  return writeRecord(join(paths.state, 'node.json'), FORMAT, settings);
}
