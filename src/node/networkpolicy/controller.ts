// The daemon's side of the Pods' firewall. It feeds the firewall the API's NetworkPolicies and labels, as kube-router's
// policy controller does on a node.
import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { ClusterNetwork } from '../../base/cluster-network.ts';
import { errorMessage } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import type { Change } from '../../client/cache/informer.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import { getNamedPorts } from '../../kube/machinery/pod.ts';
import { NAMESPACES, PODS } from '../../kube/types/core.ts';
import type { Stored } from '../../kube/types/meta.ts';
import { NETWORK_POLICIES, type NetworkPolicy } from '../../kube/types/networking.ts';
import { type LocalNetwork, localNetwork } from '../../runtime/service/local-network.ts';
import { type Endpoint, NO_POLICIES, type PodTraits, type PolicySet } from '../../runtime/firewall/types.ts';

interface PolicyControllerOptions {
  readonly paths: Paths;
  readonly network: ClusterNetwork;
  /** The cluster IPs of the `kubernetes` Service. */
  readonly apiIps: readonly string[];
}

interface PolicyController {
  /** The network for the daemon's Pods. */
  readonly podNetwork: LocalNetwork;
  /** Restores the tables if they have been flushed. It is a listener for `watchFlushes`. */
  verify(this: void, wasDeleted: boolean): void;
}

/** The controller's keys. */
const [SYNC, VERIFY, REWRITE] = ['policies', 'tables', 'deleted tables'];
/** A flush is noticed at once, unless the monitor has missed it. */
const RESYNC_MS = 30_000;

/** Enforces the policies until `manager` closes. Resolves once it has tried to do so for the Pods that already run. */
export async function startPolicyController(
  manager: Manager,
  options: PolicyControllerOptions,
): Promise<PolicyController> {
  const { paths, network, apiIps } = options;
  const [policies, namespaces, pods] = await manager.informers(NETWORK_POLICIES, NAMESPACES, PODS);
  const dnsIps = network.stacks.map(({ dns }) => dns);

  // The firewall asks at every Pod's start, so a Pod can't overtake a policy that the controller has yet to reconcile.
  let policySet: PolicySet | undefined;
  for (const informer of [policies, namespaces]) manager.onClose(informer.subscribe(() => (policySet = undefined)));
  const getPolicies = (): PolicySet =>
    (policySet ??= toPolicySet(policies.list(), namespaces.list(), { dnsIps, apiIps }));
  const getTraits = ({ name, namespace, uid }: Endpoint): PodTraits | undefined => {
    const pod = pods.get(name, namespace);
    return pod?.metadata.uid === uid
      ? { labels: pod.metadata.labels ?? {}, namedPorts: getNamedPorts(pod.spec) }
      : undefined;
  };
  let verified = Promise.resolve();
  const { onWarning } = manager;
  const podNetwork = localNetwork(paths, { getPolicies, getTraits, untilVerified: () => verified, onWarning }, network);
  const { firewall } = podNetwork;

  const recorder = manager.recorder('network-policy-controller');
  const reconcile = async (key: string): Promise<Result> => {
    try {
      if (key === VERIFY) await firewall.verify();
      await (key === REWRITE ? firewall.rewrite() : firewall.sync());
      return key === VERIFY ? { requeueAfterMs: RESYNC_MS } : {};
    } catch (error) {
      const message = `The host's firewall cannot be brought up to date: ${errorMessage(error)}`;
      for (const policy of policies.list())
        recorder.record(policy, { type: 'Warning', reason: 'FailedToEnforce', message });
      throw error;
    }
  };
  const hasNewLabels = ({ before, after }: Change<Stored>): boolean =>
    getPolicies() !== NO_POLICIES && !isDeepStrictEqual(before?.metadata.labels, after?.metadata.labels);

  // The controller tries again, and reports what fails.
  await firewall.sync().catch(() => {});
  const { queue } = manager
    .controller({ subject: "the firewall's", reconcile, backoff: { initialMs: 100, maxMs: 5000 } })
    .watches(policies, () => [SYNC])
    .watches(namespaces, () => [SYNC], hasNewLabels)
    .watches(
      pods,
      () => [SYNC],
      (change) => Boolean(change.before && change.after) && hasNewLabels(change),
    );
  queue.add(VERIFY);
  return { podNetwork, verify: (wasDeleted) => void (verified = queue.addAndWait(wasDeleted ? REWRITE : VERIFY)) };
}

function toPolicySet(
  all: readonly Stored<NetworkPolicy>[],
  namespaces: readonly Stored[],
  ips: Pick<PolicySet, 'dnsIps' | 'apiIps'>,
): PolicySet {
  if (all.length === 0) return NO_POLICIES;
  const content = {
    policies: all.map(({ metadata: { namespace, name }, spec }) => ({ metadata: { namespace, name }, spec })),
    namespaces: Object.fromEntries(namespaces.map((each) => [each.metadata.name, each.metadata.labels ?? {}])),
    ...ips,
  };
  return { revision: hash('sha256', JSON.stringify(content)), ...content };
}
