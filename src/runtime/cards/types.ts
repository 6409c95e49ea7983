// A Pod's network cards, which join it to networks beside the Pod network. A sandbox's record stores these types as
// they are, so their keys must not change.
import type { ProcessId } from '../../base/host/process.ts';
import type { IpFamily } from '../../base/ip.ts';
import type { InterfaceStatus } from '../../kube/machinery/interfaces.ts';

export interface Card {
  /** The name of its device in the profile. */
  readonly device: string;
  /** The name of its interface in the Pod. */
  readonly name: string;
  readonly mac: string;
  /** The host's interface that it hangs on. */
  readonly parent: string;
  readonly link: BridgePort | Macvlan;
  /** The default is the parent's. */
  readonly mtu?: number;
  readonly txQueueLength?: number;
  /** Its fixed addresses in CIDR notation, and their routers. */
  readonly addresses: readonly string[];
  readonly gateways: readonly string[];
  /** Those of the fixed addresses that the engine's DHCP server could lease to others, without prefix lengths. */
  readonly reserved: readonly string[];
  readonly dhcp: boolean;
  /** Whether its default route comes before the Pod network's. */
  readonly defaultRoute: boolean;
}

export interface BridgePort {
  readonly type: 'bridged';
  /** The name of the veth pair's end on the host, if the profile chooses it. */
  readonly hostName?: string;
  readonly isolated: boolean;
  /** If set, the card can send only from its MAC address, and in these families only from its IP addresses. */
  readonly filter?: readonly IpFamily[];
  /** Bits per second, to and from the Pod. */
  readonly ingressRate?: number;
  readonly egressRate?: number;
}

export interface Macvlan {
  readonly type: 'macvlan';
  readonly mode: string;
}

/** A card as its profile and the Pod describe it. It has no MAC address yet, unless one of them sets it. */
export type CardPlan = Omit<Card, 'mac'> & { readonly mac?: string };

/** An interface in the Pod, as routing sees it. */
export interface Link {
  readonly name: string;
  /** In CIDR notation. */
  readonly addresses: readonly string[];
  readonly gateways: readonly string[];
}

export interface PodLink extends Link {
  /** What the main table routes through it, beside the default route. */
  readonly subnets: readonly string[];
}

/** An address, route or rule, in the words that follow `ip OBJECT add`. */
export interface IpEntry {
  readonly family: IpFamily;
  readonly object: 'address' | 'route' | 'rule';
  readonly words: string;
}

/** What lxpod has set up for a sandbox's cards. */
export interface CardState {
  readonly podLink: PodLink;
  /** The DHCP client of each card that has one, by the card's name. */
  readonly clients: Readonly<Record<string, ProcessId | undefined>>;
  readonly entries: readonly IpEntry[];
  /** The cards that the Pod has put in a bridge or a bond of its own, and that get no addresses for that reason. */
  readonly ports?: readonly string[];
  readonly statuses: readonly InterfaceStatus[];
}
