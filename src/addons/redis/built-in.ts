import type { Manager } from '../../client/controller/manager.ts';
import { CLUSTER_DOMAIN, NAMESPACES } from '../../kube/types/core.ts';
import { getHold } from '../../kube/types/lxpod.ts';
import { CLUSTERS, LEASES } from './api/names.ts';
import { LEASE_NAME, LeaseObserver } from './leader-election.ts';

/** Starts the daemon's operator. Its modules are loaded only when the first cluster appears. */
export async function startBuiltInOperator(manager: Manager): Promise<void> {
  const clusters = await manager.informer(CLUSTERS);
  const start = async (): Promise<void> => {
    await clusters.waitUntil(() => clusters.list().length > 0, manager.signal);
    const [{ startOperator }, leases, namespaces] = await Promise.all([
      import('./operator.ts'),
      manager.informer(LEASES),
      manager.informer(NAMESPACES),
    ]);
    const observer = new LeaseObserver();
    // Skip a namespace that is being restored: a Secret that seems to be missing may not be restored yet.
    const isHeld = (name: string): boolean => !namespaces.get(name) || getHold(namespaces.get(name)) !== undefined;
    await startOperator(manager, {
      target: { oneMachine: true, clusterDomain: CLUSTER_DOMAIN },
      isLeader: (namespace) => !isHeld(namespace) && observer.holderOf(leases.get(LEASE_NAME, namespace)) === undefined,
    });
  };
  start().catch((error: unknown) => manager.signal.aborted || manager.onWarning(error));
}
