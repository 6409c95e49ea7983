// The names of users and groups that Kubernetes gives a meaning.
import { dnsLabel, dnsSubdomain } from '../../manifest/formats.ts';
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
export function isRoot({ groups }: User): boolean {
  return groups.includes(MASTERS);
}

export function userOfAccount({ namespace, name }: AccountName): User {
  return {
    name: `system:serviceaccount:${namespace}:${name}`,
    groups: [ACCOUNTS, `${ACCOUNTS}:${namespace}`, AUTHENTICATED],
  };
}

export function accountOfUser(username: string): AccountName | undefined {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(username) ?? [];
  return namespace && name && !dnsLabel(namespace) && !dnsSubdomain(name) ? { namespace, name } : undefined;
}
