// The names of users and groups that Kubernetes gives a meaning.
import { dnsLabel, dnsSubdomain } from '../../kube/manifest/formats.ts';
import type { User } from '../guards.ts';

export const MASTERS = 'system:masters';
export const AUTHENTICATED = 'system:authenticated';
export const UNAUTHENTICATED = 'system:unauthenticated';
export const ACCOUNTS = 'system:serviceaccounts';

export interface AccountName {
  readonly namespace: string;
  readonly name: string;
}

/** Such a user may do anything, whatever becomes of the roles. */
export function isRoot({ groups, isDaemon = false }: User): boolean {
  return isDaemon || groups.includes(MASTERS);
}

export function userOfAccount({ namespace, name }: AccountName): User {
  return {
    name: `system:serviceaccount:${namespace}:${name}`,
    groups: [ACCOUNTS, `${ACCOUNTS}:${namespace}`, AUTHENTICATED],
  };
}

/**
 * The daemon's controllers. As in a cluster, they are an account in `kube-system`. If they were `system:admin`, anyone could
 * get past a policy that spares administrators by wrapping a Pod in a Deployment.
 */
export const CONTROLLER: User = {
  ...userOfAccount({ namespace: 'kube-system', name: 'lxpod-controller' }),
  isDaemon: true,
};

/** The daemon's agent, under the name that a kubelet has. */
export function userOfNode(name: string): User {
  return { name: `system:node:${name}`, groups: ['system:nodes', AUTHENTICATED], isDaemon: true };
}

export function accountOfUser(username: string): AccountName | undefined {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(username) ?? [];
  return namespace && name && !dnsLabel(namespace) && !dnsSubdomain(name) ? { namespace, name } : undefined;
}
