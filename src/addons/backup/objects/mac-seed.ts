import type { Paths } from '../../../base/host/paths.ts';
import { MAC_SEED_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { findMacSeed } from '../../../runtime/cards/mac.ts';
import type { Stored } from '../../../kube/types/meta.ts';
import { groupKindOf, withAnnotations } from './kinds.ts';

/**
 * Gives each Namespace the host's seed, unless it has one from an earlier restore. Its Pods' cards then keep their MAC
 * addresses on another host. A host that has never had a card has no seed.
 */
export async function withMacSeeds(objects: Stored[], paths: Paths): Promise<Stored[]> {
  const seed = await findMacSeed(paths);
  const needsSeed = (object: Stored): boolean =>
    groupKindOf(object) === 'Namespace' && !object.metadata.annotations?.[MAC_SEED_ANNOTATION];
  return objects.map((each) =>
    seed && needsSeed(each) ? withAnnotations(each, { [MAC_SEED_ANNOTATION]: seed }) : each,
  );
}
