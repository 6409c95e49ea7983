import { LxpodError } from '../../base/errors.ts';
import type { Security } from '../config.ts';
import type { User } from '../types.ts';

export interface Accounts {
  /** The text of the container's /etc/passwd and /etc/group. */
  readonly passwd: string;
  readonly group: string;
}

const LARGEST_ID = 2 ** 32 - 2;

/** Looks `user` or `user:group` up as Kubernetes' runtimes do. A number needs no entry, and a name does. */
export function resolveUser(spec: string, security: Security, accounts: Accounts): { user: User; home: string } {
  const [userPart = '', groupPart = ''] = spec.split(':');
  const wanted = userPart || '0';
  const groups = entriesOf(accounts.group);
  const entry = entriesOf(accounts.passwd).find((fields) => fields[isNumber(wanted) ? 2 : 0] === wanted);
  const uid = idOf(
    isNumber(wanted) || (!entry && wanted === 'root') ? wanted.replace('root', '0') : entry?.[2],
    `user ${wanted}`,
    'passwd',
  );
  const named = isNumber(groupPart) ? groupPart : groups.find(([name]) => name === groupPart)?.[2];
  const gid = groupPart
    ? idOf(named, `group ${groupPart}`, 'group')
    : idOf(entry?.[3] || '0', `user ${wanted}`, 'passwd');

  const name = security.strictGroups ? undefined : entry?.[0];
  const memberships = groups.filter(([, , , members]) => name && members?.split(',').includes(name));
  const others = [...memberships.map(([, , id]) => id), ...(security.supplementalGroups ?? []).map(String)];
  const all = new Set([gid, ...others.map((id) => idOf(id, `group ${id}`, 'group'))]);
  return { user: { uid, gid, groups: [...all] }, home: entry?.[5] || '/' };
}

function entriesOf(text: string): string[][] {
  const lines = text.split('\n').map((line) => line.trim().split(':'));
  return lines.filter(([name, , id = '']) => name && !name.startsWith('#') && isNumber(id));
}

function isNumber(text: string): boolean {
  return /^\d+$/.test(text);
}

function idOf(text: string | undefined, what: string, file: string): number {
  if (text === undefined) throw new LxpodError('invalid', `the ${what} is not in the image's /etc/${file}`);
  // The kernel would cut a larger one down to 32 bits, and 2^32 would be root.
  if (!isNumber(text) || Number(text) > LARGEST_ID)
    throw new LxpodError('invalid', `the ${what} has the ID ${text}, which is out of range`);
  return Number(text);
}
