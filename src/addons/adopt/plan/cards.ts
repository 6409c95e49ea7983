// Converts network devices. The profile says what each card is plugged into, and the manifest which addresses it has.
import { errorMessage } from '../../../base/errors.ts';
import { familyOf } from '../../../base/ip.ts';
import type { Format } from '../../../kube/machinery/field.ts';
import { ipAddress } from '../../../kube/machinery/formats.ts';
import { parseInterfaces } from '../../../kube/machinery/interfaces.ts';
import { formatYaml } from '../../../kube/manifest/format-yaml.ts';
import { INTERFACES_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { searchDomain } from '../../../kube/validation/built-in/pod.ts';
import { planCards, withoutPrefix } from '../../../runtime/cards/plan.ts';
import { parseResolvConf } from '../../../runtime/cni/host-dns.ts';
import type { Settings } from '../../../runtime/engine/instance-api.ts';
import type { Draft } from './draft.ts';
import { findStaticConfigs, selectConfigs, type StaticConfig } from './static-network.ts';

interface Card {
  readonly mac?: string;
  readonly addresses?: readonly string[];
  readonly gateway?: string | readonly string[];
  readonly defaultRoute?: boolean;
}

/** The options that decide which network a card is on. */
const LINK_OPTIONS = /^(type|nictype|network|parent|name|vlan)$/;
const MAX_NAMESERVERS = 3;
/** systemd-resolved's own address, which says nothing about the servers behind it. */
const RESOLVED_STUB = '127.0.0.53';

/** Returns the cards' MAC addresses. */
export function convertCards(draft: Draft): string[] {
  const { config, files } = draft.original;
  const configs = findStaticConfigs(files, (file, reason) => draft.omit(file, `it cannot be parsed: ${reason}`));
  const used = new Set<StaticConfig>();
  const cards: Record<string, Card> = {};
  for (const [key, { hwaddr, ...device }] of draft.takeDevices(({ type }) => type === 'nic')) {
    const name = device.name || config[`volatile.${key}.name`] || key;
    const link = pickBy({ ...device, name }, (option) => LINK_OPTIONS.test(option));
    const problem = findProblem(draft, key, link);
    if (problem) {
      draft.omit(`the card ${key}`, problem);
      continue;
    }
    const mac = (hwaddr || config[`volatile.${key}.hwaddr`])?.toLowerCase().replaceAll('-', ':');
    const own = selectConfigs(configs, name, mac);
    for (const each of own) used.add(each);
    const card = { mac, ...toAddresses(draft, name, own) };
    draft.profile.devices[key] = withOptions(
      draft,
      key,
      { link, card },
      withoutOverridden(draft, key, device, card.addresses),
    );
    cards[name] = card;
  }
  const known = Object.entries(cards).filter(([, { mac, addresses }]) => mac ?? addresses);
  if (known.length > 0) draft.annotations[INTERFACES_ANNOTATION] = formatYaml(Object.fromEntries(known));

  for (const each of configs) {
    for (const line of each.others)
      draft.omit(`"${line}" in ${each.file}`, "the system doesn't configure a Pod's cards");
    for (const address of used.has(each) ? [] : each.addresses)
      draft.omit(`the address ${address} in ${each.file}`, 'it is for no card, or another file configures that card');
  }
  convertDns(draft, [...used]);
  return Object.values(cards).flatMap(({ mac }) => mac ?? []);
}

/** Says why a Pod with this card would be refused. */
function findProblem(
  { original: { networks } }: Draft,
  device: string,
  settings: Settings,
  card: Card = {},
): string | undefined {
  const annotation = JSON.stringify({ [settings.name ?? '']: card });
  try {
    planCards([{ profile: '', device, settings }], { networks, annotation, knowsCluster: true });
    return undefined;
  } catch (error) {
    return errorMessage(error).replace(`the card ${device} of the profile `, 'it');
  }
}

/** Adds each option that a Pod's card can have. In alphabetical order, a filter follows the address that it needs. */
function withOptions(
  draft: Draft,
  key: string,
  { link, card }: { link: Settings; card: Card },
  options: Settings,
): Settings {
  let settings = link;
  for (const option of Object.keys(options)
    .filter((each) => !(each in link))
    .sort()) {
    const extended = { ...settings, [option]: options[option] ?? '' };
    const problem = findProblem(draft, key, extended, card);
    if (problem) draft.omit(`${option} of the card ${key}`, problem);
    else settings = extended;
  }
  return settings;
}

function pickBy(settings: Settings, isWanted: (option: string, value: string) => boolean): Settings {
  return Object.fromEntries(Object.entries(settings).filter(([option, value]) => isWanted(option, value)));
}

/** The engine only offers a card's address by DHCP, so one that the system sets for itself wins. */
function withoutOverridden(draft: Draft, key: string, device: Settings, addresses: readonly string[] = []): Settings {
  return pickBy(device, (option, value) => {
    const own = addresses.filter((each) => option === `${familyOf(each).toLowerCase()}.address`).map(withoutPrefix);
    if (own.length > 0 && !own.includes(value))
      draft.omit(`${option} of the card ${key}`, `the system sets ${own.join(', ')} instead`);
    return own.length === 0;
  });
}

function toAddresses(draft: Draft, name: string, configs: readonly StaticConfig[]): Card {
  const omit = (subject: string, reason: string): void => draft.omit(`${subject} in ${configs[0]?.file}`, reason);
  const isValid = (subject: string, card: Card): boolean => {
    try {
      parseInterfaces(JSON.stringify({ [name]: card }));
      return true;
    } catch (error) {
      omit(subject, errorMessage(error));
      return false;
    }
  };
  const written = configs.flatMap((each) => each.addresses);
  const addresses = written.filter((address) => isValid(`the address ${address}`, { addresses: [address] }));
  const gateways: string[] = [];
  for (const gateway of configs.flatMap((each) => each.gateways))
    if (isValid(`the gateway ${gateway}`, { addresses, gateway: [...gateways, gateway] })) gateways.push(gateway);
  if (addresses.length === 0) return {};

  const hasIpv4 = addresses.some((each) => familyOf(each) === 'IPv4');
  if (hasIpv4 && configs.some(({ dhcp }) => dhcp))
    omit(`DHCP on ${name}`, 'a card with a fixed IPv4 address gets no lease');
  // On one of the engine's networks, a Pod's card would otherwise get that network's gateway.
  if (hasIpv4 && gateways.length === 0) return { addresses, defaultRoute: false };
  return { addresses, gateway: gateways.length > 1 ? gateways : gateways[0] };
}

/** Without fixed addresses, the servers in /etc/resolv.conf are probably only those of the last DHCP lease. */
function convertDns(draft: Draft, configs: readonly StaticConfig[]): void {
  const isFixed = configs.some(({ addresses }) => addresses.length > 0);
  const written = parseResolvConf(draft.original.files.get('/etc/resolv.conf') ?? '');
  const sources = isFixed ? [...configs, written] : configs;
  const keepValid = (what: string, values: string[], format: Format): string[] =>
    [...new Set(values)].filter((value) => {
      const problem = format(value);
      if (problem) draft.omit(`the ${what} ${value}`, `in a Pod, it ${problem}`);
      return !problem;
    });
  const named = sources.flatMap((each) => each.servers).filter((ip) => ip !== RESOLVED_STUB);
  const servers = keepValid('DNS server', named, ipAddress);
  const domains = sources.flatMap((each) => each.searches).map((name) => name.toLowerCase());
  const searches = keepValid('search domain', domains, searchDomain);
  for (const server of servers.slice(MAX_NAMESERVERS))
    draft.omit(`the DNS server ${server}`, `a Pod has at most ${MAX_NAMESERVERS}`);
  if (servers.length > 0) {
    draft.spec.dnsPolicy = 'None';
    draft.spec.dnsConfig = { nameservers: servers.slice(0, MAX_NAMESERVERS), ...(searches.length > 0 && { searches }) };
  } else if (written.servers.some((ip) => ip !== RESOLVED_STUB))
    draft.omit('the servers in /etc/resolv.conf', "the Pod uses the host's DNS, unless you set dnsConfig");
}
