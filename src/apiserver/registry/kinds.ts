import { BUILT_IN_RESOURCES } from '../../kube/machinery/schema/catalog.ts';
import type { Resource } from '../../kube/machinery/schema/schema.ts';
import { resourceName } from '../errors.ts';
import { CONVERSIONS } from './strategies/conversions.ts';
import { EVENT } from './strategies/event.ts';
import { INGRESS, INGRESS_CLASS } from './strategies/ingress.ts';
import { NAMESPACE } from './strategies/namespace.ts';
import { NODE } from './strategies/node.ts';
import { POD } from './strategies/pod.ts';
import { ENDPOINT_SLICE, ENDPOINTS, SERVICE } from './strategies/service.ts';
import { BINDING, BUDGET, CONFIG_MAP, LEASE, ROLE, SECRET, SERVICE_ACCOUNT } from './strategies/simple.ts';
import { PERSISTENT_VOLUME_CLAIM, PERSISTENT_VOLUME, STORAGE_CLASS } from './strategies/storage.ts';
import type { Strategy } from './strategies/strategy.ts';
import { WORKLOADS } from './strategies/workloads.ts';

/** A kind that the API stores. */
export interface Kind extends Resource {
  /** Its name in the store, the same for every version, such as `deployments.apps`. */
  readonly name: string;
  readonly listKind?: string;
  readonly strategy: Strategy;
}

/** The kinds that have their effect. Any other is only stored, and says so. */
const STRATEGIES: Readonly<Record<string, Strategy>> = {
  'clusterrolebindings.rbac.authorization.k8s.io': BINDING,
  'clusterroles.rbac.authorization.k8s.io': ROLE,
  configmaps: CONFIG_MAP,
  endpoints: ENDPOINTS,
  'endpointslices.discovery.k8s.io': ENDPOINT_SLICE,
  events: EVENT,
  'ingressclasses.networking.k8s.io': INGRESS_CLASS,
  'ingresses.networking.k8s.io': INGRESS,
  'leases.coordination.k8s.io': LEASE,
  namespaces: NAMESPACE,
  nodes: NODE,
  persistentvolumeclaims: PERSISTENT_VOLUME_CLAIM,
  persistentvolumes: PERSISTENT_VOLUME,
  'poddisruptionbudgets.policy': BUDGET,
  pods: POD,
  'rolebindings.rbac.authorization.k8s.io': BINDING,
  'roles.rbac.authorization.k8s.io': ROLE,
  secrets: SECRET,
  serviceaccounts: SERVICE_ACCOUNT,
  services: SERVICE,
  'storageclasses.storage.k8s.io': STORAGE_CLASS,
  ...WORKLOADS,
};

function storeOnlyStrategy({ kind }: Resource): Strategy {
  return { warnings: () => [`${kind} objects are stored, but have no effect here`] };
}

/** The kinds that the API serves. */
export class Kinds {
  /** By API version and plural. */
  readonly #kinds = new Map<string, Kind>();
  /** By name, the storage version of each kind that a CRD defines. It is there even while no version is served. */
  readonly #custom = new Map<string, Kind>();
  readonly #builtIn = new Set<string>();

  constructor() {
    for (const resource of BUILT_IN_RESOURCES) {
      if (resource.verbs.includes('watch') && !CONVERSIONS[resource.apiVersion]) this.add(resource);
    }
    // These come last, so that `named` finds the version that is stored.
    for (const resource of BUILT_IN_RESOURCES) {
      const conversion = CONVERSIONS[resource.apiVersion];
      if (!conversion) continue;
      const strategy = { ...this.byName(conversion.storedAs)?.strategy, ...conversion };
      this.#kinds.set(`${resource.apiVersion} ${resource.plural}`, {
        ...resource,
        name: conversion.storedAs,
        strategy,
      });
      this.#builtIn.add(resourceName(resource));
    }
  }

  add(resource: Resource, strategy = STRATEGIES[resourceName(resource)] ?? storeOnlyStrategy(resource)): void {
    this.#builtIn.add(resourceName(resource));
    this.#kinds.set(`${resource.apiVersion} ${resource.plural}`, {
      ...resource,
      name: resourceName(resource),
      strategy,
    });
  }

  /** Serves a CRD's kind in these versions, and no others. */
  addCustom(stored: Kind, served: readonly Kind[]): void {
    this.removeCustom(stored.name);
    this.#custom.set(stored.name, stored);
    for (const kind of served) this.#kinds.set(`${kind.apiVersion} ${kind.plural}`, kind);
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

  byName(name: string): Kind | undefined {
    return this.#custom.get(name) ?? this.all().find((kind) => kind.name === name);
  }

  /** The kind that an owner reference means, whichever version it names. */
  byOwnerReference(owner: { apiVersion: string; kind: string }): Kind | undefined {
    const [, ownerGroup = ''] = owner.apiVersion.split('/').reverse();
    return this.all().find(({ group, kind }) => group === ownerGroup && kind === owner.kind);
  }
}
