import { bitLength, type IpAddress, parseIpAddress } from '../../../base/ip.ts';
import { CLUSTER_DOMAIN } from '../../../kube/types/core.ts';
import { firstLabel, type Name, parentOf, type ResourceRecord, toName, TYPE } from './message.ts';

/** The records' TTL in seconds. It is short because a headless Service's addresses come and go with its Pods. */
export const TTL = 5;
export const ORIGIN: Name = toName(CLUSTER_DOMAIN) ?? '';

/** The search domains that all Pods have, whatever their namespace. */
const SEARCH_DOMAINS = [toName(`svc.${CLUSTER_DOMAIN}`), ORIGIN];
const POD_DOMAIN = toName(`pod.${CLUSTER_DOMAIN}`);

export interface ZoneUpdate {
  /** Whether all other records are removed. */
  readonly isComplete: boolean;
  /** The new records of each owner that has changed, such as a Service. */
  readonly owners: readonly (readonly [owner: string, records: readonly ResourceRecord[]])[];
}

/** The records for which the server is authoritative. An update costs as much as the records that it touches. */
export class Zone {
  /** Counts the updates. */
  serial = 0;
  readonly #byOwner = new Map<string, readonly ResourceRecord[]>();
  readonly #byName = new Map<Name, ResourceRecord[]>();
  /** How many names with records lie below each name. A name that has only those exists too (RFC 8020). */
  readonly #descendants = new Map<Name, number>();

  update({ isComplete, owners }: ZoneUpdate): void {
    this.serial++;
    if (isComplete) for (const map of [this.#byOwner, this.#byName, this.#descendants]) map.clear();
    for (const [owner, records] of owners) {
      this.#remove(this.#byOwner.get(owner) ?? []);
      for (const record of records) this.#add(record);
      if (records.length > 0) this.#byOwner.set(owner, records);
      else this.#byOwner.delete(owner);
    }
  }

  /** Whether the zone is authoritative for the name. Queries for other names are forwarded. */
  covers(name: Name): boolean {
    let at = 0;
    while (name.length - at > ORIGIN.length) at += name.charCodeAt(at) + 1;
    return name.startsWith(ORIGIN, at) || this.#byName.has(name);
  }

  /** The records of a name, which must be in lower case. Undefined if the name doesn't exist. */
  find(name: Name): readonly ResourceRecord[] | undefined {
    return this.#byName.get(name) ?? (this.#descendants.has(name) ? [] : podRecords(name));
  }

  /** Returns the name with records that a short one, such as `SERVICE.NAMESPACE`, stands for. */
  complete(short: Name): Name | undefined {
    return SEARCH_DOMAINS.map((domain) => short.slice(0, -1) + domain).find((name) => this.#byName.has(name));
  }

  #add(record: ResourceRecord): void {
    const known = this.#byName.get(record.name);
    if (known) return void known.push(record);
    this.#byName.set(record.name, [record]);
    this.#countInAncestors(record.name, 1);
  }

  #remove(records: readonly ResourceRecord[]): void {
    const removed = new Set(records);
    for (const name of new Set(records.map((record) => record.name))) {
      const kept = this.#byName.get(name)?.filter((record) => !removed.has(record)) ?? [];
      if (kept.length > 0) this.#byName.set(name, kept);
      else if (this.#byName.delete(name)) this.#countInAncestors(name, -1);
    }
  }

  #countInAncestors(name: Name, change: number): void {
    for (let ancestor = parentOf(name); ancestor.endsWith(ORIGIN); ancestor = parentOf(ancestor)) {
      const count = (this.#descendants.get(ancestor) ?? 0) + change;
      if (count > 0) this.#descendants.set(ancestor, count);
      else this.#descendants.delete(ancestor);
    }
  }
}

export function addressRecord(name: Name, { family, bits }: IpAddress): ResourceRecord {
  const data = Buffer.from(bits.toString(16).padStart(bitLength(family) / 4, '0'), 'hex').toString('latin1');
  return { name, type: family === 'IPv4' ? TYPE.A : TYPE.AAAA, ttl: TTL, data };
}

/** `ADDRESS.NAMESPACE.pod.cluster.local` resolves to the address that it spells with dashes, whether a Pod has it or not. */
function podRecords(name: Name): ResourceRecord[] | undefined {
  if (name === POD_DOMAIN || parentOf(name) === POD_DOMAIN) return [];
  if (parentOf(parentOf(name)) !== POD_DOMAIN) return undefined;
  const label = firstLabel(name);
  const address = parseIpAddress(label.replaceAll('-', '.')) ?? parseIpAddress(label.replaceAll('-', ':'));
  return address && [addressRecord(name, address)];
}
