import type { Manager } from '../../client/controller/manager.ts';
import { SERVICES } from '../../kube/types/core.ts';
import { ENDPOINT_SLICES } from '../../kube/types/discovery.ts';
import type { Sources } from './resolver.ts';
import { serveDns } from './server.ts';
import { forwardQuery, type SocketAddress } from './upstream.ts';
import { Zone } from './zone.ts';

export interface ClusterDnsOptions {
  readonly listener: SocketAddress;
  /** The addresses of the resolvers that get the queries for names outside the cluster. */
  readonly upstreams: () => Promise<readonly string[]>;
}

/** Serves the names of Services and Pods until `manager` closes, as CoreDNS does in a cluster. Throws if it can't listen. */
export async function startClusterDns(manager: Manager, { listener, upstreams }: ClusterDnsOptions): Promise<void> {
  const [services, slices] = await manager.informers(SERVICES, ENDPOINT_SLICES);
  // A change only discards the zone. The next query builds it again.
  let zone: Zone | undefined;
  for (const informer of [services, slices]) manager.onClose(informer.subscribe(() => (zone = undefined)));

  const sources: Sources = {
    zone: () => (zone ??= new Zone(services.list(), slices.list())),
    async forward(query, protocol) {
      const servers = (await upstreams()).map((address) => ({ address, port: 53 }));
      return forwardQuery(servers, query, protocol);
    },
  };
  const server = await serveDns(listener, sources, manager.onWarning);
  manager.onClose(() => server.close());
}
