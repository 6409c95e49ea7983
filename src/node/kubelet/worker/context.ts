// What a worker needs of its surroundings. `lxpod run` supplies it from files, and the daemon from the API.
import type { Paths } from '../../../base/host/paths.ts';
import type { EventInfo } from '../../../client/events.ts';
import type { ConfigMap, PersistentVolume, Secret, Volume } from '../../../kube/types/core.ts';
import type { LogRotation } from '../../../runtime/config.ts';
import type { Image, PullProgress } from '../../../runtime/images.ts';
import type { Container, RootInfo, Runtime } from '../../../runtime/runtime.ts';
import type { PodContainer, PodStatus, StoredPod } from '../../pod/spec.ts';
import type { LocalNode } from '../host/local-node.ts';
import type { PodFiles } from '../host/pod-files.ts';
import type { Action } from '../plan/pod-state.ts';
import type { ObjectLookup, PreparedVolume } from '../volumes/types.ts';

export interface ObjectRef {
  readonly kind: keyof ObjectLookup;
  readonly namespace: string;
  readonly name: string;
}

export interface ObjectSource {
  inNamespace(namespace: string): ObjectLookup;
  /** Calls `listener` when an object comes, changes or goes, until the returned function is called. */
  subscribe(listener: (changed: ObjectRef) => void): () => void;
}

/** What Services mean to a Pod. */
export interface ClusterServices {
  /** Cluster DNS, which a Pod can reach once it has joined the bridge and `connect` has been called. */
  resolver(): Promise<{ address: string; connect: () => Promise<void> }>;
  /** Makes Services reachable for a Pod that has its network, and doesn't use cluster DNS. */
  connect(): Promise<void>;
  /** Those of the API's Service and, given a namespace, of the Services in it. */
  variables(namespace: string | undefined): ReadonlyMap<string, string>;
}

export interface TokenSource {
  /** A token of the Pod's account, which dies with the Pod. */
  request(pod: StoredPod, wanted: { audience?: string; expirationSeconds: number }): Promise<string>;
}

export interface PvcSource {
  /** Throws, with the reason, unless the volume's claim is bound. */
  getBoundVolume(pod: StoredPod, volume: Volume): PersistentVolume;
}

export interface RootToClaim extends RootInfo {
  readonly container: string;
  readonly instance: string;
}

export interface RootClaimSource {
  /** The instance that holds the claim's root, or nothing if there is no such claim. */
  findInstance(pod: StoredPod, claim: string): Promise<string | undefined>;
  /** Makes a claim for the root, unless it has one. It gets the usual name if that is free. */
  ensureClaim(pod: StoredPod, root: RootToClaim): Promise<{ name: string; usualName: string }>;
}

/** The same for all Pods of one scope. */
export interface PodHost {
  readonly scope: string;
  readonly runtime: Runtime;
  readonly paths: Paths;
  readonly node: LocalNode;
  readonly objects: ObjectSource;
  /** Only the daemon has these four. */
  readonly tokens?: TokenSource;
  readonly pvcs?: PvcSource;
  readonly rootClaims?: RootClaimSource;
  readonly services?: ClusterServices;
  /** Whether a namespace's Pods may be frozen just now, for a snapshot. */
  readonly isHeld?: (namespace: string) => boolean;
  readonly logRotation: LogRotation;
  /** Hears of failures that no Pod's status or Events can tell. */
  readonly onWarning: (error: unknown) => void;
}

/** Hears what becomes of one Pod. */
export interface PodObserver {
  onStatus(status: PodStatus): void;
  onEvent(occurrence: EventInfo): void;
  /** An action has failed, and will be tried again. */
  onSyncError?(action: Action, error: unknown): void;
  onPullProgress?(image: string, progress: PullProgress): void;
  /** `isNew` unless the machine had that image already. */
  onPulled?(name: string, image: Image, isNew: boolean): void;
  /** A container's log is removed only when this has settled. */
  beforeRemove?(container: Container): Promise<void>;
}

/** One Pod, as the operations on it see it. */
export interface PodContext {
  readonly host: PodHost;
  readonly observer: PodObserver;
  readonly files: PodFiles;
  /** Follows changes to the Pod. */
  pod: StoredPod;
  readonly objects: ObjectLookup;
  /** By name. */
  readonly volumes: Map<string, PreparedVolume>;
  /** The IDs of the sandboxes that must give way to a new one. */
  readonly staleSandboxes: Set<string>;
  /** Pulls that failed, by the image's name. */
  readonly failedPulls: Map<string, { count: number; retryAt: number; message: string }>;
  recordEvent(type: EventInfo['type'], reason: string, message: string, about?: PodContainer): void;
}

/** Looks objects up for one Pod, and tells when one that was asked for changes, whether it was there or not. */
export class ReferencedObjects implements ObjectLookup {
  readonly close: () => void;
  readonly #lookup: ObjectLookup;
  readonly #referenced = { configMap: new Set<string>(), secret: new Set<string>() };

  constructor(source: ObjectSource, namespace: string, onChange: () => void) {
    this.#lookup = source.inNamespace(namespace);
    this.close = source.subscribe((changed) => {
      if (changed.namespace === namespace && this.#referenced[changed.kind].has(changed.name)) onChange();
    });
  }

  configMap(name: string): Promise<ConfigMap | undefined> {
    this.#referenced.configMap.add(name);
    return this.#lookup.configMap(name);
  }

  secret(name: string): Promise<Secret | undefined> {
    this.#referenced.secret.add(name);
    return this.#lookup.secret(name);
  }
}
