// The cluster's DNS records, as the Kubernetes DNS specification lays them out.
import { bitLength, formatIp, type IpAddress, parseIpAddress } from '../../base/ip.ts';
import { CLUSTER_DOMAIN, getClusterIps, type Service } from '../../kube/types/core.ts';
import { type EndpointSlice, isEndpointReady } from '../../kube/types/discovery.ts';
import { type ResourceRecord, toName, TYPE } from './server/message.ts';
import { addressRecord, TTL } from './server/zone.ts';

const SCHEMA_VERSION = '1.1.0';
const NAME_SERVER = `ns.dns.${CLUSTER_DOMAIN}`;

const uint16s = (...values: number[]): string => values.map((n) => String.fromCharCode(n >> 8, n & 0xff)).join('');
const parseAll = (addresses: readonly string[]): IpAddress[] => addresses.flatMap((each) => parseIpAddress(each) ?? []);

/** The records that belong to no Service. `serverIps` are the DNS server's cluster IPs. */
export function apexRecords(serverIps: readonly string[]): ResourceRecord[] {
  // The serial number, the three times that only a secondary server would use, and the TTL of negative answers.
  const numbers = [1, 7200, 1800, 86_400, TTL].map((each) => uint16s(each >> 16, each & 0xffff)).join('');
  return [
    ...record(CLUSTER_DOMAIN, TYPE.SOA, `${toName(NAME_SERVER)}${toName(`hostmaster.${CLUSTER_DOMAIN}`)}${numbers}`),
    ...record(CLUSTER_DOMAIN, TYPE.NS, toName(NAME_SERVER)),
    ...parseAll(serverIps).flatMap((address) => addressRecords(NAME_SERVER, address)),
    ...record(`dns-version.${CLUSTER_DOMAIN}`, TYPE.TXT, String.fromCharCode(SCHEMA_VERSION.length) + SCHEMA_VERSION),
  ];
}

/** `slices` are the Service's own. */
export function serviceRecords(
  { metadata = {}, spec = {} }: Service,
  slices: readonly EndpointSlice[],
): ResourceRecord[] {
  const name = `${metadata.name}.${metadata.namespace}.svc.${CLUSTER_DOMAIN}`;
  if (spec.type === 'ExternalName') return record(name, TYPE.CNAME, toName(spec.externalName ?? ''));

  const clusterIps = parseAll(getClusterIps({ spec }));
  const isHeadless = clusterIps.length === 0;
  const records = clusterIps.flatMap((address) => [...addressRecords(name, address), ...ptrRecords(address, name)]);
  if (!isHeadless) records.push(...srvRecords(name, name, spec.ports));
  for (const { endpoints = [], ports } of slices) {
    for (const { addresses = [], hostname } of endpoints.filter(isEndpointReady)) {
      for (const address of parseAll(addresses)) {
        // A label can't end in a dash.
        const host = `${hostname ?? formatIp(address).replace(/:$/, ':0').replace(/[.:]/g, '-')}.${name}`;
        records.push(...addressRecords(host, address));
        // The built-in Services are their own endpoints.
        if (!clusterIps.some(({ bits }) => bits === address.bits)) records.push(...ptrRecords(address, host));
        if (isHeadless) records.push(...addressRecords(name, address), ...srvRecords(name, host, ports));
      }
    }
  }
  // Slices may repeat an endpoint, and a dual-stack Pod is in one slice for each family.
  return [...new Map(records.map((each) => [`${each.name}${each.type} ${each.data}`, each])).values()];
}

/** The API accepts some names that are too long for DNS. They get no record. */
function record(owner: string, type: number, data: string | undefined): ResourceRecord[] {
  const name = toName(owner);
  return name && data ? [{ name, type, ttl: TTL, data }] : [];
}

function addressRecords(owner: string, address: IpAddress): ResourceRecord[] {
  const name = toName(owner);
  return name ? [addressRecord(name, address)] : [];
}

function ptrRecords(address: IpAddress, target: string): ResourceRecord[] {
  const nibbles = address.bits.toString(16).padStart(bitLength(address.family) / 4, '0');
  const [labels, domain] =
    address.family === 'IPv4' ? [formatIp(address).split('.'), 'in-addr.arpa'] : [nibbles.split(''), 'ip6.arpa'];
  return record([...labels.reverse(), domain].join('.'), TYPE.PTR, toName(target));
}

function srvRecords(service: string, target: string, ports: EndpointSlice['ports'] = []): ResourceRecord[] {
  const targetName = toName(target);
  const [priority, weight] = [0, 100];
  return ports.flatMap(({ name, protocol = 'TCP', port = 0 }) => {
    const owners = name ? [service, `_${name}._${protocol}.${service}`.toLowerCase()] : [service];
    return owners.flatMap((owner) =>
      record(owner, TYPE.SRV, targetName && uint16s(priority, weight, port) + targetName),
    );
  });
}
