import { BUILT_IN_RESOURCES } from '../../kube/machinery/schema/catalog.ts';
import type { Resource } from '../../kube/machinery/schema/schema.ts';
import { groupOf } from '../../kube/types/group-version.ts';
import { resourceName } from '../errors.ts';
import { CERTIFICATE_STRATEGIES } from './strategies/certificates.ts';
import { CONVERSIONS } from './strategies/conversions.ts';
import { CORE_STRATEGIES } from './strategies/core.ts';
import { NETWORK_STRATEGIES } from './strategies/network.ts';
import { QUOTA_STRATEGIES } from './strategies/quota.ts';
import { STORAGE_STRATEGIES } from './strategies/storage.ts';
import type { Strategy } from './strategies/strategy.ts';
import { WORKLOAD_STRATEGIES } from './strategies/workloads.ts';

/** One version of a kind that the API serves, with its strategy. It corresponds to a REST storage in kube-apiserver. */
export interface Kind extends Resource {
  /** The resource's name in the store, such as `deployments.apps`. It is the same for every version. */
  readonly name: string;
  readonly listKind?: string;
  readonly strategy: Strategy;
}

/** By resource. A kind that has nothing particular needs no entry. */
const STRATEGIES = {
  ...CERTIFICATE_STRATEGIES,
  ...CORE_STRATEGIES,
  ...NETWORK_STRATEGIES,
  ...QUOTA_STRATEGIES,
  ...STORAGE_STRATEGIES,
  ...WORKLOAD_STRATEGIES,
};

export function toKind(resource: Resource, strategy: Strategy = {}): Kind {
  return { ...resource, name: resourceName(resource), strategy };
}

/** The kinds that the API serves. They change while it runs, as CRDs are created and deleted. */
export class Kinds {
  /** By API version and plural. */
  readonly #kinds = new Map<string, Kind>();
  /** Every version of each CRD's kind, served or not, by name. The storage version is first. */
  readonly #custom = new Map<string, readonly Kind[]>();
  readonly #builtIn = new Set<string>();

  constructor() {
    for (const resource of BUILT_IN_RESOURCES) {
      if (resource.verbs.includes('watch') && !CONVERSIONS[resource.apiVersion]) this.add(resource);
    }
    // Converted versions come last, so that `byName` finds the version that is stored.
    for (const resource of BUILT_IN_RESOURCES) {
      const conversion = CONVERSIONS[resource.apiVersion];
      if (!conversion) continue;
      const strategy = { ...this.byName(conversion.storedAs)?.strategy, ...conversion };
      this.#serve({ ...resource, name: conversion.storedAs, strategy });
      this.#builtIn.add(resourceName(resource));
    }
  }

  add(resource: Resource, strategy = STRATEGIES[resourceName(resource)]): void {
    this.#builtIn.add(resourceName(resource));
    this.#serve(toKind(resource, strategy));
  }

  /** Serves a CRD's kind in exactly the `served` versions. `versions` has them all, and begins with the storage version. */
  addCustom(name: string, versions: readonly Kind[], served: readonly Kind[]): void {
    this.removeCustom(name);
    this.#custom.set(name, versions);
    for (const kind of served) this.#serve(kind);
  }

  removeCustom(name: string): void {
    this.#custom.delete(name);
    for (const [key, kind] of this.#kinds) if (kind.name === name) this.#kinds.delete(key);
  }

  isBuiltIn(name: string): boolean {
    return this.#builtIn.has(name);
  }

  all(): Kind[] {
    return [...this.#kinds.values()];
  }

  byPath(apiVersion: string, plural: string): Kind | undefined {
    return this.#kinds.get(`${apiVersion} ${plural}`);
  }

  /** False once the kind's CRD has changed or gone. Every watch asks this after every write. */
  isCurrent(kind: Kind): boolean {
    return this.isBuiltIn(kind.name) || this.byPath(kind.apiVersion, kind.plural) === kind;
  }

  byName(name: string): Kind | undefined {
    return this.#custom.get(name)?.[0] ?? this.all().find((kind) => kind.name === name);
  }

  /**
   * Like `byName`. For a kind with a conversion webhook, it returns this version instead, and without the webhook, so
   * that an object can be read and written in the version that it is in.
   */
  unconverted(name: string, apiVersion: string | undefined): Kind | undefined {
    const storage = this.byName(name);
    if (!storage?.strategy.converter) return storage;
    const kind = this.#custom.get(name)?.find((each) => each.apiVersion === apiVersion) ?? storage;
    return { ...kind, strategy: { ...kind.strategy, converter: undefined } };
  }

  /** Finds the kind of an owner reference, whichever version the reference names. */
  byOwnerReference(owner: { apiVersion: string; kind: string }): Kind | undefined {
    const ownerGroup = groupOf(owner);
    return this.all().find(({ group, kind }) => group === ownerGroup && kind === owner.kind);
  }

  #serve(kind: Kind): void {
    this.#kinds.set(`${kind.apiVersion} ${kind.plural}`, kind);
  }
}
