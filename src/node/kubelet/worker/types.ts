// What a worker needs of its surroundings. `lxpod run` supplies it from files, and the daemon from the API.
import type { Paths } from '../../../base/host/paths.ts';
import type { EventInfo } from '../../../client/events.ts';
import type { PersistentVolume, Volume } from '../../../kube/types/kinds.ts';
import type { LogRotation } from '../../../runtime/config.ts';
import type { Image, PullProgress } from '../../../runtime/images.ts';
import type { Container, RootInfo, Runtime } from '../../../runtime/runtime.ts';
import type { Action } from '../life/action.ts';
import type { Machine } from '../machine.ts';
import type { Member, PodStatus, StoredPod } from '../spec.ts';
import type { ObjectLookup, PreparedVolume } from '../volumes/types.ts';
import type { PodFiles } from './files.ts';

export interface ObjectName {
  readonly kind: keyof ObjectLookup;
  readonly namespace: string;
  readonly name: string;
}

export interface ObjectSource {
  in(namespace: string): ObjectLookup;
  /** Calls `listener` when an object comes, changes or goes, until the returned function is called. */
  subscribe(listener: (changed: ObjectName) => void): () => void;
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

export interface ClaimSource {
  /** Throws, with the reason, unless the volume's claim is bound. */
  volumeOf(pod: StoredPod, volume: Volume): PersistentVolume;
}

export interface RootToClaim extends RootInfo {
  readonly container: string;
  readonly instance: string;
}

export interface RootClaimSource {
  /** The instance that holds the claim's root, or nothing if there is no such claim. */
  instanceOf(pod: StoredPod, claim: string): Promise<string | undefined>;
  /** Makes a claim for the root, unless it has one. It gets the usual name if that is free. */
  claim(pod: StoredPod, root: RootToClaim): Promise<{ name: string; usualName: string }>;
}

/** The same for all Pods of one scope. */
export interface PodHost {
  readonly scope: string;
  readonly runtime: Runtime;
  readonly paths: Paths;
  readonly machine: Machine;
  readonly objects: ObjectSource;
  /** Only the daemon has these four. */
  readonly tokens?: TokenSource;
  readonly claims?: ClaimSource;
  readonly rootClaims?: RootClaimSource;
  readonly services?: ClusterServices;
  /** Whether a namespace's Pods may be frozen just now, for a snapshot. */
  readonly isHeld?: (namespace: string) => boolean;
  readonly rotation: LogRotation;
  /** Hears of failures that no Pod's status or Events can tell. */
  readonly onWarning: (error: unknown) => void;
}

/** Hears what becomes of one Pod. */
export interface PodObserver {
  status(status: PodStatus): void;
  event(occurrence: EventInfo): void;
  /** An action has failed, and will be tried again. */
  setback?(action: Action, error: unknown): void;
  pulling?(image: string, progress: PullProgress): void;
  /** `isNew` unless the machine had that image already. */
  pulled?(name: string, image: Image, isNew: boolean): void;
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
  readonly outgrown: Set<string>;
  /** Pulls that failed, by the image's name. */
  readonly failedPulls: Map<string, { count: number; retryAt: number; message: string }>;
  event(type: EventInfo['type'], reason: string, message: string, about?: Member): void;
}
