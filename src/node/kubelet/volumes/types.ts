import type * as k8s from '@kubernetes/client-node';
import type { ConfigMap, PersistentVolume, Secret } from '../../../kube/types/core.ts';
import type { Wire } from '../../../kube/types/meta.ts';
import type { Mount } from '../../../runtime/config.ts';

export type Volume = Wire<k8s.V1Volume>;
export type TokenProjection = k8s.V1ServiceAccountTokenProjection;

/** Finds objects in the Pod's namespace. */
export interface ObjectLookup {
  configMap(name: string): Promise<ConfigMap | undefined>;
  secret(name: string): Promise<Secret | undefined>;
}

/** What a volume needs to know of its Pod. */
export interface VolumeContext {
  /** The volume's own folder, for the kinds that need one. It may not exist yet. */
  readonly directory: string;
  readonly fsGroup?: number;
  readonly fsGroupChangePolicy?: string;
  /** Whom all the containers run as, if the Pod says so. */
  readonly user?: number;
  /** What the volume's claim is bound to. */
  readonly getBoundVolume: () => PersistentVolume;
  /** The most that a volume in memory may hold. */
  readonly memoryBytes: number;
  readonly objects: ObjectLookup;
  /** Gives the same token again, until that is due for replacement. */
  readonly getToken: (wanted: TokenProjection) => Promise<string>;
  readonly resolveDownward: (item: k8s.V1DownwardAPIVolumeFile) => string;
  /** Makes sure that an image is on the machine, and returns its ID. */
  readonly ensureImage: (name: string, pullPolicy: string | undefined) => Promise<string>;
}

export interface PreparedVolume {
  readonly source: Mount['source'];
  /** Whatever the mount says. */
  readonly readOnly: boolean;
  /** Whether it is a device, for `volumeDevices`. */
  readonly block?: boolean;
  /** Whether it is a kept root, which has no `source` and can only be mounted at `/`. */
  readonly isInstance?: boolean;
}

export interface ProjectedFile {
  readonly content: Buffer;
  readonly mode: number;
  /** Without it, root. */
  readonly owner?: number;
}

/** By path within the volume. */
export type Payload = ReadonlyMap<string, ProjectedFile>;
