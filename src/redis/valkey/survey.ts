// Asks a node's server and Sentinel how they are.
import { messageOf } from '../../errors.ts';
import { WRITTEN_AT_SETTING } from '../render/script.ts';
import type { Links } from './links.ts';
import {
  type Monitored,
  type Node,
  type SentinelState,
  type ServerState,
  toSentinel,
  toServer,
  type Users,
} from './node.ts';

type Fields = ReadonlyMap<string, string>;

/** A primary pings its replicas every two seconds. */
const LINK_SILENCE_SECONDS = 5;
const SETTINGS = [
  'replica-priority',
  'min-replicas-to-write',
  'availability-zone',
  'tls-cert-file',
  WRITTEN_AT_SETTING,
];

export async function survey(links: Links, node: Node, cluster: string): Promise<Node> {
  const [server, sentinel] = await Promise.allSettled([askServer(links, node), askSentinel(links, node, cluster)]);
  return {
    ...node,
    server: server.status === 'fulfilled' ? server.value : undefined,
    sentinel: sentinel.status === 'fulfilled' ? sentinel.value : undefined,
    isLockedOut: server.status === 'rejected' && /^WRONGPASS|is not the cluster's$/.test(messageOf(server.reason)),
  };
}

async function askServer(links: Links, node: Node): Promise<ServerState> {
  const [info, settings, users] = await Promise.all([
    links.send(toServer(node, 'INFO', 'server', 'persistence', 'replication', 'keyspace')),
    links.send(toServer(node, 'CONFIG', 'GET', ...SETTINGS)),
    links.send(toServer(node, 'ACL', 'LIST')),
  ]);
  const lines = [...(info as string).matchAll(/^(\w+):(.*)$/gm)].map(
    ([, key = '', value = '']) => [key, value] as const,
  );
  return { ...serverState(new Map([...lines, ...pairs(settings)]), Date.now() / 1000), users: usersIn(users) };
}

function serverState(fields: Fields, now: number): Omit<ServerState, 'users'> {
  const text = (key: string): string => fields.get(key) ?? '';
  const number = (key: string): number => Number(fields.get(key) ?? -1);
  const isPrimary = text('role') === 'master';
  const isUp = text('master_link_status') === 'up';
  // It is -1 if the server has not been in touch with the primary that it now follows.
  const silence = number(isUp ? 'master_last_io_seconds_ago' : 'master_link_down_since_seconds');
  const offset = number(isPrimary ? 'master_repl_offset' : 'slave_repl_offset');
  const writtenAt = Number(/\d+$/.exec(text(WRITTEN_AT_SETTING))?.[0] ?? 0);
  const keyCounts = [...fields].map(([key, value]) => (/^db\d/.test(key) ? Number(/keys=(\d+)/.exec(value)?.[1]) : 0));
  const keys = keyCounts.reduce((sum, count) => sum + count, 0);
  return {
    version: fields.get('valkey_version') ?? text('redis_version'),
    runId: text('run_id'),
    isPrimary,
    follows: fields.get('master_host'),
    isLinked: isUp && silence <= LINK_SILENCE_SECONDS,
    isLoading: ['loading', 'async_loading', 'master_sync_in_progress'].some((key) => number(key) === 1),
    isHandingOver: text('master_failover_state') !== 'no-failover',
    isPromotable: !isPrimary && number('replica-priority') > 0,
    currentAt: silence >= 0 ? now - silence : writtenAt || Number(isPrimary || offset > 1 || keys > 0),
    offset,
    keys,
    minReplicas: number('min-replicas-to-write'),
    zone: text('availability-zone'),
    certificateFile: text('tls-cert-file'),
  };
}

async function askSentinel(links: Links, node: Node, cluster: string): Promise<SentinelState> {
  const ask = (...command: string[]): Promise<unknown> => links.send(toSentinel(node, ...command));
  const [id, users, primaries, address] = await Promise.all([
    ask('SENTINEL', 'MYID'),
    ask('ACL', 'LIST'),
    ask('SENTINEL', 'MASTERS'),
    ask('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', cluster),
  ]);
  const fields = (primaries as unknown[])
    .map((each) => new Map(pairs(each)))
    .find((each) => each.get('name') === cluster);
  const host = (address as string[] | null)?.[0];
  return { id: id as string, users: usersIn(users), primary: fields && host ? monitored(fields, host) : undefined };
}

/** In a failover, the epoch and `host` are the new primary's while the other fields are still the old one's. */
function monitored(fields: Fields, host: string): Monitored {
  const number = (key: string): number => Number(fields.get(key));
  const flags = fields.get('flags')?.split(',') ?? [];
  return {
    host,
    epoch: number('config-epoch'),
    runId: fields.get('runid') ?? '',
    isDown: flags.includes('s_down'),
    isAgreedDown: flags.includes('o_down'),
    replacing: flags.includes('failover_in_progress') ? fields.get('ip') : undefined,
    replicas: number('num-slaves'),
    otherSentinels: number('num-other-sentinels'),
    quorum: number('quorum'),
    patienceMs: number('down-after-milliseconds'),
  };
}

function pairs(reply: unknown): [string, string][] {
  const list = reply as string[];
  return list.flatMap((key, index) => (index % 2 === 0 ? [[key, list[index + 1] ?? ''] as [string, string]] : []));
}

/** From lines such as `user NAME on #HASH ~* +@all`. A name has no spaces. */
function usersIn(reply: unknown): Users {
  return new Map(
    (reply as string[]).map((line) => {
      const [, name = '', ...rules] = line.split(' ');
      return [name, rules.filter((rule) => rule.startsWith('#')).map((rule) => rule.slice(1))];
    }),
  );
}
