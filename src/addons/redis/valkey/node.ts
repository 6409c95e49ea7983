// What is known of a cluster's nodes at one moment, and what they can be told. The planners work on nothing else.
import type { EventInfo } from '../../../client/events.ts';
import type { Pod } from '../../../kube/types/core.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import { DETACHED_ADDRESS } from '../api/names.ts';
import type { Stamp } from './stamp.ts';

export type Program = 'server' | 'sentinel';

/** The hashes of each user's passwords. */
export type Users = ReadonlyMap<string, readonly string[]>;

export interface ServerState {
  readonly version: string;
  readonly runId: string;
  readonly isPrimary: boolean;
  /** The host that a replica is told to follow. */
  readonly follows?: string;
  /** Whether that primary has just been heard from. */
  readonly isLinked: boolean;
  /** The seconds since it was, if the link is up. */
  readonly secondsSinceContact: number;
  /** The hosts that replicate from it. */
  readonly replicas: readonly string[];
  /** It is reading its files, or getting a primary's copy. */
  readonly isLoading: boolean;
  /** It is reading data into memory, and refuses a change of role meanwhile. */
  readonly isReading: boolean;
  /** It is in a FAILOVER command that a user has given. */
  readonly isFailingOver: boolean;
  /** Whether Sentinel would try to promote it. */
  readonly isPromotable: boolean;
  /** The stream of replication that its data comes from, and the one that this was forked from. A restart loses both. */
  readonly history?: { readonly id: string; readonly parent?: { readonly id: string; readonly offset: number } };
  /** Its place in that stream. */
  readonly offset: number;
  /** The latest stamp in its data. */
  readonly stamp?: Stamp;
  /** How much its files hold after that stamp, if its probe has been able to measure that. */
  readonly tail?: number;
  /** How much they hold at least, which is known even if a rewrite has taken the stamp with it. */
  readonly minTail: number;
  /** Whether it has been given a stamp since it started, so that its data comes from a primary and not from its files. */
  readonly isLive: boolean;
  /** Whether the files that it started from held all that it had confirmed before. */
  readonly hasCompleteFiles: boolean;
  /** Nothing has been appended to its files since they were rewritten. */
  readonly isJustRewritten: boolean;
  /** Rises with each write. */
  readonly changes: number;
  readonly maxMemory: string;
  readonly isFull: boolean;
  readonly keys: number;
  readonly minReplicas: number;
  readonly zone: string;
  readonly certificateFile: string;
  readonly users: Users;
}

export interface MonitoredPrimary {
  readonly host: string;
  /** Rises with each change of the primary. */
  readonly epoch: number;
  readonly runId: string;
  readonly replicas: number;
  readonly otherSentinels: number;
  readonly quorum: number;
  readonly timeoutMs: number;
}

export interface SentinelState {
  readonly id: string;
  readonly users: Users;
  /** A Sentinel on a new volume has not been told of one. */
  readonly primary?: MonitoredPrimary;
}

export interface ValkeyNode {
  /** Its Pod's. */
  readonly name: string;
  readonly host: string;
  readonly pod?: Stored<Pod>;
  /** Each is missing if it didn't answer. */
  readonly server?: ServerState;
  readonly sentinel?: SentinelState;
  /** Whether the server has refused the operator's password. */
  readonly isLockedOut?: boolean;
}

export type ReachableNode = ValkeyNode & { readonly server: ServerState };

export type Command = readonly (string | number)[];

export interface Request {
  readonly node: ValkeyNode;
  readonly program: Program;
  readonly command: Command;
  /** These go in the same packet, so the server runs them with no other client's command in between. */
  readonly pipeline?: readonly Command[];
}

/** Orders that are given one after the other, until one fails. */
export interface Step {
  readonly requests: readonly Request[];
  readonly event?: EventInfo;
}

export const isReachable = (node: ValkeyNode): node is ReachableNode => node.server !== undefined;

/** It follows nobody, so its data stands still until the operator gives it a role. */
export function isDetached(node: ValkeyNode): boolean {
  return node.server?.follows === DETACHED_ADDRESS[0] && !node.server.isLoading && !node.server.isFailingOver;
}

export function isFollowing({ server }: ValkeyNode, primary: ValkeyNode): boolean {
  return server?.follows === primary.host && server.isLinked;
}

export const toServer = (node: ValkeyNode, ...command: (string | number)[]): Request => ({
  node,
  program: 'server',
  command,
});
export const toSentinel = (node: ValkeyNode, ...command: (string | number)[]): Request => ({
  node,
  program: 'sentinel',
  command,
});
