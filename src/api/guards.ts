// Where a request can be stopped: who sent it, whether they may, and whether the object may be as it is.
import type { IncomingMessage } from 'node:http';
import type { KubeObject } from '../manifest/kinds.ts';
import type { Resource } from '../manifest/schema/schema.ts';

export interface User {
  readonly name: string;
  readonly uid?: string;
  readonly groups: readonly string[];
  readonly extra?: Readonly<Record<string, string[]>>;
}

/** A user who has shown a credential. */
export interface Sender extends User {
  /** Whether that credential has died since. */
  readonly isRevoked?: () => boolean;
}

/** Whoever reaches the Unix socket, and the API itself when it cleans up. */
export const ROOT: User = { name: 'system:admin', groups: ['system:masters', 'system:authenticated'] };

/** Names the sender of a request. One that it can't name gets only the version and the health. */
export type Authenticator = (request: IncomingMessage) => Sender | undefined | Promise<Sender | undefined>;

/** A request in the terms of RBAC's rules. */
export interface Attributes {
  readonly user: User;
  /** Such as `list` or `deletecollection`; for a path without a resource, the method in lower case. */
  readonly verb: string;
  readonly path?: string;
  readonly group?: string;
  readonly resource?: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}

export interface AdmissionRequest {
  readonly operation: 'CREATE' | 'UPDATE' | 'DELETE' | 'CONNECT';
  readonly kind: Resource;
  readonly subresource?: string;
  readonly namespace: string;
  readonly name: string;
  readonly user: User;
  readonly dryRun: boolean;
  /** With its defaults. Left out for a deletion and a connection. */
  readonly object?: KubeObject;
  readonly old?: KubeObject;
  /** For a connection, such as a `PodExecOptions`. */
  readonly options?: KubeObject;
  readonly warn: (message: string) => void;
}

/** A step of admission, which refuses by throwing an `ApiError`. Other writers of the object wait meanwhile. */
export interface Admitter {
  /** Runs before validation, and returns the object to go on with. */
  mutate?(request: AdmissionRequest & { object: KubeObject }): KubeObject | Promise<KubeObject>;
  /** Sees what will be stored. */
  validate?(request: AdmissionRequest): void | Promise<void>;
  /** Runs once a write is stored and other writers may go on, but before its answer. It can't refuse. */
  follow?(request: AdmissionRequest): Promise<void>;
}
