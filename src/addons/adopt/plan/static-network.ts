// Finds the fixed addresses that a system gives its own cards, in the files of ifupdown, netplan, systemd-networkd,
// NetworkManager and Red Hat's network scripts. In a Pod, the system doesn't configure its cards.
import { load } from 'js-yaml';
import { errorMessage } from '../../../base/errors.ts';
import { bitLength, familyOf, parseCidr, parseIpAddress, rangeContains } from '../../../base/ip.ts';
import { isTrue } from '../../../runtime/engine/project.ts';

/** What one file says about one card. */
export interface StaticConfig {
  readonly file: string;
  /** Names, which may have wildcards, or MAC addresses. */
  readonly matches: readonly string[];
  /** With their prefix lengths. */
  readonly addresses: readonly string[];
  readonly gateways: readonly string[];
  readonly servers: readonly string[];
  readonly searches: readonly string[];
  /** Whether the card asks for an IPv4 address by DHCP. */
  readonly dhcp: boolean;
  /** The routes and hooks, as the file has them. */
  readonly others: readonly string[];
}

type Parser = (text: string, file: string, files: ReadonlyMap<string, string>) => Omit<StaticConfig, 'file'>[];

const PARSERS: readonly [RegExp, Parser][] = [
  [/^\/etc\/network\/interfaces(\.d\/.+)?$/, parseInterfaces],
  [/^\/etc\/netplan\/.*\.yaml$/, parseNetplan],
  [/^\/etc\/systemd\/network\/.*\.network$/, parseNetworkd],
  [/^\/etc\/NetworkManager\/system-connections\/[^.]/, parseKeyfile],
  [/^\/etc\/sysconfig\/network-scripts\/ifcfg-[^.]+$/, parseIfcfg],
];
const NO_CARD = { matches: [], addresses: [], gateways: [], servers: [], searches: [], dhcp: false };
/** The copies that editors and package managers leave beside a file. */
const BACKUP_FILE = /(~|\.(bak|old|orig|save|swp|dpkg-\w+|rpm\w+))$/;

export function findStaticConfigs(
  files: ReadonlyMap<string, string>,
  onUnreadable: (file: string, reason: string) => void,
): StaticConfig[] {
  return [...files].flatMap(([file, text]) => {
    if (BACKUP_FILE.test(file)) return [];
    const [, parse] = PARSERS.find(([pattern]) => pattern.test(file)) ?? [];
    const dropIns = [...files].filter(([path]) => path.startsWith(`${file}.d/`) && path.endsWith('.conf'));
    const whole = parse === parseNetworkd ? [text, ...dropIns.map(([, more]) => more)].join('\n') : text;
    try {
      return parse?.(whole, file, files).map((config) => ({ ...config, file })) ?? [];
    } catch (error) {
      onUnreadable(file, errorMessage(error).split('\n')[0] ?? '');
      return [];
    }
  });
}

/** Returns the configuration that is in effect for a card: one file's stanzas, and what netplan's other files add. */
export function selectConfigs(configs: readonly StaticConfig[], name: string, mac?: string): StaticConfig[] {
  const isMatch = (pattern: string): boolean => {
    const glob = pattern
      .replace(/[^\w*?]/g, '\\$&')
      .replace(/\*+/g, '.*')
      .replaceAll('?', '.');
    return pattern.toLowerCase() === mac || new RegExp(`^${glob}$`).test(name);
  };
  const matching = configs.filter(({ matches }) => matches.some(isMatch));
  // systemd-networkd reads only the first file that matches.
  const [, ...shadowed] = matching.filter(({ file }) => file.endsWith('.network'));
  const candidates = matching.filter((each) => !shadowed.includes(each));
  const { file } = candidates.find(({ addresses }) => addresses.length > 0) ?? candidates[0] ?? {};
  const isNetplan = (path = ''): boolean => path.startsWith('/etc/netplan/');
  return candidates.filter((each) => each.file === file || (isNetplan(file) && isNetplan(each.file) && !each.dhcp));
}

