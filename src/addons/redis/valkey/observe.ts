// Queries a node's server and Sentinel for their state.
import { errorMessage, LxpodError } from '../../../base/errors.ts';
import type { ConnectionPool } from './connections.ts';
import {
  type MonitoredPrimary,
  type SentinelState,
  type ServerState,
  toSentinel,
  toServer,
  type Users,
  type ValkeyNode,
} from './node.ts';
import { FILES_SETTING, parseStamp, PARTIAL_FILES, STAMP_FUNCTION, TAIL_SETTING } from './stamp.ts';

type Fields = ReadonlyMap<string, string>;

/** A link counts as down after this much silence. A primary pings its replicas every two seconds. */
const LINK_TIMEOUT_SECONDS = 5;
const SECTIONS = ['server', 'memory', 'persistence', 'replication', 'commandstats', 'keyspace'];
const SETTINGS = [
  'replica-priority',
  'min-replicas-to-write',
  'availability-zone',
  'tls-cert-file',
  'replica-announce-ip',
  FILES_SETTING,
  TAIL_SETTING,
];

export async function observeNode(connections: ConnectionPool, node: ValkeyNode, cluster: string): Promise<ValkeyNode> {
  const [server, sentinel] = await Promise.allSettled([
    queryServer(connections, node),
    querySentinel(connections, node, cluster),
  ]);
  return {
    ...node,
    server: server.status === 'fulfilled' ? server.value : undefined,
    sentinel: sentinel.status === 'fulfilled' ? sentinel.value : undefined,
    isLockedOut: server.status === 'rejected' && /^WRONGPASS|is not the cluster's$/.test(errorMessage(server.reason)),
  };
}

/** INFO comes first: if it shows a detached server, the later replies describe the same data. */
async function queryServer(connections: ConnectionPool, node: ValkeyNode): Promise<ServerState> {
  const [info, settings, users, stamp] = await Promise.all([
    connections.query(toServer(node, 'INFO', ...SECTIONS)),
    connections.query(toServer(node, 'CONFIG', 'GET', ...SETTINGS)),
    connections.query(toServer(node, 'ACL', 'LIST')),
    connections.query(toServer(node, 'FCALL_RO', STAMP_FUNCTION, 0)).catch((error: unknown) => {
      if (!/^(ERR Function not found|LOADING)/.test(errorMessage(error))) throw error;
    }),
  ]);
  const lines = [...(info as string).matchAll(/^([\w|]+):(.*)$/gm)].map(
    ([, key = '', value = '']) => [key, value] as const,
  );
  const fields = new Map([...lines, ...pairs(settings)]);
  // After a reboot, a Pod's status may show an address that another node now has. That node must not vote twice.
  if (fields.get('replica-announce-ip') !== node.host)
    throw new LxpodError('unavailable', `another server answers at the address of ${node.name}`);
  return { ...parseServerState(fields), stamp: parseStamp(stamp), users: parseAclList(users) };
}

function parseServerState(fields: Fields): Omit<ServerState, 'users'> {
  const text = (key: string): string => fields.get(key) ?? '';
  const number = (key: string): number => Number(fields.get(key) ?? -1);
  const matches = (key: RegExp, value: RegExp): string[] =>
    [...fields].flatMap(([name, line]) => (key.test(name) ? (value.exec(line)?.[1] ?? []) : []));
  const isPrimary = text('role') === 'master';
  const secondsSinceContact = number('master_last_io_seconds_ago');
  const isReading = number('loading') === 1 || number('async_loading') === 1;
  const [id, offset, forkedAt] = [text('master_replid'), number('master_repl_offset'), number('second_repl_offset')];
  const parent = forkedAt < 0 ? undefined : { id: text('master_replid2'), offset: forkedAt - 1 };
  // A measurement is valid only for the replication ID and offset at which it was taken.
  const measurement = new RegExp(`^${id}\\.${offset}\\.(exactly|least)\\.(\\d+)$`);
  const [, accuracy, count = 0] = measurement.exec(text(TAIL_SETTING)) ?? [];
  const hasFiles = number('aof_enabled') === 1;
  return {
    version: fields.get('valkey_version') ?? text('redis_version'),
    runId: text('run_id'),
    isPrimary,
    follows: fields.get('master_host'),
    isLinked: text('master_link_status') === 'up' && secondsSinceContact <= LINK_TIMEOUT_SECONDS,
    secondsSinceContact,
    replicas: matches(/^slave\d+$/, /^ip=([^,]+)/),
    isLoading: isReading || number('master_sync_in_progress') === 1,
    isReading,
    isFailingOver: text('master_failover_state') !== 'no-failover',
    isPromotable: number('replica-priority') > 0,
    // A failed full sync drops the backlog with the data, but leaves the replication ID set.
    history: number('repl_backlog_active') === 1 ? { id, parent } : undefined,
    offset,
    tail: accuracy === 'exactly' ? Number(count) : undefined,
    minTail: Number(count),
    isLive: matches(/^cmdstat_function\|load$/, /^calls=([1-9])/).length > 0,
    hasCompleteFiles: hasFiles && text(FILES_SETTING) !== PARTIAL_FILES,
    isJustRewritten: hasFiles && number('aof_current_size') === number('aof_base_size'),
    changes: number('rdb_changes_since_last_save'),
    maxMemory: text('maxmemory'),
    isFull: number('maxmemory') > 0 && number('used_memory') >= number('maxmemory'),
    keys: matches(/^db\d/, /keys=(\d+)/).reduce((sum, count) => sum + Number(count), 0),
    minReplicas: number('min-replicas-to-write'),
    zone: text('availability-zone'),
    certificateFile: text('tls-cert-file'),
  };
}

async function querySentinel(connections: ConnectionPool, node: ValkeyNode, cluster: string): Promise<SentinelState> {
  const query = (...command: string[]): Promise<unknown> => connections.query(toSentinel(node, ...command));
  const [id, users, primaries, address] = await Promise.all([
    query('SENTINEL', 'MYID'),
    query('ACL', 'LIST'),
    query('SENTINEL', 'MASTERS'),
    query('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', cluster),
  ]);
  const fields = (primaries as unknown[])
    .map((each) => new Map(pairs(each)))
    .find((each) => each.get('name') === cluster);
  const host = (address as string[] | null)?.[0];
  const primary = fields && host ? parseMonitoredPrimary(fields, host) : undefined;
  return { id: id as string, users: parseAclList(users), primary };
}

function parseMonitoredPrimary(fields: Fields, host: string): MonitoredPrimary {
  const number = (key: string): number => Number(fields.get(key));
  return {
    host,
    epoch: number('config-epoch'),
    runId: fields.get('runid') ?? '',
    replicas: number('num-slaves'),
    otherSentinels: number('num-other-sentinels'),
    quorum: number('quorum'),
    timeoutMs: number('down-after-milliseconds'),
  };
}

function pairs(reply: unknown): [string, string][] {
  const list = reply as string[];
  return list.flatMap((key, index) => (index % 2 === 0 ? [[key, list[index + 1] ?? ''] as [string, string]] : []));
}

/** Parses lines such as `user NAME on #HASH ~* +@all`. A name has no spaces. */
function parseAclList(reply: unknown): Users {
  return new Map(
    (reply as string[]).map((line) => {
      const [, name = '', ...rules] = line.split(' ');
      return [name, rules.filter((rule) => rule.startsWith('#')).map((rule) => rule.slice(1))];
    }),
  );
}
