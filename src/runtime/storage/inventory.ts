// Finds claims' volumes in the engine by their marks, with no help from the API.
import type { Engine } from '../engine/engine.ts';
import { CLAIM_KEY, POOL_KEY } from '../engine/keys.ts';
import type { PoolVolume } from '../volumes.ts';
import { filterOwn, type Located } from './ownership.ts';
import { listPools, volumesPath } from './pools.ts';

export type MarkedVolume = PoolVolume & Located;

/** Those of every lxpod that uses the engine. */
export async function listMarkedVolumes(engine: Engine): Promise<MarkedVolume[]> {
  const found: MarkedVolume[] = [];
  for (const { name: pool } of (await listPools(engine)).filter(({ status }) => status !== 'Pending')) {
    const all = await engine.call<(Located & { name: string })[]>('GET', `${volumesPath(pool)}?recursion=1`);
    for (const { name, location, config } of all) {
      const claim = config[CLAIM_KEY] ?? '';
      // A user's copy of one has its marks, but not the name or the pool that goes with them.
      if (name === `pvc-${claim}` && (config[POOL_KEY] ?? pool) === pool)
        found.push({ pool, name, claim, location, config });
    }
  }
  return found;
}

export async function listOwnVolumes(engine: Engine): Promise<MarkedVolume[]> {
  return filterOwn(engine, await listMarkedVolumes(engine));
}
