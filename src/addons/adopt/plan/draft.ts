import type { Container, PodSpec } from '../../../kube/types/core.ts';
import type { Settings } from '../../../runtime/engine/instance-api.ts';
import type { CustomVolume, Original } from './original.ts';

/** Something that the Pod doesn't get. */
export interface Omission {
  readonly subject: string;
  readonly reason: string;
}

/** A claim to fill with a copy of a custom volume, or of a directory of the host. */
export interface DataClaim {
  readonly name: string;
  readonly from: CustomVolume | string;
}

/**
 * The Pod that an instance is turning into. Each step takes the keys and devices that it understands, and whatever is
 * left at the end is reported, so that nothing is dropped silently.
 */
export class Draft {
  readonly labels: Record<string, string> = {};
  readonly annotations: Record<string, string> = {};
  readonly spec: Omit<PodSpec, 'containers'> = {};
  readonly container: Omit<Container, 'name'> = {};
  /** What a Pod has no field for, and the engine goes on doing. */
  readonly profile = { config: {} as Record<string, string>, devices: {} as Record<string, Settings> };
  readonly claims: DataClaim[] = [];
  readonly omissions: Omission[] = [];
  readonly warnings: string[] = [];

  readonly original: Original;
  /** The workload's name. */
  readonly name: string;
  readonly #keys: Map<string, string>;
  readonly #devices: Map<string, Settings>;

  constructor(original: Original, name: string) {
    this.original = original;
    this.name = name;
    this.#keys = new Map(Object.entries(original.config));
    this.#devices = new Map(Object.entries(original.devices));
  }

  /** To the engine, an empty value is no value. */
  take(key: string): string | undefined {
    const value = this.#keys.get(key);
    this.#keys.delete(key);
    return value || undefined;
  }

  takeAll(pattern: RegExp): [key: string, value: string][] {
    const found = [...this.#keys].filter(([key]) => pattern.test(key));
    for (const [key] of found) this.#keys.delete(key);
    return found;
  }

  takeDevices(isWanted: (device: Settings) => boolean): [name: string, device: Settings][] {
    const found = [...this.#devices].filter(([, device]) => isWanted(device));
    for (const [name] of found) this.#devices.delete(name);
    return found;
  }

  omit(subject: string, reason: string): void {
    this.omissions.push({ subject, reason });
  }
}

/** Turns any name into a DNS label. */
export function toLabel(name: string, maxLength = 63): string {
  const words = name.toLowerCase().match(/[a-z0-9]+/g) ?? ['unnamed'];
  return words.join('-').slice(0, maxLength).replace(/-$/, '');
}
