// Translates the `nic` devices of a Pod's profiles into cards. Every key of a device is either used or refused.
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { canonicalIp, familyOf, IP_FAMILIES, type IpFamily, parseCidr, rangeContains } from '../../base/ip.ts';
import { getOwn } from '../../base/json.ts';
import { type InterfaceSettings, parseHostCidr, parseInterfaces, parseMac } from '../../kube/machinery/interfaces.ts';
import { INTERFACES_ANNOTATION } from '../../kube/types/lxpod.ts';
import { POD_INTERFACE, RENAMED_POD_INTERFACE } from '../cni/plugin.ts';
import type { Devices, Settings } from '../engine/instance-api.ts';
import { isTrue } from '../engine/project.ts';
import type { BridgePort, CardPlan, Macvlan } from './types.ts';

/** A `nic` device of a profile. */
export interface Nic {
  readonly profile: string;
  readonly device: string;
  readonly settings: Settings;
}

/** A network that the engine manages. */
export interface EngineNetwork {
  readonly name: string;
  readonly type: string;
  readonly config: Settings;
}

interface PlanInputs {
  /** The value of the annotation `lxpod.io/interfaces`. */
  readonly annotation?: string;
  /** The engine's networks that the devices name, as `network` or as `parent`. */
  readonly networks: readonly EngineNetwork[];
  /** Whether lxpod knows the ranges of the Services and Pods, without which they need the default route. */
  readonly knowsCluster: boolean;
}

/** A card's index is one hexadecimal digit in the names of its interfaces on the host. */
const MAX_CARDS = 16;
const INTERFACE_NAME = /^\w[\w.-]{0,14}$/;
const RESERVED_NAMES = ['lo', 'all', 'default', RENAMED_POD_INTERFACE];

/** `boot.priority` orders a virtual machine's boot devices, and means nothing to the engine's containers either. */
const COMMON_KEYS = ['type', 'nictype', 'network', 'parent', 'name', 'hwaddr', 'mtu', 'boot.priority'];
const KEYS = {
  bridged: [
    ...COMMON_KEYS,
    'ipv4.address',
    'ipv6.address',
    'host_name',
    'queue.tx.length',
    'security.port_isolation',
    'security.mac_filtering',
    'security.ipv4_filtering',
    'security.ipv6_filtering',
    'limits.ingress',
    'limits.egress',
    'limits.max',
  ],
  macvlan: [...COMMON_KEYS, 'mode'],
};
const REMEDIES: readonly (readonly [RegExp, string])[] = [
  [/^(vlan|gvrp)/, "Create the VLAN's interface on the host, and name it, or a bridge on it, as the card's parent."],
  [/^security\.acls/, "Set the ACLs on the engine's network instead."],
  [/^ipv[46]\.routes/, "Add the route on the host, through the card's address."],
];

/** Returns the profiles' cards. As in the engine, a later profile's device replaces an earlier one of the same name. */
export function listNics(profiles: readonly { name: string; devices: Devices }[]): Nic[] {
  const all = profiles.flatMap(({ name: profile, devices }) =>
    Object.entries(devices).map(([device, settings]) => [device, { profile, device, settings }] as const),
  );
  const nics = [...new Map(all).values()].filter(({ settings }) => settings.type === 'nic');
  return nics.sort((a, b) => (a.device < b.device ? -1 : 1));
}

export function planCards(nics: readonly Nic[], inputs: PlanInputs): CardPlan[] {
  if (nics.length > MAX_CARDS) throw new LxpodError('unsupported', `a Pod can have at most ${MAX_CARDS} network cards`);
  const unclaimed = readAnnotation(inputs.annotation);
  const names = new Set<string>();
  const isFree = (name: string): boolean => !names.has(name) && !nics.some(({ settings }) => settings.name === name);
  const cards = nics.map((nic) => {
    let name = nic.settings.name;
    for (let number = 0; !name; number++) if (isFree(`eth${number}`)) name = `eth${number}`;
    if (names.has(name)) throw refuse(nic, `is named ${name}, as another card is`);
    names.add(name);
    const key = unclaimed.has(name) ? name : isFree(nic.device) ? nic.device : name;
    const own = unclaimed.get(key) ?? {};
    unclaimed.delete(key);
    return planCard(nic, name, own, inputs);
  });
  for (const name of unclaimed.keys()) {
    const hint = cards.length > 0 ? `Its cards are ${[...names].join(', ')}.` : 'A profile gives a Pod its cards.';
    const message = `the annotation ${INTERFACES_ANNOTATION} names the card ${name}, which the Pod doesn't have`;
    throw new LxpodError('invalid', message, { hint });
  }
  return cards;
}

/** The Pod network gives up its usual name to a card, because a machine's own configuration names that card. */
export function podInterfaceName(cards: readonly Pick<CardPlan, 'name'>[]): string {
  return cards.some(({ name }) => name === POD_INTERFACE) ? RENAMED_POD_INTERFACE : POD_INTERFACE;
}

