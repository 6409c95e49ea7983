// Identifies and finds objects in a list of mixed kinds.
import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import type { RoleBinding } from '../../../kube/types/auth.ts';
import { clusterScopedType, type KubeObject, type ResourceType, type Stored } from '../../../kube/types/meta.ts';

export const CRD_TYPE = clusterScopedType<CustomResourceDefinition>(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
);

/** Helm puts this on every object of a release. */
export const RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace';

export function groupOf({ apiVersion = '' }: { apiVersion?: string }): string {
  return apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
}

/** The kind and group without the version, such as `Deployment.apps` or `Pod`. */
export function groupKindOf(object: { apiVersion?: string; kind?: string }): string {
  return [object.kind, groupOf(object)].filter(Boolean).join('.');
}

export function isBinding<T extends KubeObject>(object: T): object is T & Partial<RoleBinding> {
  return /^(Cluster)?RoleBinding\.rbac\.authorization\.k8s\.io$/.test(groupKindOf(object));
}

/** An object's name as kubectl prints it, such as `deployment.apps/web`. */
export function displayName(object: KubeObject): string {
  return `${groupKindOf(object).toLowerCase()}/${object.metadata?.name}`;
}

export function filterByType<T>(objects: readonly Stored[], type: ResourceType<T>): Stored<T>[] {
  return objects.filter((object) => groupKindOf(object) === groupKindOf(type)) as Stored<T>[];
}

export function findNamed<T>(
  objects: readonly Stored[],
  type: ResourceType<T>,
  name: string | undefined,
): Stored<T> | undefined {
  return filterByType(objects, type).find(({ metadata }) => metadata.name === name);
}

/** Returns a copy with these annotations changed. An undefined value removes the annotation. */
export function withAnnotations<T extends Stored>(object: T, changes: Record<string, string | undefined>): T {
  const all = Object.entries({ ...object.metadata.annotations, ...changes }).filter(([, value]) => value !== undefined);
  const annotations = all.length > 0 ? Object.fromEntries(all) : undefined;
  return { ...object, metadata: { ...object.metadata, annotations } };
}
