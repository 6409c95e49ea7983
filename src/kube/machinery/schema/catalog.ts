import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import type { Role } from '../../types/auth.ts';
import type { KubeObject } from '../../types/meta.ts';
import type { Field, FieldError } from '../field.ts';
import { RESOURCES } from './resources.gen.ts';
import type { Resource, Schema } from './schema.ts';

/** Every kind that kube-apiserver 1.34 serves by default, generated from its discovery documents. */
export const BUILT_IN_RESOURCES: readonly Resource[] = RESOURCES;

const toKey = (apiVersion: string, kind: string): string => `${apiVersion} ${kind}`;
const BUILT_IN = new Map(RESOURCES.map(({ kind }) => [kind, RESOURCES.filter((each) => each.kind === kind)]));

export function findBuiltInResource(apiVersion: string, kind: string): Resource | undefined {
  return BUILT_IN.get(kind)?.find((each) => each.apiVersion === apiVersion);
}

/** Returns one resource for each version that a decoded CRD serves. */
export function crdResources({ spec: { group, names, scope, versions } }: CustomResourceDefinition): Resource[] {
  const verbs = ['get', 'patch', 'update'];
  const scale = { name: 'scale', kind: 'Scale', group: 'autoscaling', version: 'v1', verbs };
  return versions
    .filter(({ served }) => served)
    .map(({ name, schema, subresources }) => ({
      apiVersion: `${group}/${name}`,
      group,
      version: name,
      kind: names.kind,
      plural: names.plural,
      singular: names.singular ?? '',
      shortNames: names.shortNames ?? [],
      categories: names.categories ?? [],
      namespaced: scope === 'Namespaced',
      verbs: ['delete', 'deletecollection', 'get', 'list', 'patch', 'create', 'update', 'watch'],
      subresources: [
        ...(subresources?.status ? [{ name: 'status', kind: names.kind, verbs }] : []),
        ...(subresources?.scale ? [scale] : []),
      ],
      schema: (schema?.openAPIV3Schema ?? {}) as Schema,
    }));
}

/**
 * A custom kind that an add-on builds into lxpod, so that users need not install its CRD. The core knows no add-on:
 * `cmd/` passes these to each `Catalog` and to the API server, as a Go program adds types to a scheme.
 */
export interface AddonKind {
  readonly group: string;
  readonly kind: string;
  /** Builds the CRD. This is a function so that commands which never meet the kind don't pay for its schema. */
  crd(): CustomResourceDefinition;
  /** The keys of `spec` whose values become Pod annotations, and so are checked for mistyped `lxpod.io/` keys. */
  readonly podAnnotationKeys?: readonly string[];
  /** Lists the fields that are set but have no effect. `oneMachine` adds those that only work in a cluster. */
  findNoEffectFields?(object: KubeObject, options: { oneMachine: boolean }): { field: Field; reason: string }[];
  /** Checks what the schema can't express. It runs only on an object that the schema accepts. */
  validate?(object: KubeObject): FieldError[];
  /** ClusterRoles for the kind, which the API server keeps among its default roles. */
  readonly clusterRoles?: readonly Role[];
}

const addonCache = new WeakMap<AddonKind, Resource[]>();

/** Returns one resource for each version of the kind, and the same objects on every call. */
export function addonResources(addon: AddonKind): Resource[] {
  const resources = addonCache.get(addon) ?? crdResources(addon.crd());
  addonCache.set(addon, resources);
  return resources;
}

/** The kinds that are known without asking a server: built-in ones, those of the added CRDs, and those of add-ons. */
export class Catalog {
  readonly #custom = new Map<string, Resource>();
  readonly #addons: readonly AddonKind[];

  constructor(addons: readonly AddonKind[] = []) {
    this.#addons = addons;
  }

  /** Adds the kinds of a decoded, valid CRD. They take precedence over an add-on's kind of the same name. */
  add(crd: CustomResourceDefinition): void {
    for (const resource of crdResources(crd)) this.#custom.set(toKey(resource.apiVersion, resource.kind), resource);
  }

  find(apiVersion: string, kind: string): Resource | undefined {
    const found = findBuiltInResource(apiVersion, kind) ?? this.#custom.get(toKey(apiVersion, kind));
    if (found) return found;
    const addon = this.findAddon({ apiVersion, kind });
    return addon && addonResources(addon).find((each) => each.apiVersion === apiVersion);
  }

  findAddon({ apiVersion = '', kind }: KubeObject): AddonKind | undefined {
    return this.#addons.find((addon) => addon.kind === kind && apiVersion.startsWith(`${addon.group}/`));
  }

  /** Lists the built-in and CRD kinds. An add-on's kinds are included only if `group` is their API group. */
  all(group?: string): Resource[] {
    const addons = this.#addons.filter((addon) => addon.group === group);
    return [...RESOURCES, ...this.#custom.values(), ...addons.flatMap(addonResources)];
  }
}
