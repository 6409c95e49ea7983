// The inputs of the Pods' firewall. Both are stored as they are, so their keys must not change.
import type { PodIdentity } from '../../kube/machinery/network-policy.ts';
import type { NamedPort } from '../../kube/machinery/pod.ts';
import type { Labels } from '../../kube/types/meta.ts';
import type { NetworkPolicy } from '../../kube/types/networking.ts';
import type { PortMapping } from '../config.ts';

/** A sandbox on the bridge. Calico and Cilium use the same word. */
export interface Endpoint extends PodTraits {
  readonly sandboxId: string;
  readonly name: string;
  readonly namespace: string;
  readonly uid: string;
  /** The host's end of the Pod's veth pair. */
  readonly veth: string;
  readonly mac: string;
  readonly ips: readonly string[];
  readonly hostPorts: readonly PortMapping[];
  /** If set, DNS queries to the gateway go to this resolver on the host's loopback. */
  readonly dnsForwarding?: { readonly gateway: string; readonly resolver: string };
}

/** What policies see of a Pod, beside its namespace and its addresses. */
export interface PodTraits extends Pick<PodIdentity, 'labels' | 'namespaceLabels'> {
  readonly namedPorts?: readonly NamedPort[];
}

/** The daemon's NetworkPolicies, with all else that their rules depend on. */
export interface PolicySet {
  /** A hash of the rest. */
  readonly revision: string;
  readonly policies: readonly NetworkPolicy[];
  /** Each Namespace's labels. They take the place of a Pod's `namespaceLabels`. */
  readonly namespaces: Readonly<Record<string, Labels>>;
  /** The cluster IPs of DNS and of the API, which lead to the host itself. */
  readonly dnsIps: readonly string[];
  readonly apiIps: readonly string[];
}

export const NO_POLICIES: PolicySet = { revision: '', policies: [], namespaces: {}, dnsIps: [], apiIps: [] };
