import type { CustomResourceDefinition } from '../../../kube/types/apiextensions.ts';
import type { KubeObject, ResourceType } from '../../../kube/types/meta.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';

export interface Subject {
  kind: string;
  name: string;
  namespace?: string;
}

export interface Binding {
  roleRef?: { kind: string; name: string };
  subjects?: Subject[];
}

const clusterType = <T>(apiVersion: string, kind: string, plural: string): ResourceType<T> => ({
  apiVersion,
  kind,
  plural,
  namespaced: false,
});

export const CRDS = clusterType<CustomResourceDefinition>(
  'apiextensions.k8s.io/v1',
  'CustomResourceDefinition',
  'customresourcedefinitions',
);

/** Helm puts this on every object of a release. */
export const RELEASE_NAMESPACE = 'meta.helm.sh/release-namespace';

export function groupOf({ apiVersion = '' }: { apiVersion?: string }): string {
  return apiVersion.slice(0, Math.max(apiVersion.indexOf('/'), 0));
}

/** The same for every version, such as `Deployment.apps` or `Pod`. */
export function groupKindOf(object: { apiVersion?: string; kind?: string }): string {
  return [object.kind, groupOf(object)].filter(Boolean).join('.');
}

export function isBinding<T extends KubeObject>(object: T): object is T & Binding {
  return /^(Cluster)?RoleBinding\.rbac\.authorization\.k8s\.io$/.test(groupKindOf(object));
}

/** As the commands print it, such as `deployment.apps/web`. */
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

/** `object`, with these annotations changed. One that is undefined is removed. */
export function withAnnotations<T extends Stored>(object: T, changes: Record<string, string | undefined>): T {
  const annotations = Object.entries({ ...object.metadata.annotations, ...changes }).filter(
    ([, value]) => value !== undefined,
  );
  const metadata = {
    ...object.metadata,
    annotations: annotations.length > 0 ? Object.fromEntries(annotations) : undefined,
  };
  return { ...object, metadata };
}
