import { isIPv4 } from 'node:net';
import type { SoaAnswer, SrvAnswer, StringAnswer, TxtAnswer } from 'dns-packet';
import { CLUSTER_DOMAIN, getClusterIp, type Service } from '../../kube/types/core.ts';
import { type EndpointSlice, isEndpointReady, slicesOf } from '../../kube/types/discovery.ts';

type DnsRecord = StringAnswer | SrvAnswer | TxtAnswer | SoaAnswer;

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

  const clusterIp = getClusterIp(service);
  const records = clusterIp ? [...hostRecords(name, clusterIp), ...srvRecords(name, name, spec.ports)] : [];
  for (const { endpoints = [], ports } of slices) {
    for (const { addresses = [], hostname } of endpoints.filter(isEndpointReady)) {
      for (const address of addresses.filter(isIPv4)) {
        const host = `${hostname ?? address.replaceAll('.', '-')}.${name}`;
        records.push(...hostRecords(host, address));
        // A headless Service's own name resolves to its endpoints.
        if (!clusterIp) records.push({ type: 'A', name, ttl, data: address }, ...srvRecords(name, host, ports));
      }
    }
  }
  return records;
}

function hostRecords(name: string, address: string): DnsRecord[] {
  return [
    { type: 'A', name, ttl, data: address },
    { type: 'PTR', name: `${address.split('.').reverse().join('.')}.in-addr.arpa`, ttl, data: name },
  ];
}

function srvRecords(service: string, target: string, ports: EndpointSlice['ports'] = []): DnsRecord[] {
  return ports.flatMap(({ name: portName, protocol = 'TCP', port = 0 }) => {
    const names = portName ? [service, `_${portName}._${protocol}.${service}`.toLowerCase()] : [service];
    return names.map((name): DnsRecord => ({
      type: 'SRV',
      name,
      ttl,
      data: { priority: 0, weight: 100, port, target },
    }));
  });
}
