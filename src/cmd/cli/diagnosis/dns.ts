// Whether NetworkPolicies shut out this host's DNS server. Unlike `lxpod check`, these can ask the API.
import { clusterNetwork } from '../../../base/cluster-network.ts';
import type { Client } from '../../../client/client.ts';
import { ignoreInaccessible } from '../../../client/status-error.ts';
import { admitsClusterDns, type ClusterDns } from '../../../kube/machinery/network-policy-dns.ts';
import { findBlockedDns, findDnsNamespace, isEgressPolicy } from '../../../kube/manifest/blocked-dns.ts';
import type { Diagnostic } from '../../../kube/manifest/diagnostic.ts';
import type { Manifest } from '../../../kube/manifest/read.ts';
import { CLUSTER_DNS, NAMESPACES, SERVICES } from '../../../kube/types/core.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { NETWORK_POLICIES } from '../../../kube/types/networking.ts';

/** The Service has the daemon's addresses, which this process's environment may not know. */
export async function getClusterDns(client: Client): Promise<ClusterDns> {
  const [service, namespace] = await Promise.all([
    client.resource(SERVICES, CLUSTER_DNS.namespace).get(CLUSTER_DNS.name).catch(ignoreInaccessible),
    client.resource(NAMESPACES).get(CLUSTER_DNS.namespace).catch(ignoreInaccessible),
  ]);
  return {
    addresses: service?.spec?.clusterIPs ?? clusterNetwork().stacks.map(({ dns }) => dns),
    namespaceLabels: namespace?.metadata?.labels,
  };
}

/** Warns of the policies among objects that are about to be written. The stored policies count too. */
export async function warnOfBlockedDns(
  client: Client,
  sources: readonly { object: KubeObject; manifest: Manifest }[],
): Promise<Diagnostic[]> {
  const objects = sources.map(({ object }) => object);
  if (!objects.some(isEgressPolicy)) return [];
  const [dns, { items }] = await Promise.all([getClusterDns(client), client.resource(NETWORK_POLICIES).list()]);
  const keyOf = ({ kind, metadata }: KubeObject): string =>
    [kind, metadata?.namespace || 'default', metadata?.name].join('/');
  const replaced = new Set(objects.map(keyOf));
  const stored = items.filter((object) => !replaced.has(keyOf(object))).map((object) => ({ object }));
  const namespaceLabels = { ...dns.namespaceLabels, ...findDnsNamespace(sources)?.metadata?.labels };
  return findBlockedDns([...sources, ...stored], admitsClusterDns({ ...dns, namespaceLabels }));
}
