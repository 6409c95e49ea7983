// Users, and the names of the users and groups that have a meaning in Kubernetes.
import type { IncomingMessage } from 'node:http';
import { dnsLabel, dnsSubdomain } from '../../kube/machinery/formats.ts';
import { MASTERS_GROUP } from '../../kube/types/auth.ts';

export interface UserInfo {
  readonly name: string;
  readonly uid?: string;
  readonly groups: readonly string[];
  readonly extra?: Readonly<Record<string, string[]>>;
  /** True for the daemon's own components. RBAC allows them everything, but policies don't see them as administrators. */
  readonly isDaemon?: boolean;
  /** Whether the user's credential has been revoked since it was verified. */
  readonly isRevoked?: () => boolean;
}

/** Identifies the user of a request. Without a user, a request can only read the version and the health checks. */
export type Authenticator = (request: IncomingMessage) => UserInfo | undefined | Promise<UserInfo | undefined>;

interface ServiceAccountName {
  readonly namespace: string;
  readonly name: string;
}

export const AUTHENTICATED_GROUP = 'system:authenticated';
export const UNAUTHENTICATED_GROUP = 'system:unauthenticated';
export const SERVICE_ACCOUNTS_GROUP = 'system:serviceaccounts';

/** Root: any client of the Unix socket, or the holder of the admin certificate. */
export const ADMIN_USER: UserInfo = { name: 'system:admin', groups: [MASTERS_GROUP, AUTHENTICATED_GROUP] };

/**
 * The daemon's controllers. As in a cluster, they are a ServiceAccount in `kube-system`. If they were `system:admin`, a
 * user could evade a policy that exempts administrators by wrapping a Pod in a Deployment.
 */
export const CONTROLLER_USER: UserInfo = {
  ...serviceAccountUser({ namespace: 'kube-system', name: 'lxpod-controller' }),
  isDaemon: true,
};

/** The daemon's kubelet. */
export function nodeUser(name: string): UserInfo {
  return { name: `system:node:${name}`, groups: ['system:nodes', AUTHENTICATED_GROUP], isDaemon: true };
}

export function serviceAccountUser({ namespace, name }: ServiceAccountName): UserInfo {
  return {
    name: `system:serviceaccount:${namespace}:${name}`,
    groups: [SERVICE_ACCOUNTS_GROUP, `${SERVICE_ACCOUNTS_GROUP}:${namespace}`, AUTHENTICATED_GROUP],
  };
}

export function parseServiceAccountUser(username: string): ServiceAccountName | undefined {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(username) ?? [];
  return namespace && name && !dnsLabel(namespace) && !dnsSubdomain(name) ? { namespace, name } : undefined;
}

/** Whether the user may do anything, whatever the stored roles say. */
export function isPrivileged({ groups, isDaemon = false }: UserInfo): boolean {
  return isDaemon || groups.includes(MASTERS_GROUP);
}
