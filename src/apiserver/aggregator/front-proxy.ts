// How an extension server learns who sent a request: from headers, which it believes if the connection has the front
// proxy's client certificate.
import type { OutgoingHttpHeaders } from 'node:http';
import { MASTERS_GROUP } from '../../kube/types/auth.ts';
import type { UserInfo } from '../authn/user.ts';
import { badRequest } from '../errors.ts';

export const FRONT_PROXY_NAME = 'front-proxy-client';

const HEADERS = { username: 'X-Remote-User', uid: 'X-Remote-Uid', group: 'X-Remote-Group', extra: 'X-Remote-Extra-' };

/** The data of the ConfigMap `extension-apiserver-authentication`. */
export function authenticationConfig(clientCa: string, frontProxyCa: string): Record<string, string> {
  return {
    'client-ca-file': clientCa,
    'requestheader-client-ca-file': frontProxyCa,
    'requestheader-allowed-names': JSON.stringify([FRONT_PROXY_NAME]),
    'requestheader-username-headers': JSON.stringify([HEADERS.username]),
    'requestheader-uid-headers': JSON.stringify([HEADERS.uid]),
    'requestheader-group-headers': JSON.stringify([HEADERS.group]),
    'requestheader-extra-headers-prefix': JSON.stringify([HEADERS.extra]),
  };
}

export function identityHeaders({ name, uid, groups, extra = {}, isDaemon }: UserInfo): OutgoingHttpHeaders {
  // The daemon's components have no role, so the extension server's access review would deny them.
  const allGroups = isDaemon ? [...groups, MASTERS_GROUP] : groups;
  const extras = Object.entries(extra).map(
    ([key, values]) => [HEADERS.extra + escapeKey(key), values.map(toValue)] as const,
  );
  return {
    [HEADERS.username]: toValue(name),
    [HEADERS.group]: allGroups.map(toValue),
    ...(uid && { [HEADERS.uid]: toValue(uid) }),
    ...Object.fromEntries(extras),
  };
}

/** HTTP trims a header's value, which would turn the harmless group ` system:masters` into the real one. */
function toValue(text: string): string {
  if (/^ | $|\p{Cc}/u.test(text)) throw badRequest(`cannot pass ${JSON.stringify(text)} to an extension server`);
  // Node.js writes a header's text as Latin-1.
  return Buffer.from(text).toString('latin1');
}

function escapeKey(key: string): string {
  return encodeURIComponent(key).replaceAll('(', '%28').replaceAll(')', '%29');
}
