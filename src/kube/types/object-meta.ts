import type { KubeObject, ObjectMeta, Part } from './meta.ts';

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
  return Date.parse(a.creationTimestamp) - Date.parse(b.creationTimestamp) || (a.name < b.name ? -1 : 1);
}
