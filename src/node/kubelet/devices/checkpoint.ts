// What the device manager stores, so these keys must not change.
import { join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { readRecord, writeRecord } from '../../../base/state/record.ts';
import type { ContainerConfig } from '../../../runtime/config.ts';

/** What a plugin adds to a container that gets its devices. */
export type RunOptions = Required<Pick<ContainerConfig, 'env' | 'mounts' | 'devices' | 'annotations' | 'cdiDevices'>>;

/** The devices of one resource that one container holds. */
export interface Allocation {
  readonly podUid: string;
  readonly container: string;
  readonly resource: string;
  readonly deviceIds: readonly string[];
  /** The plugin's answer. It holds only in its boot, as the paths and the CDI specs that it names may not outlast that. */
  readonly answer?: { readonly bootId: string; readonly needsPreStart: boolean; readonly options: RunOptions };
}

export interface Checkpoint {
  /** The resources that plugins have registered. */
  readonly resources: readonly string[];
  readonly allocations: readonly Allocation[];
  /** The topmost directory that lxpod created for the plugins' sockets. */
  readonly createdDirectory?: string;
}

const FORMAT = 1;

const checkpointPath = (paths: Paths): string => join(paths.state, 'device-plugins.json');

/** A damaged checkpoint counts as empty. */
export async function readCheckpoint(paths: Paths): Promise<Checkpoint> {
  const stored = await readRecord<Checkpoint>(checkpointPath(paths), FORMAT).catch(ignoring('invalid'));
  return { resources: [], allocations: [], ...stored };
}

export function writeCheckpoint(paths: Paths, checkpoint: Checkpoint, options: { durable: boolean }): Promise<void> {
  return writeRecord(checkpointPath(paths), FORMAT, checkpoint, options);
}