function readAnnotation(text: string | undefined): Map<string, InterfaceSettings> {
  try {
    return parseInterfaces(text);
  } catch (error) {
    throw new LxpodError('invalid', `the annotation ${INTERFACES_ANNOTATION} is invalid: ${errorMessage(error)}`);
  }
}

function planCard(given: Nic, name: string, own: InterfaceSettings, inputs: PlanInputs): CardPlan {
  const { nic, bridge } = resolveNetwork(given, inputs.networks);
  const { settings } = nic;
  const link = planLink(nic);
  if (RESERVED_NAMES.includes(name)) throw refuse(nic, `may not be named ${name}`);
  const { parent = '', host_name: hostName = 'unset' } = settings;
  for (const [key, value] of Object.entries({ name, parent, host_name: hostName }))
    if (!INTERFACE_NAME.test(value)) throw refuseValue(nic, key, 'the name of a network interface');

  const hwaddr = settings.hwaddr && parseMac(settings.hwaddr.replaceAll('-', ':'));
  if (settings.hwaddr && !hwaddr) throw refuseValue(nic, 'hwaddr', 'a unicast MAC address');
  if (hwaddr && own.mac && hwaddr !== own.mac)
    throw refuse(nic, `has hwaddr=${hwaddr}, which the annotation ${INTERFACES_ANNOTATION} may not change`);
  if (own.defaultRoute && !inputs.knowsCluster)
    throw refuse(nic, "can't have the default route under kubelet, where the cluster's Services need it");
  return {
    device: nic.device,
    name,
    mac: hwaddr || own.mac,
    parent,
    link,
    mtu: readNumber(nic, 'mtu'),
    txQueueLength: readNumber(nic, 'queue.tx.length'),
    ...planAddresses(nic, own, bridge),
    defaultRoute: own.defaultRoute ?? inputs.knowsCluster,
  };
}

/** Rewrites a device that names a `network` as one with a `nictype` and a `parent`. Finds the managed bridge, if any. */
function resolveNetwork(nic: Nic, networks: readonly EngineNetwork[]): { nic: Nic; bridge?: EngineNetwork } {
  const { settings } = nic;
  const network = networks.find(({ name }) => name === (settings.network ?? settings.parent));
  const withSettings = (inherited: Settings): Nic => ({ ...nic, settings: { ...inherited, ...settings } });
  if (!settings.network) return { nic, bridge: settings.nictype === 'bridged' ? network : undefined };
  if (!network) throw refuse(nic, `names the network ${settings.network}, which the engine doesn't manage`);
  if (network.type === 'bridge')
    return { nic: withSettings({ nictype: 'bridged', parent: network.name }), bridge: network };
  if (network.type !== 'macvlan')
    throw refuse(nic, `is on the ${network.type} network ${network.name}, and only bridge and macvlan networks work`);
  return { nic: withSettings({ nictype: 'macvlan', ...network.config }) };
}

function planLink(nic: Nic): BridgePort | Macvlan {
  const { settings } = nic;
  const type = settings.nictype;
  if (type !== 'bridged' && type !== 'macvlan')
    throw refuse(nic, `has nictype=${type}, and only bridged and macvlan cards work in a Pod`);
  for (const [key, value] of Object.entries(settings)) {
    const asksNothing = !value || key.startsWith('user.') || (key === 'gvrp' && !isTrue(value));
    if (asksNothing || KEYS[type].includes(key)) continue;
    const hint = REMEDIES.find(([keys]) => keys.test(key))?.[1];
    throw refuse(nic, `has ${key}=${value}, which a Pod's ${type} card doesn't support`, hint);
  }
  if (type === 'macvlan') {
    const { mode = 'bridge' } = settings;
    if (!['bridge', 'vepa', 'private'].includes(mode)) throw refuseValue(nic, 'mode', 'bridge, vepa or private');
    return { type, mode };
  }
  const filter = IP_FAMILIES.filter((family) => isTrue(settings[`security.${family.toLowerCase()}_filtering`]));
  return {
    type,
    filter: filter.length > 0 || isTrue(settings['security.mac_filtering']) ? filter : undefined,
    hostName: settings.host_name,
    isolated: isTrue(settings['security.port_isolation']),
    ingressRate: readRate(nic, 'limits.max') ?? readRate(nic, 'limits.ingress'),
    egressRate: readRate(nic, 'limits.max') ?? readRate(nic, 'limits.egress'),
  };
}

type Addressing = Pick<CardPlan, 'addresses' | 'gateways' | 'reserved' | 'dhcp'>;

