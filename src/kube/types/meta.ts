import type * as k8s from '@kubernetes/client-node';
import type { JsonNumber } from '../../base/json.ts';

/** Kubernetes' client puts an underscore before the names that some languages reserve, such as `from`. */
type WireKey<Key> = Key extends `_${infer Name}` ? Name : Key;

/** The int64 fields that validation doesn't bound, and that lxpod computes with. Each may hold a bigint. */
type Int64Key =
  | 'activeDeadlineSeconds'
  | 'deletionGracePeriodSeconds'
  | 'gracePeriodSeconds'
  | 'revision'
  | 'seconds'
  | 'startingDeadlineSeconds'
  | 'terminationGracePeriodSeconds'
  | 'tolerationSeconds';
type Widened<T> = T extends number ? JsonNumber : T;

/** A type of Kubernetes' client as it is in JSON, where times are text. */
export type Wire<T> = T extends Date
  ? string
  : T extends (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? { [Key in keyof T as WireKey<Key>]: Key extends Int64Key ? Widened<T[Key]> : Wire<T[Key]> }
      : T;

/** The type of a field that is set, or of its items if it is a list. */
export type Part<T, Key extends keyof NonNullable<T>> =
  NonNullable<NonNullable<T>[Key]> extends (infer Item)[] ? Item : NonNullable<NonNullable<T>[Key]>;

/** The API stores none of these without a spec. */
export type Specified<T extends { spec?: object }> = T & { spec: NonNullable<T['spec']> };

/** What every object of the API has. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata?: ObjectMeta;
}

export type ObjectMeta = Wire<k8s.V1ObjectMeta>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;
export type Status = Wire<k8s.V1Status>;
export type DeleteOptions = Wire<k8s.V1DeleteOptions>;

/** Where the objects of one kind are. */
export interface ResourceType<T = KubeObject> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Never set: it only carries the objects' type. */
  readonly object?: T;
}

export function namespacedType<T>(apiVersion: string, kind: string, plural?: string): ResourceType<T> {
  return { apiVersion, kind, plural: plural ?? `${kind.toLowerCase()}s`, namespaced: true };
}

export function clusterScopedType<T>(apiVersion: string, kind: string, plural?: string): ResourceType<T> {
  return { ...namespacedType<T>(apiVersion, kind, plural), namespaced: false };
}

/** The condition of this type, if it is true. */
export function findTrueCondition<C extends { type: string; status: string }>(
  object: { status?: { conditions?: C[] } },
  ...types: string[]
): C | undefined {
  return object.status?.conditions?.find((condition) => types.includes(condition.type) && condition.status === 'True');
}

/** A time as the API writes it: UTC, in whole seconds. */
export function timestamp(milliseconds: number = Date.now()): string {
  return `${new Date(milliseconds).toISOString().slice(0, -5)}Z`;
}

export interface List<T = KubeObject> {
  apiVersion?: string;
  kind?: string;
  metadata: { resourceVersion?: string; continue?: string; remainingItemCount?: number };
  items: T[];
}

/** A bookmark's object holds only `metadata.resourceVersion`. */
export interface WatchEvent<T = KubeObject> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

export const TABLE_MEDIA_TYPE = 'application/json;as=Table;v=v1;g=meta.k8s.io';

export interface TableColumn {
  name: string;
  type: 'string' | 'integer' | 'number' | 'boolean' | 'date';
  format: string;
  description: string;
  /** Above 0, the column shows only in wide output. */
  priority: number;
}

export interface Table {
  apiVersion: string;
  kind: 'Table';
  metadata: List['metadata'];
  columnDefinitions: TableColumn[] | null;
  rows: { cells: unknown[]; object?: KubeObject | null }[];
}

/** Asks `/api` and `/apis` for all their resources in one answer, as a list of `GroupDiscovery`. */
export const DISCOVERY_MEDIA_TYPE = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

export interface GroupDiscovery {
  metadata: { name?: string };
  /** The preferred one comes first. */
  versions: {
    version: string;
    freshness: 'Current';
    resources: {
      resource: string;
      responseKind: { group: string; version: string; kind: string };
      scope: 'Namespaced' | 'Cluster';
      singularResource: string;
      verbs: readonly string[];
      shortNames?: readonly string[];
      categories?: readonly string[];
    }[];
  }[];
}

export const PATCH_TYPES = {
  json: 'application/json-patch+json',
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  apply: 'application/apply-patch+yaml',
} as const;

export type PatchType = keyof typeof PATCH_TYPES;

export const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';
export const CLIENT_SIDE_APPLY_MANAGER = 'kubectl-client-side-apply';
/** The one manager to which a server hands over the fields in `LAST_APPLIED`. */
export const KUBECTL_MANAGER = 'kubectl';
/** Owns `LAST_APPLIED` after that, so that it stays. */
export const LAST_APPLIED_MANAGER = 'kubectl-last-applied';
/** Owns what an object had while no owners were recorded. */
export const BEFORE_FIRST_APPLY_MANAGER = 'before-first-apply';

export function withoutManagedFields<T extends KubeObject>(object: T): T {
  if (!object.metadata?.managedFields) return object;
  const { managedFields: _hidden, ...metadata } = object.metadata;
  return { ...object, metadata };
}

/** The finalizers that keep an object while the garbage collector orphans or deletes its dependents. */
export const ORPHAN_FINALIZER = 'orphan';
export const FOREGROUND_FINALIZER = 'foregroundDeletion';
