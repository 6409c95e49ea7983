// Decides which objects a workload controls: upstream's ControllerRefManager.
import type { Informer } from '../../client/cache/informer.ts';
import { type Plan, updateWrite, type Write } from '../../client/controller/plan.ts';
import { getPodSelector, matchesLabels } from '../../kube/machinery/selector.ts';
import { controllerOf, isDeleted, type KubeObject, newControllerRef, type Stored } from '../../kube/types/meta.ts';

/** The writes by which `owner` adopts the orphans that match its selector, and releases the objects that stop matching. */
export function claimObjects<T extends KubeObject>(
  owner: Stored,
  informer: Informer<T>,
  isMember: (object: Stored<T>) => boolean = () => true,
): Write[] {
  if (isDeleted(owner)) return [];
  const requirements = getPodSelector(owner);
  const matches = (object: Stored<T>): boolean =>
    matchesLabels(requirements, object.metadata.labels) && isMember(object);
  const setOwner = (object: Stored<T>, isOwned: boolean): Write => {
    const others = (object.metadata.ownerReferences ?? []).filter(({ uid }) => uid !== owner.metadata.uid);
    const ownerReferences = isOwned ? [...others, newControllerRef(owner)] : others;
    return updateWrite(informer.type, object, { ownerReferences });
  };
  const released = informer.controlledBy(owner).filter((object) => !matches(object));
  const adopted = informer.orphansIn(owner.metadata.namespace).filter((each) => matches(each) && !isDeleted(each));
  return [...released.map((object) => setOwner(object, false)), ...adopted.map((object) => setOwner(object, true))];
}

/**
 * The plan for the writes of `claimObjects`, if there are any. It comes before a workload's other plans. It needs a live
 * check: an owner that was just deleted with `--cascade=orphan` would otherwise adopt its orphans again.
 */
export function planClaims(writes: readonly Write[]): Plan<never> | undefined {
  return writes.length > 0 ? { writes, requiresLiveCheck: true } : undefined;
}

/** The object in `owners` that has the name of `object`'s controller. Its UID is not compared. */
export function findOwner<T extends KubeObject>(owners: Informer<T>, object: Stored): Stored<T> | undefined {
  return owners.get(controllerOf(object)?.name ?? '', object.metadata.namespace);
}
