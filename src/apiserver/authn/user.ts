// Who sends a request, and what they ask for.
import type { IncomingMessage } from 'node:http';

import { dnsLabel, dnsSubdomain } from '../../kube/machinery/formats.ts';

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

// The names of users and groups that Kubernetes gives a meaning.

export const MASTERS_GROUP = 'system:masters';
export const AUTHENTICATED_GROUP = 'system:authenticated';
export const UNAUTHENTICATED_GROUP = 'system:unauthenticated';
export const SERVICE_ACCOUNTS_GROUP = 'system:serviceaccounts';

export interface ServiceAccountName {
  readonly namespace: string;
  readonly name: string;
}

/** Such a user may do anything, whatever becomes of the roles. */
export function isPrivileged({ groups, isDaemon = false }: UserInfo): boolean {
  return isDaemon || groups.includes(MASTERS_GROUP);
}

export function serviceAccountUser({ namespace, name }: ServiceAccountName): UserInfo {
  return {
    name: `system:serviceaccount:${namespace}:${name}`,
    groups: [SERVICE_ACCOUNTS_GROUP, `${SERVICE_ACCOUNTS_GROUP}:${namespace}`, AUTHENTICATED_GROUP],
  };
}

/**
 * The daemon's controllers. As in a cluster, they are an account in `kube-system`. If they were `system:admin`, anyone could
 * get past a policy that spares administrators by wrapping a Pod in a Deployment.
 */
export const CONTROLLER_USER: UserInfo = {
  ...serviceAccountUser({ namespace: 'kube-system', name: 'lxpod-controller' }),
  isDaemon: true,
};

/** The daemon's agent, under the name that a kubelet has. */
export function nodeUser(name: string): UserInfo {
  return { name: `system:node:${name}`, groups: ['system:nodes', AUTHENTICATED_GROUP], isDaemon: true };
}

export function parseServiceAccountUser(username: string): ServiceAccountName | undefined {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(username) ?? [];
  return namespace && name && !dnsLabel(namespace) && !dnsSubdomain(name) ? { namespace, name } : undefined;
}
