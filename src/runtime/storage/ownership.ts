// Several lxpods can share an engine: one on each member of a cluster, and one for each state folder of a machine.
import { realpath } from 'node:fs/promises';
import { ignoring } from '../../base/errors.ts';
import { pathsFromEnv } from '../../base/host/paths.ts';
import { clusterMember } from '../engine/cluster.ts';
import type { Engine } from '../engine/engine.ts';
import { STATE_KEY } from '../engine/keys.ts';

export interface Located {
  /** The member of the cluster that has it. */
  readonly location: string;
  readonly config: Readonly<Record<string, string>>;
}

/** Leaves out the instances or volumes of other lxpods. A state folder that is gone may have been moved here. */
export async function filterOwn<T extends Located>(engine: Engine, items: readonly T[]): Promise<T[]> {
  const real = (path: string): Promise<string | undefined> => realpath(path).catch(ignoring('ENOENT', 'ENOTDIR'));
  const [member, state] = await Promise.all([clusterMember(engine), real(pathsFromEnv().state)]);
  const own: T[] = [];
  for (const item of items.filter(({ location }) => member === undefined || location === member)) {
    const home = item.config[STATE_KEY];
    if (((home && (await real(home))) || state) === state) own.push(item);
  }
  return own;
}
