import type { IncomingMessage } from 'node:http';
import { unescape } from 'node:querystring';
import type { User } from '../guards.ts';
import { badRequest } from '../refusals.ts';
import { authorize } from './authorize.ts';
import type { Rbac } from './rbac.ts';
import type { Action } from './rules.ts';
import { accountOfUser, AUTHENTICATED, UNAUTHENTICATED, userOfAccount } from './users.ts';

const EXTRA = 'impersonate-extra-';
const AUTHENTICATION = 'authentication.k8s.io';

/** Whom a request acts as: its sender or, with `kubectl --as`, another. Throws unless the sender may be that one. */
export function actingUser(rbac: Rbac, sender: User, request: IncomingMessage): User {
  const headers = Object.keys(request.headers).filter((header) => header.startsWith('impersonate-'));
  if (headers.length === 0) return sender;
  // Node.js reads a header's bytes as Latin-1.
  const valuesOf = (header: string): string[] =>
    (request.headersDistinct[header] ?? []).map((value) => Buffer.from(value, 'latin1').toString());
  const [[name], [uid], groups] = [
    valuesOf('impersonate-user'),
    valuesOf('impersonate-uid'),
    valuesOf('impersonate-group'),
  ];
  const extra = headers
    .filter((header) => header.startsWith(EXTRA))
    .map((header): [string, string[]] => [unescape(header.slice(EXTRA.length)), valuesOf(header)]);
  if (!name) {
    if (!uid && groups.length === 0 && extra.length === 0) return sender;
    throw badRequest('requested groups, a UID or extras without impersonating a user');
  }

  const check = (target: Omit<Action, 'verb'>): void =>
    authorize(rbac, { user: sender, verb: 'impersonate', ...target });
  const account = accountOfUser(name);
  check(account ? { resource: 'serviceaccounts', ...account } : { resource: 'users', name });
  for (const group of groups) check({ resource: 'groups', name: group });
  for (const [key, values] of extra) {
    for (const value of values) check({ group: AUTHENTICATION, resource: 'userextras', subresource: key, name: value });
  }
  if (uid) check({ group: AUTHENTICATION, resource: 'uids', name: uid });

  const given = account && groups.length === 0 ? userOfAccount(account).groups : groups;
  const implied = name === 'system:anonymous' ? UNAUTHENTICATED : AUTHENTICATED;
  return {
    name,
    uid: uid || undefined,
    groups: given.includes(implied) || given.includes(UNAUTHENTICATED) ? given : [...given, implied],
    extra: extra.length > 0 ? Object.fromEntries(extra) : undefined,
  };
}