function planAddresses(nic: Nic, own: InterfaceSettings, bridge: EngineNetwork | undefined): Addressing {
  const [addresses, gateways, reserved]: [string[], string[], string[]] = [[], [], []];
  for (const family of IP_FAMILIES) {
    const isOfFamily = (text: string): boolean => familyOf(text) === family;
    const subnet = bridgeSubnet(bridge, family);
    const ofPod = own.addresses?.filter(isOfFamily) ?? [];
    const ofProfile = readAddress(nic, family, subnet, ofPod);
    if (ofProfile && ofPod.some((each) => each !== ofProfile))
      throw refuse(nic, `has the address ${ofProfile}, which the annotation ${INTERFACES_ANNOTATION} may not change`);
    const fixed = ofProfile ? [ofProfile] : ofPod;
    const inSubnet = fixed.map(withoutPrefix).filter((ip) => subnet?.contains(ip));
    if (subnet && inSubnet.includes(subnet.gateway))
      throw refuse(nic, `can't have ${subnet.gateway}, which is the host's address on ${bridge?.name}`);
    const gateway = own.gateways?.find(isOfFamily) ?? (inSubnet.length > 0 ? subnet?.gateway : undefined);
    addresses.push(...fixed);
    if (gateway) gateways.push(gateway);
    if (subnet?.hasDhcp) reserved.push(...inSubnet);
  }
  const mayHaveServer = !bridge || bridgeSubnet(bridge, 'IPv4')?.hasDhcp || bridge.config['bridge.external_interfaces'];
  const isFixed = own.addresses?.length === 0 || addresses.some((each) => familyOf(each) === 'IPv4');
  const dhcp = Boolean(mayHaveServer) && !isFixed && nic.settings['ipv4.address'] !== 'none';
  // A Pod that controls its network could forge a lease.
  if (dhcp && isTrue(nic.settings['security.ipv4_filtering']))
    throw refuse(nic, 'has security.ipv4_filtering, which needs a fixed IPv4 address');
  return { addresses, gateways, reserved, dhcp };
}

interface Subnet {
  readonly gateway: string;
  readonly prefix: number;
  readonly hasDhcp: boolean;
  contains(ip: string): boolean;
}

function bridgeSubnet(bridge: EngineNetwork | undefined, family: IpFamily): Subnet | undefined {
  const get = (key: string): string | undefined => getOwn(bridge?.config, `${family.toLowerCase()}.${key}`);
  const range = parseCidr(get('address') ?? '');
  if (!range) return undefined;
  return {
    gateway: canonicalIp(withoutPrefix(get('address') ?? '')),
    prefix: range.prefix,
    hasDhcp: isTrue(get('dhcp') ?? 'true') && (family === 'IPv4' || isTrue(get('dhcp.stateful'))),
    contains: (ip) => rangeContains(range, ip),
  };
}

/** Returns the device's fixed address in CIDR notation. A managed bridge or the Pod supplies the prefix length. */
function readAddress(
  nic: Nic,
  family: IpFamily,
  subnet: Subnet | undefined,
  ofPod: readonly string[],
): string | undefined {
  const key = `${family.toLowerCase()}.address`;
  const text = nic.settings[key];
  if (!text) return undefined;
  if (text === 'none' && family === 'IPv4') {
    // A filter passes every fixed address, so the Pod could choose what it passes.
    if (ofPod.length > 0 && isTrue(nic.settings['security.ipv4_filtering']))
      throw refuse(nic, `has ${key}=none and a filter, which the annotation ${INTERFACES_ANNOTATION} may not change`);
    return undefined;
  }
  const repeated = ofPod.find((each) => withoutPrefix(each) === canonicalIp(text));
  const address = repeated ?? parseHostCidr(subnet?.contains(text) ? `${text}/${subnet.prefix}` : text);
  if (address && familyOf(address) === family) return address;
  const hint = `On another network, put the address and its prefix length in the annotation ${INTERFACES_ANNOTATION}.`;
  throw refuse(nic, `has ${key}=${text}, which is not an address of a bridge that the engine manages`, hint);
}

export function withoutPrefix(address: string): string {
  return address.replace(/\/\d+$/, '');
}

function readNumber(nic: Nic, key: string): number | undefined {
  const text = nic.settings[key];
  if (text && !/^\d{1,9}$/.test(text)) throw refuseValue(nic, key, 'a number');
  return text ? Number(text) : undefined;
}

/** Reads the engine's notation, such as `100Mbit` or `1Gibit`. */
function readRate(nic: Nic, key: string): number | undefined {
  const text = nic.settings[key];
  if (!text) return undefined;
  const [, digits, unit = '', binary] = /^(\d+)(?:(?:([kKMGT])(i)?)?bit)?$/.exec(text) ?? [];
  const rate = Number(digits) * (binary ? 1024 : 1000) ** (unit ? 'KMGT'.indexOf(unit.toUpperCase()) + 1 : 0);
  if (!(rate >= 1000 && rate <= 1e12)) throw refuseValue(nic, key, 'a rate from 1kbit to 1Tbit');
  return rate;
}

function refuseValue(nic: Nic, key: string, expected: string): LxpodError {
  return refuse(nic, `has ${key}=${JSON.stringify(nic.settings[key] ?? '')}, which must be ${expected}`);
}

function refuse({ device, profile }: Nic, problem: string, hint?: string): LxpodError {
  return new LxpodError('unsupported', `the card ${device} of the profile ${profile} ${problem}`, { hint });
}
