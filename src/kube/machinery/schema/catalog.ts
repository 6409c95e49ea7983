import { REDIS_KIND, redisDefinition } from '../../../addons/redis/api/definition.ts';
import type { CustomResourceDefinition } from '../../types/apiextensions.ts';
import { RESOURCES } from './resources.gen.ts';
import type { Resource, Schema } from './schema.ts';

/** Every kind that kube-apiserver 1.34 serves by default, from its own discovery. */
export const BUILT_IN_RESOURCES: readonly Resource[] = RESOURCES;

const toKey = (apiVersion: string, kind: string): string => `${apiVersion} ${kind}`;
const BUILT_IN = new Map(RESOURCES.map(({ kind }) => [kind, RESOURCES.filter((each) => each.kind === kind)]));

export function findBuiltInResource(apiVersion: string, kind: string): Resource | undefined {
  return BUILT_IN.get(kind)?.find((each) => each.apiVersion === apiVersion);
}

/** The kinds that a decoded CRD serves, one for each version. */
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

let redis: Resource[] | undefined;

/** RedisEnterpriseCluster, which lxpod knows without being given its CRD. */
export function redisResources(): Resource[] {
  return (redis ??= crdResources(redisDefinition()));
}

/** The built-in kinds, and those that CRDs add. */
export class Catalog {
  private readonly custom = new Map<string, Resource>();

  /** Takes a CRD that is decoded and valid. */
  add(crd: CustomResourceDefinition): void {
    for (const resource of crdResources(crd)) this.custom.set(toKey(resource.apiVersion, resource.kind), resource);
  }

  find(apiVersion: string, kind: string): Resource | undefined {
    const found = findBuiltInResource(apiVersion, kind) ?? this.custom.get(toKey(apiVersion, kind));
    return found ?? (kind === REDIS_KIND ? redisResources().find((each) => each.apiVersion === apiVersion) : undefined);
  }

  all(): Resource[] {
    return [...RESOURCES, ...this.custom.values()];
  }
}
