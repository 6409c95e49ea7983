// The interfaces between a pod worker and its owner. The daemon implements them with the API, and `lxpod run` with the
// objects in the user's files.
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

/** Provides ConfigMaps and Secrets. */
export interface ObjectSource {
  inNamespace(namespace: string): ObjectLookup;
  /** Calls `listener` whenever an object is added, updated or deleted. Returns a function that unsubscribes. */
  subscribe(listener: (changed: ObjectRef) => void): () => void;
}

/** What Pods need from the Service proxy and from cluster DNS. */
export interface ClusterServices {
  /** Returns the address of cluster DNS. Call `connect` once the Pod has joined the bridge, to make it reachable. */
  resolver(): Promise<{ address: string; connect: () => Promise<void> }>;
  /** Makes Services reachable for a Pod that doesn't use cluster DNS. Call it once the Pod's network is up. */
  connect(): Promise<void>;
  /**
   * Returns the environment variables for the `kubernetes` Service, and for the Services in `namespace` if it is given.
   */
  variables(namespace: string | undefined): ReadonlyMap<string, string>;
}

export interface TokenSource {
  /**
   * Requests a token for the Pod's ServiceAccount. The token is bound to the Pod, and is invalid once the Pod is
   * deleted.
   */
  request(pod: StoredPod, wanted: { audience?: string; expirationSeconds: number }): Promise<string>;
}

export interface PvcSource {
  /** Returns the PersistentVolume of the volume's PVC. Throws with the reason if the PVC isn't bound. */
  getBoundVolume(pod: StoredPod, volume: Volume): PersistentVolume;
}

export interface RootToClaim extends RootInfo {
  readonly container: string;
  readonly instance: string;
}

/** Reads and creates the PVCs that hold kept roots. */
export interface RootClaimSource {
  /** Returns the instance that holds the PVC's root, or undefined if the PVC doesn't exist. */
  findInstance(pod: StoredPod, claim: string): Promise<string | undefined>;
  /** Creates a PVC for the root unless it has one. The PVC gets `usualName` if that name is free. */
  ensureClaim(pod: StoredPod, root: RootToClaim): Promise<{ name: string; usualName: string }>;
}

/** The dependencies that all pod workers of one scope share. */
export interface PodHost {
  readonly scope: string;
  readonly runtime: Runtime;
  readonly paths: Paths;
  readonly node: LocalNode;
  readonly objects: ObjectSource;
  /** Only the daemon provides `tokens`, `pvcs`, `rootClaims` and `services`. */
  readonly tokens?: TokenSource;
  readonly pvcs?: PvcSource;
  readonly rootClaims?: RootClaimSource;
  readonly services?: ClusterServices;
  /** Whether the namespace is on hold for a snapshot. Its Pods may then be frozen, so their probes are suspended. */
  readonly isHeld?: (namespace: string) => boolean;
  readonly logRotation: LogRotation;
  /** Receives the errors that can't be reported in a Pod's status or Events. */
  readonly onWarning: (error: unknown) => void;
}

/** Receives one Pod's statuses and Events from its worker. */
export interface PodObserver {
  onStatus(status: PodStatus): void;
  onEvent(occurrence: EventInfo): void;
  /** Called when an action has failed. The worker will retry it. */
  onSyncError?(action: Action, error: unknown): void;
  onPullProgress?(image: string, progress: PullProgress): void;
  /** Called after a pull. `isNew` is false if the host already had that image. */
  onPulled?(name: string, image: Image, isNew: boolean): void;
  /** The worker waits for this before it removes a container and its log. */
  beforeRemove?(container: Container): Promise<void>;
}

/** The state that a pod worker shares with the functions that carry out its actions. */
export interface PodContext {
  readonly host: PodHost;
  readonly observer: PodObserver;
  readonly files: PodFiles;
  /** The latest version of the Pod. */
  pod: StoredPod;
  readonly objects: ObjectLookup;
  /** The volumes that have been set up, by name. */
  readonly volumes: Map<string, PreparedVolume>;
  /** The IDs of the sandboxes that must be replaced although they still run. See `needsNewSandbox`. */
  readonly staleSandboxes: Set<string>;
  /** The back-off of each failed pull, by image name. */
  readonly failedPulls: Map<string, { count: number; retryAt: number; message: string }>;
  recordEvent(type: EventInfo['type'], reason: string, message: string, about?: PodContainer): void;
}

/** Looks up ConfigMaps and Secrets for one Pod. Calls `onChange` when one that was looked up changes or appears. */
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
