// The cluster's names, as Kubernetes' DNS specification lays them out.
import { isIPv4 } from 'node:net';
import type { SoaAnswer, SrvAnswer, StringAnswer, TxtAnswer } from 'dns-packet';
import { CLUSTER_DOMAIN, getClusterIp, type Service } from '../../kube/types/core.ts';
import { type EndpointSlice, isEndpointReady, slicesOf } from '../../kube/types/discovery.ts';

export type DnsRecord = StringAnswer | SrvAnswer | TxtAnswer | SoaAnswer;

/** Short, as a headless Service's addresses come and go with its Pods. */
const ttl = 5;

export const AUTHORITY: SoaAnswer = {
  type: 'SOA',
  name: CLUSTER_DOMAIN,
  ttl,
  data: { mname: `ns.dns.${CLUSTER_DOMAIN}`, rname: `hostmaster.${CLUSTER_DOMAIN}`, serial: 1, minimum: ttl },
};

export class Zone {
  /** A name that has only names below it has an empty list. */
  readonly #entries = new Map<string, DnsRecord[]>();

  constructor(services: readonly Service[], slices: readonly EndpointSlice[]) {
    const version: DnsRecord = { type: 'TXT', name: `dns-version.${CLUSTER_DOMAIN}`, ttl, data: '1.1.0' };
    for (const entry of [AUTHORITY, version, ...services.flatMap((each) => recordsOf(each, slicesOf(each, slices)))]) {
      const known = this.#entries.get(entry.name) ?? [];
      if (!known.some((each) => JSON.stringify(each) === JSON.stringify(entry)))
        this.#entries.set(entry.name, [...known, entry]);
      for (let name = entry.name; name.endsWith(`.${CLUSTER_DOMAIN}`); name = name.slice(name.indexOf('.') + 1)) {
        if (!this.#entries.has(name)) this.#entries.set(name, []);
      }
    }
  }

  /** Whether the answer is ours to give. The rest is forwarded. */
  covers(name: string): boolean {
    return `.${name}`.endsWith(`.${CLUSTER_DOMAIN}`) || this.#entries.has(name);
  }

  /** Nothing if there is no such name. It must be in lower case. */
  find(name: string): readonly DnsRecord[] | undefined {
    const [first = '', , ...rest] = name.split('.');
    const address = first.replaceAll('-', '.');
    if (rest.join('.') === `pod.${CLUSTER_DOMAIN}` && isIPv4(address)) return [{ type: 'A', name, ttl, data: address }];
    return this.#entries.get(name);
  }
}

function recordsOf(service: Service, slices: readonly EndpointSlice[]): DnsRecord[] {
  const { metadata = {}, spec = {} } = service;
  const name = `${metadata.name}.${metadata.namespace}.svc.${CLUSTER_DOMAIN}`;
  if (spec.type === 'ExternalName')
    return [{ type: 'CNAME', name, ttl, data: spec.externalName?.replace(/\.$/, '') ?? '' }];
  const host = (hostName: string, address: string): DnsRecord[] => [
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
  const members = slices.flatMap(({ endpoints = [], ports }) =>
    endpoints.filter(isEndpointReady).flatMap(({ addresses = [], hostname }) =>
      addresses
        .filter((address) => isIPv4(address))
        .flatMap((address): DnsRecord[] => {
          const own = `${hostname ?? address.replaceAll('.', '-')}.${name}`;
          return clusterIp
            ? host(own, address)
            : [{ type: 'A', name, ttl, data: address }, ...host(own, address), ...srvRecords(own, ports)];
        }),
    ),
  );
  return clusterIp ? [...host(name, clusterIp), ...srvRecords(name, spec.ports), ...members] : members;
}
