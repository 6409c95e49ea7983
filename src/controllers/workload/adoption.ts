import type { Informer } from '../../client/cache/informer.ts';
import type { Write } from '../../client/controller/plan.ts';
import { getPodSelector, matchesLabels } from '../../kube/machinery/selector.ts';
import type { KubeObject, ResourceType } from '../../kube/types/meta.ts';
import { isDeleted, newControllerRef, type Stored } from '../../kube/types/object-meta.ts';

/**
 * The writes by which `owner` adopts the orphans that its selector matches, and lets go of what it no longer matches.
 * They need a plan's `confirm`: an owner that is being deleted would take back the orphans that it is meant to leave.
 */
export function claimObjects<T extends KubeObject>(
  owner: Stored,
  from: { type: ResourceType<T>; watched: Pick<Informer<T>, 'controlledBy' | 'orphansIn'> },
  isMember: (object: Stored<T>) => boolean = () => true,
): Write[] {
  if (isDeleted(owner)) return [];
  const requirements = getPodSelector(owner);
  const matches = (object: Stored<T>): boolean =>
    matchesLabels(requirements, object.metadata.labels) && isMember(object);
  const rewrite = (object: Stored<T>, added: Stored[]): Write => {
    const others = (object.metadata.ownerReferences ?? []).filter(({ uid }) => uid !== owner.metadata.uid);
    const metadata = { ...object.metadata, ownerReferences: [...others, ...added.map(newControllerRef)] };
    return { verb: 'update', type: from.type, object: { ...object, metadata } };
  };
  const strays = from.watched.controlledBy(owner).filter((object) => !matches(object));
  const orphans = from.watched.orphansIn(owner.metadata.namespace).filter((each) => matches(each) && !isDeleted(each));
  return [...strays.map((object) => rewrite(object, [])), ...orphans.map((object) => rewrite(object, [owner]))];
}
