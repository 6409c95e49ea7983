// The shapes that travel over Kubernetes' HTTP API, and the addresses of the kinds that lxpod's own parts use.
import type * as k8s from '@kubernetes/client-node';
import type { ConfigMap, KubeObject, Pod, Secret, Wire } from './kinds.ts';

export type Event = Wire<k8s.CoreV1Event>;
export type Namespace = Wire<k8s.V1Namespace>;
export type Node = Wire<k8s.V1Node>;
export type Service = Wire<k8s.V1Service>;
export type Status = Wire<k8s.V1Status>;
export type DeleteOptions = Wire<k8s.V1DeleteOptions>;
export type ObjectReference = Wire<k8s.V1ObjectReference>;

export interface List<T = KubeObject> {
  apiVersion?: string;
  kind?: string;
  metadata: { resourceVersion?: string; continue?: string; remainingItemCount?: number };
  items: T[];
}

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

/** A bookmark's object holds only `metadata.resourceVersion`. */
export interface WatchEvent<T = KubeObject> {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: T;
}

/** Where the objects of one kind are. */
export interface ResourceType<T = KubeObject> {
  readonly apiVersion: string;
  readonly kind: string;
  readonly plural: string;
  readonly namespaced: boolean;
  /** Never set: it only carries the objects' type. */
  readonly object?: T;
}

function core<T>(kind: string, plural: string, namespaced: boolean): ResourceType<T> {
  return { apiVersion: 'v1', kind, plural, namespaced };
}

export const CONFIG_MAPS = core<ConfigMap>('ConfigMap', 'configmaps', true);
export const EVENTS = core<Event>('Event', 'events', true);
export const NAMESPACES = core<Namespace>('Namespace', 'namespaces', false);
export const NODES = core<Node>('Node', 'nodes', false);
export const PODS = core<Pod>('Pod', 'pods', true);
export const SECRETS = core<Secret>('Secret', 'secrets', true);
export const SERVICES = core<Service>('Service', 'services', true);

export const PATCH_TYPES = {
  json: 'application/json-patch+json',
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  apply: 'application/apply-patch+yaml',
} as const;

export type PatchType = keyof typeof PATCH_TYPES;

/** A time as the API writes it: UTC, in whole seconds. */
export function timestamp(milliseconds: number = Date.now()): string {
  return `${new Date(milliseconds).toISOString().slice(0, -5)}Z`;
}

/** lxpod's own check of health: it answers 503, with the reason, while the daemon can't run Pods. */
export const PODS_HEALTH_PATH = '/readyz/pods';

export const TABLE_MEDIA_TYPE = 'application/json;as=Table;v=v1;g=meta.k8s.io';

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

export interface Usage {
  cpu: string;
  memory: string;
}

export interface NodeMetrics extends KubeObject {
  timestamp: string;
  window: string;
  usage: Usage;
}

export interface PodMetrics extends KubeObject {
  timestamp: string;
  window: string;
  containers: { name: string; usage: Usage }[];
}

const apiVersion = 'metrics.k8s.io/v1beta1';
export const NODE_METRICS: ResourceType<NodeMetrics> = { ...core('NodeMetrics', 'nodes', false), apiVersion };
export const POD_METRICS: ResourceType<PodMetrics> = { ...core('PodMetrics', 'pods', true), apiVersion };
