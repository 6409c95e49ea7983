// Valkey's ACL users, and the configuration files in the internal Secret that define them when a node starts.
import { createHash } from 'node:crypto';
import { LxpodError } from '../../../base/errors.ts';
import { INTERNAL_USER } from '../api/names.ts';
import { isValkeyUsername } from '../api/no-effect-fields.ts';
import type { Program } from './node.ts';

/** Stored as JSON in the internal Secret. */
export interface Accounts {
  readonly format: typeof ACCOUNTS_FORMAT;
  readonly username: string;
  /** The sorted SHA-256 hashes of the accepted passwords. */
  readonly hashes: readonly string[];
  /** Earlier user names, which a running node may still have. */
  readonly retired: readonly string[];
}

export const ACCOUNTS_FORMAT = 1;

export const ALL_PERMISSIONS = ['~*', '&*', '+@all'];
/** The commands that change a server's role. Sentinel's user may not run them. */
export const ROLE_COMMANDS = ['replicaof', 'slaveof', 'failover'];
/** The commands that a client needs to find the primary. As in Redis Enterprise, they need no password. */
const DISCOVERY_COMMANDS = [
  'auth hello ping info role command client|setname client|setinfo subscribe psubscribe unsubscribe punsubscribe',
  'sentinel|get-master-addr-by-name sentinel|master sentinel|masters sentinel|slaves',
  'sentinel|get-primary-addr-by-name sentinel|primary sentinel|primaries sentinel|replicas',
  'sentinel|sentinels sentinel|ckquorum sentinel|myid',
].flatMap((line) => line.split(' '));

export function sha256(password: Buffer | string): string {
  return createHash('sha256').update(password).digest('hex');
}

export function parseAccounts(text: string): Accounts {
  const accounts = JSON.parse(text) as Accounts;
  if (accounts.format === ACCOUNTS_FORMAT) return accounts;
  const message = `the internal Secret has format ${String(accounts.format)}, which is a later lxpod's`;
  throw new LxpodError('unsupported', message);
}

/** The ACL rules for each client user. A server also accepts the password for the `default` user. */
export function aclRules({ username, hashes }: Accounts, program: Program): Map<string, string[]> {
  const names = [
    ...(program === 'server' ? ['default'] : []),
    ...(isValkeyUsername(username) && username !== 'default' ? [username] : []),
  ];
  return new Map(names.map((name) => [name, ['on', ...hashes.map((hash) => `#${hash}`), ...ALL_PERMISSIONS]]));
}

export function accountFiles(accounts: Accounts, password: string): Record<string, string> {
  const internal = ['user', INTERNAL_USER, 'on', `#${sha256(password)}`, ...ALL_PERMISSIONS];
  const file = (program: Program, more: string[][]): string =>
    [
      ...[...aclRules(accounts, program)].map(([name, rules]) => ['user', name, ...rules]),
      ['tls-key-file-pass', password],
      ...more,
    ]
      .map((words) => `${words.map(quoteConfigWord).join(' ')}\n`)
      .join('');
  return {
    password,
    accounts: JSON.stringify(accounts),
    'server.conf': file('server', [
      [...internal, ...ROLE_COMMANDS.map((name) => `-${name}`)],
      ['primaryuser', INTERNAL_USER],
      ['primaryauth', password],
    ]),
    'sentinel.conf': file('sentinel', [
      internal,
      ['user', 'default', 'on', 'nopass', '&*', '-@all', ...DISCOVERY_COMMANDS.map((command) => `+${command}`)],
      ['sentinel', 'sentinel-user', INTERNAL_USER],
      ['sentinel', 'sentinel-pass', password],
    ]),
  };
}

/** Quotes arbitrary text as one word of Valkey's configuration. */
export function quoteConfigWord(text: string): string {
  if (/^[\w@.+|~&*#/-]+$/.test(text)) return text;
  return `"${[...Buffer.from(text)].map((byte) => `\\x${byte.toString(16).padStart(2, '0')}`).join('')}"`;
}
