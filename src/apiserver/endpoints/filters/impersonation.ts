import type { IncomingMessage } from 'node:http';
import { unescape } from 'node:querystring';
import {
  AUTHENTICATED_GROUP,
  parseServiceAccountUser,
  serviceAccountUser,
  UNAUTHENTICATED_GROUP,
  type UserInfo,
} from '../../authn/user.ts';
import { type Action, assertAuthorized, type RbacAuthorizer } from '../../authz/rbac.ts';
import { badRequest } from '../../errors.ts';

const EXTRA_PREFIX = 'impersonate-extra-';
const AUTHENTICATION = 'authentication.k8s.io';

/**
 * Returns the user that `kubectl --as` asks for, or else the requester. Throws unless the requester may impersonate
 * that user.
 */
export function impersonatedUser(rbac: RbacAuthorizer, requester: UserInfo, request: IncomingMessage): UserInfo {
  const headers = Object.keys(request.headers).filter((header) => header.startsWith('impersonate-'));
  if (headers.length === 0) return requester;
  // Node.js reads a header's bytes as Latin-1.
  const valuesOf = (header: string): string[] =>
    (request.headersDistinct[header] ?? []).map((value) => Buffer.from(value, 'latin1').toString());
  const [[name], [uid]] = [valuesOf('impersonate-user'), valuesOf('impersonate-uid')];
  const groups = valuesOf('impersonate-group');
  const extra = headers
    .filter((header) => header.startsWith(EXTRA_PREFIX))
    .map((header): [string, string[]] => [unescape(header.slice(EXTRA_PREFIX.length)), valuesOf(header)]);
  if (!name) {
    if (!uid && groups.length === 0 && extra.length === 0) return requester;
    throw badRequest('requested groups, a UID or extras without impersonating a user');
  }

  const check = (target: Omit<Action, 'verb'>): void =>
    assertAuthorized(rbac, { user: requester, verb: 'impersonate', ...target });
  const account = parseServiceAccountUser(name);
  check(account ? { resource: 'serviceaccounts', ...account } : { resource: 'users', name });
  for (const group of groups) check({ resource: 'groups', name: group });
  for (const [key, values] of extra) {
    for (const value of values) check({ group: AUTHENTICATION, resource: 'userextras', subresource: key, name: value });
  }
  if (uid) check({ group: AUTHENTICATION, resource: 'uids', name: uid });

  const named = account && groups.length === 0 ? serviceAccountUser(account).groups : groups;
  const implied = name === 'system:anonymous' ? UNAUTHENTICATED_GROUP : AUTHENTICATED_GROUP;
  return {
    name,
    uid: uid || undefined,
    groups: named.includes(implied) || named.includes(UNAUTHENTICATED_GROUP) ? named : [...named, implied],
    extra: extra.length > 0 ? Object.fromEntries(extra) : undefined,
  };
}
