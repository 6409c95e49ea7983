// Plans the addresses, routes and rules of a Pod that has cards. These functions are pure.
//
// A reply must leave by the interface that has its source address, or a router or the Pod network drops it. So each
// interface has a routing table, and three rules for each of its addresses:
//
// 1. Its own table, for the subnets of all these interfaces.
// 2. The main table, for the networks that the Pod makes itself, such as a nested engine's bridge or a VPN.
// 3. Its own table's default route.
import { cidr, familyOf, formatCidr, IP_FAMILIES, type IpFamily, rangeContains } from '../../base/ip.ts';
import { withoutPrefix } from './plan.ts';
import type { Card, IpEntry, Link, PodLink } from './types.ts';

export interface CardLink extends Link, Pick<Card, 'defaultRoute'> {
  /** What the kernel has set up by itself, from routers' advertisements. */
  readonly advertised: Omit<Link, 'name'>;
}

/** The default route of the Pod network lies between those of the cards that come before it and the others. */
export const POD_NETWORK_METRIC = 2000;
const FIRST_TABLE = 7100;
const FIRST_RULE = 32_000;

export function defaultRouteMetric({ defaultRoute }: Pick<Card, 'defaultRoute'>, index: number): number {
  return (defaultRoute ? 100 : 3000) + index;
}

/** `resolvers` are the Pod's DNS servers, which it reaches through the Pod network unless they are a card's neighbors. */
export function planEntries(pod: PodLink, cards: readonly CardLink[], resolvers: readonly string[]): IpEntry[] {
  const lans = cards.map((card) => {
    const addresses = [...card.addresses, ...card.advertised.addresses];
    const gateways = [...card.gateways, ...card.advertised.gateways];
    return { name: card.name, addresses, gateways, subnets: addresses.map((address) => formatCidr(cidr(address))) };
  });
  const known = [pod, ...lans].flatMap(({ subnets }) => subnets);
  const remote = resolvers.filter((ip) => !known.some((subnet) => rangeContains(cidr(subnet), ip)));
  const links = [{ ...pod, subnets: [...pod.subnets, ...remote] }, ...lans];

  return IP_FAMILIES.flatMap((family) => {
    const only = (texts: readonly string[]): string[] => texts.filter((text) => familyOf(text) === family);
    const entry = (object: IpEntry['object'], words: string): IpEntry => ({ family, object, words });
    const addresses = cards.flatMap(({ name, addresses }) =>
      only(addresses).map((each) => entry('address', `${each} dev ${name} ${family === 'IPv4' ? 'brd +' : 'nodad'}`)),
    );
    const defaults = cards.flatMap((card, index) => {
      const hop = nextHop(card, family);
      return hop ? [`default ${hop} metric ${defaultRouteMetric(card, index)}`] : [];
    });
    const podHop = nextHop(pod, family);
    const detours = podHop ? only(remote).map((ip) => `${ip} ${podHop}`) : [];
    const bySource = links.flatMap((link, index) => {
      const [table, hop, sources] = [FIRST_TABLE + index, nextHop(link, family), only(link.addresses)];
      if (sources.length === 0) return [];
      const own = only(link.subnets);
      const others = only(links.flatMap(({ subnets }) => subnets)).filter((subnet) => !own.includes(subnet));
      const routes = [
        // The main table has the Pod network's own routes, as its plugins made them.
        ...(index > 0 ? own.map((subnet) => `${subnet} dev ${link.name}`) : []),
        ...(hop ? [...others, 'default'].map((destination) => `${destination} ${hop}`) : []),
      ];
      return [
        ...[...new Set(routes)].map((route) => entry('route', `${route} table ${table}`)),
        ...sources.flatMap((source) => sourceRules(withoutPrefix(source), table)).map((rule) => entry('rule', rule)),
      ];
    });
    return [...addresses, ...[...defaults, ...detours].map((route) => entry('route', route)), ...bySource];
  });
}

/** Returns the words of a route through the link's router, if it has one. */
export function nextHop({ name, gateways }: Link, family: IpFamily): string | undefined {
  const gateway = gateways.find((each) => familyOf(each) === family);
  return gateway && `via ${gateway} dev ${name}${family === 'IPv4' ? ' onlink' : ''}`;
}

/** systemd-networkd deletes every rule that it didn't make, except the kernel's. */
function sourceRules(source: string, table: number): string[] {
  const lookups = [`${table} suppress_prefixlength 0`, 'main suppress_prefixlength 0', table];
  return lookups.map(
    (lookup, index) => `priority ${FIRST_RULE + index} from ${source} protocol kernel table ${lookup}`,
  );
}
