// The observed state of a cluster's nodes, and the commands that can be sent to them. A node is one Pod, with a Valkey
// server and a Sentinel. The functions in plan/ turn the former into the latter.
import type { EventInfo } from '../../../client/events.ts';
import type { Pod } from '../../../kube/types/core.ts';
import type { Stored } from '../../../kube/types/meta.ts';
import { DETACHED_ADDRESS } from '../api/names.ts';
import type { Stamp } from './stamp.ts';

export type Program = 'server' | 'sentinel';

/** The password hashes of each ACL user. */
export type Users = ReadonlyMap<string, readonly string[]>;

export interface ServerState {
  readonly version: string;
  readonly runId: string;
  readonly isPrimary: boolean;
  /** The host that a replica is configured to replicate from. */
  readonly follows?: string;
  /** Whether the replication link is up, and the primary was heard from recently. */
  readonly isLinked: boolean;
  /** The seconds since the primary was last heard from, if the link is up. */
  readonly secondsSinceContact: number;
  /** The hosts that replicate from this server. */
  readonly replicas: readonly string[];
  /** Whether the server is loading its files or receiving a full sync. */
  readonly isLoading: boolean;
  /** Whether the server is reading data into memory. It rejects a change of role meanwhile. */
  readonly isReading: boolean;
  /** Whether a user's FAILOVER command is in progress. */
  readonly isFailingOver: boolean;
  /** Whether Sentinel would try to promote this server. */
  readonly isPromotable: boolean;
  /** The replication ID of the data, and the ID and offset that it was forked from. A restart loses both. */
  readonly history?: { readonly id: string; readonly parent?: { readonly id: string; readonly offset: number } };
  /** The replication offset. */
  readonly offset: number;
  /** The latest stamp in the data. */
  readonly stamp?: Stamp;
  /** How much the append-only files hold after that stamp, if the readiness probe could measure it. */
  readonly tail?: number;
  /** A lower bound for `tail`, which is known even if a rewrite has moved the stamp into the base file. */
  readonly minTail: number;
  /** Whether the server received a stamp since it started, so that its data comes from a primary and not from disk. */
  readonly isLive: boolean;
  /** Whether the files that the server started from held every write that it had confirmed. */
  readonly hasCompleteFiles: boolean;
  /** Whether nothing was appended to the append-only file since its last rewrite. */
  readonly isJustRewritten: boolean;
  /** A counter that increases with each write. */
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
  /** Increases with each change of the primary. */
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
  /** Unset if the Sentinel monitors nothing yet, as on a new volume. */
  readonly primary?: MonitoredPrimary;
}

export interface ValkeyNode {
  /** The Pod's name. */
  readonly name: string;
  readonly host: string;
  readonly pod?: Stored<Pod>;
  /** `server` and `sentinel` are each unset if that program didn't answer. */
  readonly server?: ServerState;
  readonly sentinel?: SentinelState;
  /** Whether the server rejected the operator's password, or presented an unknown certificate. */
  readonly isLockedOut?: boolean;
}

export type ReachableNode = ValkeyNode & { readonly server: ServerState };

export type Command = readonly (string | number)[];

export interface Request {
  readonly node: ValkeyNode;
  readonly program: Program;
  readonly command: Command;
  /** Further commands, sent in the same packet so that no other client's command runs in between. */
  readonly pipeline?: readonly Command[];
}

/** Requests that are sent in order until one fails. If all succeed, `event` is recorded. */
export interface Step {
  readonly requests: readonly Request[];
  readonly event?: EventInfo;
}

export const isReachable = (node: ValkeyNode): node is ReachableNode => node.server !== undefined;

/** Whether the server replicates from no one, so that its data is fixed until the operator gives it a role. */
export function isDetached(node: ValkeyNode): boolean {
  return node.server?.follows === DETACHED_ADDRESS[0] && !node.server.isLoading && !node.server.isFailingOver;
}

export function isFollowing({ server }: ValkeyNode, primary: ValkeyNode): boolean {
  return server?.follows === primary.host && server.isLinked;
}

export function toServer(node: ValkeyNode, ...command: Command): Request {
  return { node, program: 'server', command };
}

export function toSentinel(node: ValkeyNode, ...command: Command): Request {
  return { node, program: 'sentinel', command };
}
