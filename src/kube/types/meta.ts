// The types that all API groups share, like apimachinery's meta/v1. The object types in this directory are derived from
// @kubernetes/client-node, of which only the declarations are used.
import type * as k8s from '@kubernetes/client-node';
import type { JsonNumber } from '../../base/json.ts';

/** The client library puts an underscore before names that some languages reserve, such as `from`. */
type WireKey<Key> = Key extends `_${infer Name}` ? Name : Key;

/** The int64 fields that lxpod computes with and that validation doesn't limit. Each may hold a bigint. */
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

/** Converts a type of the client library to its JSON form, in which times are strings. */
export type Wire<T> = T extends Date
  ? string
  : T extends (infer Item)[]
    ? Wire<Item>[]
    : T extends object
      ? { [Key in keyof T as WireKey<Key>]: Key extends Int64Key ? Widened<T[Key]> : Wire<T[Key]> }
      : T;

/** The type of a field when it is set, or the type of its items if it is a list. */
export type Part<T, Key extends keyof NonNullable<T>> =
  NonNullable<NonNullable<T>[Key]> extends (infer Item)[] ? Item : NonNullable<NonNullable<T>[Key]>;

/** Makes `spec` required. Decoding always fills it in for a workload. */
export type Specified<T extends { spec?: object }> = T & { spec: NonNullable<T['spec']> };

/** The fields that every API object has. */
export interface KubeObject {
  apiVersion?: string;
  kind?: string;
  metadata?: ObjectMeta;
}

export type ObjectMeta = Wire<k8s.V1ObjectMeta>;
export type Labels = Readonly<Record<string, string>>;
export type LabelSelector = Wire<k8s.V1LabelSelector>;
export type Status = Wire<k8s.V1Status>;
export type DeleteOptions = Wire<k8s.V1DeleteOptions>;

/** Identifies a kind's REST collection, for the client. */
export interface ResourceType<T = KubeObject> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Never set. It only carries the type of the objects. */
  readonly object?: T;
}

export function namespacedType<T>(apiVersion: string, kind: string, plural?: string): ResourceType<T> {
  return { apiVersion, kind, plural: plural ?? `${kind.toLowerCase()}s`, namespaced: true };
}

export function clusterScopedType<T>(apiVersion: string, kind: string, plural?: string): ResourceType<T> {
  return { ...namespacedType<T>(apiVersion, kind, plural), namespaced: false };
}

/** Returns the first condition that has one of these types and is true. */
export function findTrueCondition<C extends { type: string; status: string }>(
  object: { status?: { conditions?: C[] } },
  ...types: string[]
): C | undefined {
  return object.status?.conditions?.find((condition) => types.includes(condition.type) && condition.status === 'True');
}

/** Formats a time as the API does: in UTC, with whole seconds. */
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
  /** If it is above 0, the column appears only in wide output. */
  priority: number;
}

export interface Table {
  apiVersion: string;
  kind: 'Table';
  metadata: List['metadata'];
  columnDefinitions: TableColumn[] | null;
  rows: { cells: unknown[]; object?: KubeObject | null }[];
}

/** Requests aggregated discovery from `/api` and `/apis`: all resources in one list of `GroupDiscovery`. */
export const DISCOVERY_MEDIA_TYPE = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

export interface GroupDiscovery {
  metadata: { name?: string };
  /** The preferred version comes first. */
  versions: {
    version: string;
    /** A version is stale, and may have no resources, while its extension server is unavailable. */
    freshness: 'Current' | 'Stale';
    resources?: {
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
/** The field manager of the writes that the API server and its loopback client make. */
export const API_SERVER_MANAGER = 'lxpod-api';
export const CLIENT_SIDE_APPLY_MANAGER = 'kubectl-client-side-apply';
/** The only manager that the API server lets take over the fields of the last-applied annotation without a conflict. */
export const KUBECTL_MANAGER = 'kubectl';
/** Owns the last-applied annotation after a switch to server-side apply, so that it isn't pruned. */
export const LAST_APPLIED_MANAGER = 'kubectl-last-applied';
/** Owns the fields that an object had before any manager was recorded. */
export const BEFORE_FIRST_APPLY_MANAGER = 'before-first-apply';

export function withoutManagedFields<T extends KubeObject>(object: T): T {
  if (!object.metadata?.managedFields) return object;
  const { managedFields: _hidden, ...metadata } = object.metadata;
  return { ...object, metadata };
}

/** The finalizers that keep an object while the garbage collector orphans or deletes its dependents. */
export const ORPHAN_FINALIZER = 'orphan';
export const FOREGROUND_FINALIZER = 'foregroundDeletion';

export type OwnerReference = Part<ObjectMeta, 'ownerReferences'>;

/** An object as the API returns it, with the metadata that the server always sets. */
export type Stored<T = KubeObject> = T & {
  apiVersion: string;
  kind: string;
  metadata: ObjectMeta & { name: string; uid: string; resourceVersion: string; creationTimestamp: string };
};

/** Identifies an object within its kind: `NAMESPACE/NAME`, or `/NAME` if the kind is cluster-scoped. */
export function keyOf({ metadata }: KubeObject): string {
  return `${metadata?.namespace ?? ''}/${metadata?.name}`;
}

export function isDeleted({ metadata }: KubeObject): boolean {
  return metadata?.deletionTimestamp !== undefined;
}

export function controllerOf({ metadata }: KubeObject): OwnerReference | undefined {
  return metadata?.ownerReferences?.find(({ controller }) => controller);
}

/** The owner reference that marks `owner` as an object's controller. */
export function newControllerRef({ apiVersion, kind, metadata: { name, uid } }: Stored): OwnerReference {
  return { apiVersion, kind, name, uid, controller: true, blockOwnerDeletion: true };
}

export function oldestFirst({ metadata: a }: Stored, { metadata: b }: Stored): number {
  const isFirst = a.name === b.name ? (a.namespace ?? '') < (b.namespace ?? '') : a.name < b.name;
  return Date.parse(a.creationTimestamp) - Date.parse(b.creationTimestamp) || (isFirst ? -1 : 1);
}

/** Returns a copy of the object with these fields of its metadata replaced. */
export function withMetadata<T extends KubeObject>(object: T, fields: ObjectMeta): T {
  return { ...object, metadata: { ...object.metadata, ...fields } };
}

/** Like Go's `omitempty`: Kubernetes leaves an empty list out. */
export function omitEmpty<T>(items: T[]): T[] | undefined {
  return items.length > 0 ? items : undefined;
}
