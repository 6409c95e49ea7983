// Kubernetes' CEL libraries for URLs, IP addresses and CIDRs.
import { isIP } from 'node:net';

import { bitLength, formatIp, type IpAddress, parseIpAddress } from '../../../base/ip.ts';
import { formatValue } from '../../../base/json.ts';
import type { Library } from '../interpreter/dispatcher.ts';
import { charge } from '../types/cost.ts';
import { CelMap, fail, type Value, Wrapped } from '../types/values.ts';
import { parserFunctions } from './opaque-types.ts';

const URL_TYPE = 'kubernetes.URL';
const URL_SYNTAX = /^(?:([a-z][a-z\d+.-]*):|(?=\/|\*$))(?:\/\/(?:[^/?#]*@)?([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#.*)?$/i;
const HOST = /^(?:\[([^\]]*)\]|([^\s[\]\\^`{|}]*?))(?::(\d*))?$/;

type Url = Wrapped<Record<'scheme' | 'host' | 'hostname' | 'port' | 'path' | 'query', string>>;

/** Parses a URL as Go does. JavaScript's `URL` would drop a default port, resolve `..`, and reject a bare path. */
export function parseUrl(text: string): Url | undefined {
  const [whole, scheme = '', host = '', path = '', query = ''] = URL_SYNTAX.exec(text) ?? [];
  const [authority, bracketed, plain = '', port = ''] = HOST.exec(host) ?? [];
  if (!whole || authority === undefined || plain.includes(':') || /\p{Cc}/u.test(text)) return undefined;
  if (/%(?![\da-f]{2})/i.test(path)) return undefined;
  const hostname = bracketed ?? plain;
  return new Wrapped(
    URL_TYPE,
    { scheme: scheme.toLowerCase(), host, hostname, port, path: path.startsWith('/') ? path : '', query },
    text,
  );
}

function parseQuery({ value }: Url): Value {
  charge(value.query.length);
  const values = new Map<string, string[]>();
  for (const [key, each] of new URLSearchParams(value.query)) {
    if (!values.get(key)?.push(each)) values.set(key, [each]);
  }
  return [...values].reduce((map, [key, list]) => map.add(key, list), new CelMap());
}

function escapedPath({ value }: Url): Value {
  charge(value.path.length);
  return value.path.replace(/[^\w\-.~$&+,/:;=@!'()*[\]%]+/g, (text) =>
    Buffer.from(text).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
}

const URLS: Library = {
  ...parserFunctions('url', 'isURL', parseUrl),
  [`${URL_TYPE}#getScheme()`]: ({ value }: Url) => value.scheme,
  [`${URL_TYPE}#getHost()`]: ({ value }: Url) => value.host,
  [`${URL_TYPE}#getHostname()`]: ({ value }: Url) => value.hostname,
  [`${URL_TYPE}#getPort()`]: ({ value }: Url) => value.port,
  [`${URL_TYPE}#getEscapedPath()`]: escapedPath,
  [`${URL_TYPE}#getQuery()`]: parseQuery,
};

type Ip = Wrapped<IpAddress>;
type Cidr = Wrapped<IpAddress & { length: number }>;

const toIp = ({ family, bits }: IpAddress): Ip => new Wrapped('net.IP', { family, bits }, [family, bits]);
const toCidr = ({ family, bits }: IpAddress, length: number): Cidr =>
  new Wrapped('net.CIDR', { family, bits, length }, [family, bits, BigInt(length)]);

/** Stricter than the validation of object fields: leading zeros and IPv4-mapped IPv6 addresses are rejected. */
function parseIp(text: string): Ip | undefined {
  const address = parseIpAddress(text);
  return address?.family === `IPv${isIP(text)}` ? toIp(address) : undefined;
}

function parseCidr(text: string): Cidr | undefined {
  const [, start = '', length] = /^([^/]+)\/(0|[1-9]\d*)$/.exec(text) ?? [];
  const address = parseIp(start)?.value;
  return address && Number(length) <= bitLength(address.family) ? toCidr(address, Number(length)) : undefined;
}

const ip = (text: string): Ip => parseIp(text) ?? fail(`${formatValue(text)} is not an IP address`);
const cidr = (text: string): Cidr => parseCidr(text) ?? fail(`${formatValue(text)} is not a CIDR`);

function masked({ value }: Cidr, bits = value.bits): bigint {
  const hostBits = BigInt(bitLength(value.family) - value.length);
  return (bits >> hostBits) << hostBits;
}

const containsIp = (network: Cidr, { value }: Ip): boolean =>
  network.value.family === value.family && masked(network) === masked(network, value.bits);
const containsCidr = (network: Cidr, other: Cidr): boolean =>
  network.value.length <= other.value.length && containsIp(network, other);
const isInAny = (address: Ip, ...networks: string[]): boolean =>
  networks.some((each) => containsIp(cidr(each), address));

const LOOPBACK = ['127.0.0.0/8', '::1/128'];
const LINK_LOCAL = ['169.254.0.0/16', 'fe80::/10'];
const MULTICAST_OR_BROADCAST = ['224.0.0.0/4', '255.255.255.255/32', 'ff00::/8'];

export const NETWORK: Library = {
  ...URLS,
  ...parserFunctions('ip', 'isIP', parseIp),
  ...parserFunctions('cidr', 'isCIDR', parseCidr),
  'ip.isCanonical(string)': (text: string) => formatIp(ip(text).value) === text,
  'string(net.IP)': ({ value }: Ip) => formatIp(value),
  'net.IP#family()': ({ value }: Ip) => (value.family === 'IPv4' ? 4n : 6n),
  'net.IP#isUnspecified()': ({ value }: Ip) => value.bits === 0n,
  'net.IP#isLoopback()': (address: Ip) => isInAny(address, ...LOOPBACK),
  'net.IP#isLinkLocalUnicast()': (address: Ip) => isInAny(address, ...LINK_LOCAL),
  'net.IP#isLinkLocalMulticast()': (address: Ip) =>
    isInAny(address, '224.0.0.0/24') || ((address.value.bits >> 112n) & 0xff0fn) === 0xff02n,
  'net.IP#isGlobalUnicast()': (address: Ip) =>
    address.value.bits !== 0n && !isInAny(address, ...LOOPBACK, ...LINK_LOCAL, ...MULTICAST_OR_BROADCAST),
  'string(net.CIDR)': ({ value }: Cidr) => `${formatIp(value)}/${value.length}`,
  'net.CIDR#ip()': ({ value }: Cidr) => toIp(value),
  'net.CIDR#prefixLength()': ({ value }: Cidr) => BigInt(value.length),
  'net.CIDR#masked()': (network: Cidr) => toCidr({ ...network.value, bits: masked(network) }, network.value.length),
  'net.CIDR#containsIP(net.IP)': containsIp,
  'net.CIDR#containsIP(string)': (network: Cidr, text: string) => containsIp(network, ip(text)),
  'net.CIDR#containsCIDR(net.CIDR)': containsCidr,
  'net.CIDR#containsCIDR(string)': (network: Cidr, text: string) => containsCidr(network, cidr(text)),
};
