// Who sends a request, and what they ask for.
import type { IncomingMessage } from 'node:http';

export interface UserInfo {
  readonly name: string;
  readonly uid?: string;
  readonly groups: readonly string[];
  readonly extra?: Readonly<Record<string, string[]>>;
  /** Whether it is a part of the daemon. That may do anything, though policies don't see it as an administrator. */
  readonly isDaemon?: boolean;
}

/** A user who has shown a credential. */
export interface AuthenticatedUser extends UserInfo {
  /** Whether that credential has died since. */
  readonly isRevoked?: () => boolean;
}

/** Whoever reaches the Unix socket. */
export const ADMIN_USER: UserInfo = { name: 'system:admin', groups: ['system:masters', 'system:authenticated'] };

/** Names the sender of a request. One that it can't name gets only the version and the health. */
export type Authenticator = (
  request: IncomingMessage,
) => AuthenticatedUser | undefined | Promise<AuthenticatedUser | undefined>;

/** A request in the terms of RBAC's rules. */
export interface Attributes {
  readonly user: UserInfo;
  /** Such as `list` or `deletecollection`; for a path without a resource, the method in lower case. */
  readonly verb: string;
  readonly path?: string;
  readonly group?: string;
  readonly resource?: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}
