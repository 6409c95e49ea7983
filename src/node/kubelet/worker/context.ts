// The interfaces between a pod worker and its owner. The daemon implements them with the API, and `lxpod run` with the
// objects in the user's files.
import type { Paths } from '../../../base/host/paths.ts';
import type { EventInfo } from '../../../client/events.ts';
import type { PersistentVolume, Volume } from '../../../kube/types/core.ts';
import type { LogRotation } from '../../../runtime/config.ts';
import type { Image, PullProgress } from '../../../runtime/images.ts';
import type { Container, RootInfo, Runtime } from '../../../runtime/runtime.ts';
import type { PodContainer, PodStatus, StoredPod } from '../../pod/spec.ts';
import type { DeviceManager } from '../devices/manager.ts';
import type { LocalNode } from '../host/local-node.ts';
import type { PodFiles } from '../host/pod-files.ts';
import type { Action } from '../plan/pod-state.ts';
import type { ObjectLookup, PreparedVolume } from '../volumes/types.ts';

/** Provides ConfigMaps and Secrets. */
export interface ObjectSource {
  /** Until `signal` aborts, `onChange` is called whenever an object that was looked up changes, appears or disappears. */
  inNamespace(namespace: string, onChange: () => void, signal: AbortSignal): ObjectLookup;
}

/** What Pods need from the Service proxy and from cluster DNS. */
export interface ClusterServices {
  /** Resolves once cluster DNS has the current records. Throws if its server can't run. */
  syncDns(): Promise<void>;
  /** Makes the Services reachable, and cluster DNS with them. A Pod needs that before its first container starts. */
  connect(): Promise<void>;
  /** Returns the variables for the `kubernetes` Service and, if `namespace` is given, for the Services in it. */
  variables(namespace: string | undefined): ReadonlyMap<string, string>;
}

/** What pod workers need from the API. */
export interface PodApi {
  /** Requests a token for the Pod's ServiceAccount. The token is invalid once the Pod is deleted. */
  requestToken(pod: StoredPod, options: { audience?: string; expirationSeconds: number }): Promise<string>;
  /** Throws if there is no RuntimeClass of this name. */
  getRuntimeHandler(className: string): Promise<string>;
  /** Returns the PersistentVolume of the volume's PVC. Throws with the reason if the PVC isn't bound. */
  getBoundVolume(pod: StoredPod, volume: Volume): PersistentVolume;
  /** Returns where the host has the data of a `local` PersistentVolume. `Pools.publish` has the details. */
  publishVolume(pv: PersistentVolume, paths: { path: string; target: string }): Promise<string>;
  /** Returns the instance that holds the kept root of a PVC, or undefined if the PVC doesn't exist. */
  findRootInstance(pod: StoredPod, pvcName: string): Promise<string | undefined>;
  /** Creates a PVC for a container's root unless it has one, and returns the PVC's name. */
  ensureRootPvc(pod: StoredPod, root: RootInfo & { container: string; instance: string }): Promise<string>;
}

/** The dependencies that all pod workers of one scope share. */
export interface PodHost {
  readonly scope: string;
  readonly runtime: Runtime;
  readonly paths: Paths;
  readonly node: LocalNode;
  readonly objects: ObjectSource;
  /** Only the daemon provides `api`, `devices`, `services`, `isHeld` and `macSeedOf`. */
  readonly api?: PodApi;
  readonly devices?: Pick<DeviceManager, 'getRunOptions'>;
  readonly services?: ClusterServices;
  /** Whether the namespace is on hold for a snapshot. Its Pods may then be frozen, so their probes are suspended. */
  readonly isHeld?: (namespace: string) => boolean;
  /** Returns the seed of MAC addresses that a restored namespace has brought from its first host. */
  readonly macSeedOf?: (namespace: string) => string | undefined;
  readonly logRotation: LogRotation;
  /** Receives the errors that can't be reported in a Pod's status or Events. */
  readonly onWarning: (error: unknown) => void;
}

/** Receives one Pod's statuses and Events from its worker. */
export interface PodObserver {
  onStatus(status: PodStatus): void;
  onEvent(event: EventInfo): void;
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
