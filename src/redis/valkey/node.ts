// What is known of a cluster's nodes at one moment, and what they can be told. The planners work on nothing else.
import type { Occurrence } from '../../client/event-recorder.ts';
import type { Stored } from '../../control/stored.ts';
import type { Pod } from '../../manifest/kinds.ts';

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
  /** It is reading its files, or a primary's copy. */
  readonly isLoading: boolean;
  readonly isHandingOver: boolean;
  /** Whether Sentinel may promote it. */
  readonly isPromotable: boolean;
  /** Up to when it has the cluster's data, in seconds since the epoch: 0 if it has none, and 1 if it can't tell. */
  readonly currentAt: number;
  /** Its place in the stream of replication. A restart loses it. */
  readonly offset: number;
  readonly keys: number;
  readonly minReplicas: number;
  readonly zone: string;
  readonly certificateFile: string;
  readonly users: Users;
}

export interface Monitored {
  readonly host: string;
  /** Rises with each change of the primary. */
  readonly epoch: number;
  readonly runId: string;
  readonly isDown: boolean;
  /** Whether a quorum of Sentinels finds it down. */
  readonly isAgreedDown: boolean;
  /** While this Sentinel is in a failover, the primary that it is replacing. */
  readonly replacing?: string;
  readonly replicas: number;
  readonly otherSentinels: number;
  readonly quorum: number;
  readonly patienceMs: number;
}

export interface SentinelState {
  readonly id: string;
  readonly users: Users;
  /** A Sentinel on a new volume has not been told of one. */
  readonly primary?: Monitored;
}

export interface Node {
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

export interface Order {
  readonly node: Node;
  readonly program: Program;
  readonly command: readonly (string | number)[];
}

/** Orders that are given one after the other, until one fails. */
export interface Step {
  readonly orders: readonly Order[];
  readonly done?: Occurrence;
}

export const toServer = (node: Node, ...command: (string | number)[]): Order => ({ node, program: 'server', command });
export const toSentinel = (node: Node, ...command: (string | number)[]): Order => ({
  node,
  program: 'sentinel',
  command,
});