const words = (values: readonly string[]): string[] => values.flatMap((value) => value.match(/[^\s,;]+/g) ?? []);
const isDefaultRoute = (to = 'default'): boolean => ['default', '0.0.0.0/0', '::/0'].includes(to);

/** `mask` is a prefix length or a netmask. */
function withPrefix(address: string, mask?: string): string {
  if (address.includes('/')) return address;
  const bits = mask && parseIpAddress(mask)?.bits;
  const usual = Math.min(bitLength(familyOf(address)) - 8, 64);
  return `${address}/${bits ? bits.toString(2).replaceAll('0', '').length : (mask ?? usual)}`;
}

function parseInterfaces(text: string): ReturnType<Parser> {
  const lines = text.replace(/^\s*#.*/gm, '').replace(/\\\r?\n/g, ' ');
  const stanzas = lines.split(/^\s*(?=(?:iface|auto|allow-\S+|source\S*|mapping)\s)/m);
  return stanzas.flatMap<ReturnType<Parser>[number]>((stanza) => {
    const [[keyword, name = '', family, method = 'static'] = [], ...rows] = stanza
      .split('\n')
      .map((line) => line.trim().split(/\s+/));
    // The usual directory is read anyway.
    if (keyword?.startsWith('source') && !/^(\/etc\/network\/)?interfaces\.d\b/.test(name))
      return { ...NO_CARD, others: [`${keyword} ${name}`] };
    if (keyword !== 'iface' || name === 'lo') return [];
    const values = (key: string): string[] => rows.flatMap(([first, ...rest]) => (first === key ? rest : []));
    return {
      matches: [name.replace(/:.*/, '')],
      addresses: method === 'static' ? values('address').map((each) => withPrefix(each, values('netmask')[0])) : [],
      dhcp: family === 'inet' && method === 'dhcp',
      gateways: values('gateway'),
      servers: [...values('dns-nameservers'), ...values('dns-nameserver')],
      searches: values('dns-search'),
      others: rows.filter(([key = '']) => /^(pre-|post-)?up$/.test(key)).map((row) => row.join(' ')),
    };
  });
}

function parseNetplan(text: string): ReturnType<Parser> {
  interface Card {
    match?: { name?: string; macaddress?: string };
    addresses?: (string | object)[];
    dhcp4?: boolean | string;
    gateway4?: string;
    gateway6?: string;
    routes?: { to?: string; via?: string }[];
    nameservers?: { addresses?: string[]; search?: string[] };
  }
  if (!/^\s*[^#\s]/m.test(text)) return [];
  const { network } = load(text) as { network?: Record<string, Record<string, Card | null> | undefined> };
  const cards = ['ethernets', 'bridges', 'bonds', 'vlans'].flatMap((kind) => Object.entries(network?.[kind] ?? {}));
  return cards.map(([id, card]) => {
    const { match, addresses = [], dhcp4, gateway4, gateway6, routes = [], nameservers } = card ?? {};
    const defaults = routes.filter(({ to }) => isDefaultRoute(to)).map(({ via }) => via);
    return {
      matches: [String(match?.macaddress ?? match?.name ?? id)],
      addresses: addresses.flatMap((each) => (typeof each === 'string' ? each : Object.keys(each))),
      dhcp: isTrue(String(dhcp4)),
      gateways: [gateway4, gateway6, ...defaults].flatMap((each) => (each ? String(each) : [])),
      servers: nameservers?.addresses?.map(String) ?? [],
      searches: nameservers?.search?.map(String) ?? [],
      others: routes.filter(({ to }) => !isDefaultRoute(to)).map(({ to, via }) => `route to ${to} via ${via}`),
    };
  });
}

/** Returns, for each section with this name, a function that lists the values of the keys that match a pattern. */
function iniSections(text: string, name: string): ((key: string) => string[])[] {
  const sections = text.split(/^\s*(?=\[)/m).filter((section) => section.startsWith(`[${name}]`));
  return sections.map((section) => (key) => assignments(section, key));
}

function assignments(text: string, key: string): string[] {
  const found = text.matchAll(new RegExp(`^[ \\t]*(?:${key})[ \\t]*=(.*)`, 'gm'));
  return [...found].map(([, value = '']) => value.trim().replace(/^(["'])(.*)\1$/, '$2')).filter(Boolean);
}

const iniValues = (text: string, section: string, key: string): string[] =>
  iniSections(text, section).flatMap((values) => values(key));

function parseNetworkd(text: string): ReturnType<Parser> {
  const routes = iniSections(text, 'Route').map((values) => ({ to: values('Destination')[0], via: values('Gateway') }));
  const matches = words(iniValues(text, 'Match', 'Name|MACAddress'));
  const gateways = routes.filter(({ to }) => isDefaultRoute(to)).flatMap(({ via }) => via);
  return [
    {
      matches: matches.length > 0 ? matches : ['*'],
      addresses: ['Network', 'Address']
        .flatMap((name) => iniValues(text, name, 'Address'))
        .map((each) => withPrefix(each)),
      dhcp: /^(yes|true|on|1|ipv4)$/.test(iniValues(text, 'Network', 'DHCP').at(-1) ?? ''),
      gateways: [...iniValues(text, 'Network', 'Gateway'), ...gateways].filter((each) => !each.startsWith('_')),
      servers: words(iniValues(text, 'Network', 'DNS')),
      searches: words(iniValues(text, 'Network', 'Domains')).filter((name) => !name.startsWith('~')),
      others: routes.filter(({ to }) => !isDefaultRoute(to)).map(({ to, via }) => `route to ${to} via ${via.join()}`),
    },
  ];
}

function parseKeyfile(text: string): ReturnType<Parser> {
  const ip = (key: string): string[] => ['ipv4', 'ipv6'].flatMap((section) => iniValues(text, section, key));
  const addresses = ip('address(?:es)?\\d*').map((value) => words([value]));
  const matches = [...iniValues(text, 'connection', 'interface-name'), ...iniValues(text, 'ethernet', 'mac-address')];
  return [
    {
      matches: matches.length > 0 ? matches : ['*'],
      addresses: addresses.map(([address = '']) => withPrefix(address)),
      dhcp: iniValues(text, 'ipv4', 'method').includes('auto'),
      gateways: [...ip('gateway'), ...addresses.flatMap(([, gateway]) => gateway ?? [])],
      servers: words(ip('dns')),
      searches: words(ip('dns-search')),
      others: ip('route\\d+').map((route) => `route ${route}`),
    },
  ];
}

function parseIfcfg(text: string, file: string, files: ReadonlyMap<string, string>): ReturnType<Parser> {
  const values = (key: string): string[] => words(assignments(text, key));
  const [name = file.replace(/.*ifcfg-/, '')] = values('DEVICE');
  if (name === 'lo') return [];
  const v4 = [...text.matchAll(/^\s*IPADDR(\d*)=/gm)].flatMap(([, index]) =>
    values(`IPADDR${index}`).map((address) => withPrefix(address, values(`PREFIX${index}|NETMASK${index}`)[0])),
  );
  // A card without a gateway of its own has the system's, if that is on its subnet.
  const systemWide = words(assignments(files.get('/etc/sysconfig/network') ?? '', 'GATEWAY'));
  const subnets = v4.flatMap((address) => parseCidr(address) ?? []);
  const isOnSubnet = (gateway: string): boolean => subnets.some((subnet) => rangeContains(subnet, gateway));
  const gateways = values('GATEWAY0?').length > 0 ? values('GATEWAY0?') : systemWide.filter(isOnSubnet);
  const routes = ['route', 'route6'].flatMap(
    (kind) => files.get(file.replace('/ifcfg-', `/${kind}-`))?.match(/^[^#\s].*/gm) ?? [],
  );
  return [
    {
      matches: [name.replace(/:.*/, '')],
      addresses: [...v4, ...values('IPV6ADDR(?:_SECONDARIES)?').map((address) => withPrefix(address))],
      dhcp: values('BOOTPROTO').includes('dhcp'),
      gateways: [...gateways, ...values('IPV6_DEFAULTGW')],
      servers: values('DNS\\d'),
      searches: values('DOMAIN'),
      others: routes.map((route) => `route ${route}`),
    },
  ];
}
