import type { Manager } from '../../client/controller/manager.ts';
import { CLUSTER_DOMAIN, NAMESPACES } from '../../kube/types/core.ts';
import { getHold } from '../../kube/types/lxpod.ts';
import { CLUSTERS, LEASES } from './api/names.ts';
import { LEASE_NAME, LeaseObserver } from './leader-election.ts';

/** The daemon's operator. It is loaded when the first cluster appears. */
export async function startBuiltInOperator(control: Manager, onWarning: (error: unknown) => void): Promise<void> {
  const clusters = await control.informer(CLUSTERS);
  const start = async (): Promise<void> => {
    await clusters.waitUntil(() => clusters.list().length > 0, control.signal);
    const [{ startOperator }, leases, namespaces] = await Promise.all([
      import('./operator.ts'),
      control.informer(LEASES),
      control.informer(NAMESPACES),
    ]);
    const observer = new LeaseObserver();
    // While a namespace is being restored, a Secret that seems to be missing is still to come.
    const isHeld = (name: string): boolean => !namespaces.get(name) || getHold(namespaces.get(name)) !== undefined;
    await startOperator(control, {
      target: { oneMachine: true, clusterDomain: CLUSTER_DOMAIN },
      isLeader: (namespace) => !isHeld(namespace) && observer.holderOf(leases.get(LEASE_NAME, namespace)) === undefined,
      onWarning,
    });
  };
  start().catch((error: unknown) => control.signal.aborted || onWarning(error));
}
