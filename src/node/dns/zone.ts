import { isIPv4 } from 'node:net';
import type { SoaAnswer, SrvAnswer, StringAnswer, TxtAnswer } from 'dns-packet';
import { CLUSTER_DOMAIN, getClusterIp, type Service } from '../../kube/types/core.ts';
import { type EndpointSlice, isEndpointReady, slicesOf } from '../../kube/types/discovery.ts';

export type DnsRecord = StringAnswer | SrvAnswer | TxtAnswer | SoaAnswer;

/** The records' TTL in seconds. It is short because a headless Service's addresses come and go with its Pods. */
const ttl = 5;

export const AUTHORITY: SoaAnswer = {
  type: 'SOA',
  name: CLUSTER_DOMAIN,
  ttl,
  data: { mname: `ns.dns.${CLUSTER_DOMAIN}`, rname: `hostmaster.${CLUSTER_DOMAIN}`, serial: 1, minimum: ttl },
};

/** The cluster's DNS records at one moment, as the Kubernetes DNS specification lays them out. */
export class Zone {
  /** By name. A name that exists only as the parent of other names has an empty list. */
  readonly #records = new Map<string, DnsRecord[]>();

  constructor(services: readonly Service[], slices: readonly EndpointSlice[]) {
    const version: DnsRecord = { type: 'TXT', name: `dns-version.${CLUSTER_DOMAIN}`, ttl, data: '1.1.0' };
    for (const record of [AUTHORITY, version, ...services.flatMap((each) => recordsOf(each, slicesOf(each, slices)))]) {
      const known = this.#records.get(record.name) ?? [];
      if (!known.some((each) => JSON.stringify(each) === JSON.stringify(record)))
        this.#records.set(record.name, [...known, record]);
      for (let name = record.name; name.endsWith(`.${CLUSTER_DOMAIN}`); name = name.slice(name.indexOf('.') + 1)) {
        if (!this.#records.has(name)) this.#records.set(name, []);
      }
    }
  }

  /** Whether the zone is authoritative for the name. Queries for other names are forwarded. */
  covers(name: string): boolean {
    return `.${name}`.endsWith(`.${CLUSTER_DOMAIN}`) || this.#records.has(name);
  }

  /** The records of a name, which must be in lower case. Undefined if the name doesn't exist. */
  find(name: string): readonly DnsRecord[] | undefined {
    const [first = '', , ...rest] = name.split('.');
    const address = first.replaceAll('-', '.');
    if (rest.join('.') === `pod.${CLUSTER_DOMAIN}` && isIPv4(address)) return [{ type: 'A', name, ttl, data: address }];
    return this.#records.get(name);
  }
}

function recordsOf(service: Service, slices: readonly EndpointSlice[]): DnsRecord[] {
  const { metadata = {}, spec = {} } = service;
  const name = `${metadata.name}.${metadata.namespace}.svc.${CLUSTER_DOMAIN}`;
  if (spec.type === 'ExternalName')
    return [{ type: 'CNAME', name, ttl, data: spec.externalName?.replace(/\.$/, '') ?? '' }];
  const hostRecords = (hostName: string, address: string): DnsRecord[] => [
    { type: 'A', name: hostName, ttl, data: address },
    { type: 'PTR', name: `${address.split('.').reverse().join('.')}.in-addr.arpa`, ttl, data: hostName },
  ];
  const srvRecords = (target: string, ports: EndpointSlice['ports'] = []): DnsRecord[] =>
    ports.flatMap(({ name: portName, protocol = 'TCP', port = 0 }) => {
      const owners = portName ? [name, `_${portName}._${protocol}.${name}`.toLowerCase()] : [name];
      return owners.map((owner): DnsRecord => ({
        type: 'SRV',
        name: owner,
        ttl,
        data: { priority: 0, weight: 100, port, target },
      }));
    });

  const clusterIp = getClusterIp(service);
  const endpointRecords = slices.flatMap(({ endpoints = [], ports }) =>
    endpoints.filter(isEndpointReady).flatMap(({ addresses = [], hostname }) =>
      addresses
        .filter((address) => isIPv4(address))
        .flatMap((address): DnsRecord[] => {
          const endpointName = `${hostname ?? address.replaceAll('.', '-')}.${name}`;
          return clusterIp
            ? hostRecords(endpointName, address)
            : [
                { type: 'A', name, ttl, data: address },
                ...hostRecords(endpointName, address),
                ...srvRecords(endpointName, ports),
              ];
        }),
    ),
  );
  return clusterIp
    ? [...hostRecords(name, clusterIp), ...srvRecords(name, spec.ports), ...endpointRecords]
    : endpointRecords;
}
