// Plans the commands that give running nodes the current users, certificate and settings without a restart.
import { isDeepStrictEqual } from 'node:util';
import { TLS_ANNOTATION } from '../api/names.ts';
import { type Accounts, aclRules } from '../valkey/acl.ts';
import { nodesUseTls } from '../valkey/connections.ts';
import { type Program, type Request, type Step, toSentinel, toServer, type ValkeyNode } from '../valkey/node.ts';

export function planAccounts(nodes: readonly ValkeyNode[], accounts: Accounts): Step[] {
  const stepsFor = (node: ValkeyNode, program: Program): Step[] => {
    const present = node[program]?.users;
    if (!present) return [];
    const changed = [...aclRules(accounts, program)].filter(
      ([name]) => !isDeepStrictEqual(present.get(name)?.toSorted(), accounts.hashes),
    );
    const commands = [
      ...changed.map(([name, rules]) => ['ACL', 'SETUSER', name, 'reset', ...rules]),
      ...accounts.retired.filter((name) => present.has(name)).map((name) => ['ACL', 'DELUSER', name]),
    ];
    return commands.length > 0 ? [{ requests: commands.map((command) => ({ node, program, command })) }] : [];
  };
  return nodes.flatMap((node) => [...stepsFor(node, 'server'), ...stepsFor(node, 'sentinel')]);
}

export function hasTlsFiles({ pod }: ValkeyNode): boolean {
  return pod?.metadata.annotations?.[TLS_ANNOTATION] !== undefined;
}

/** The nodes that have not loaded these TLS files yet. Each version of the files has its own names. */
export function nodesWithOldTls(
  nodes: readonly ValkeyNode[],
  settings: Readonly<Record<string, string>>,
): ValkeyNode[] {
  return nodes.filter((node) => hasTlsFiles(node) && node.server?.certificateFile !== settings['tls-cert-file']);
}

/** Reloads one node at a time. The first command fails until kubelet has put the files into the Pod. */
export function planTlsReload(nodes: readonly ValkeyNode[], settings: Readonly<Record<string, string>>): Step[] {
  const node = nodesWithOldTls(nodes, settings).find(({ server }) => server);
  if (!node || nodes.some(({ server, sentinel }) => server && !sentinel)) return [];
  const load = (values: typeof settings): Request => toServer(node, 'CONFIG', 'SET', ...Object.entries(values).flat());
  if (!nodesUseTls(node.pod)) return [{ requests: [load(settings)] }];
  // Sentinel reads the files only at start-up. Until it has been restarted, the server gets a different spelling of the
  // same path, so that an interrupted reload leaves the node in `nodesWithOldTls`.
  const interim = { ...settings, 'tls-cert-file': `/.${settings['tls-cert-file']}` };
  return [{ requests: [load(interim), toSentinel(node, 'SHUTDOWN'), load(settings)] }];
}

export function planServerConfig(
  nodes: readonly ValkeyNode[],
  wanted: { minReplicas: number; zones: ReadonlyMap<string, string> },
): Step[] {
  return nodes.flatMap((node) => {
    if (!node.server) return [];
    const zone = wanted.zones.get(node.name) ?? node.server.zone;
    const changes = [
      ...(node.server.minReplicas === wanted.minReplicas ? [] : ['min-replicas-to-write', wanted.minReplicas]),
      ...(node.server.isPromotable ? ['replica-priority', 0] : []),
      ...(node.server.zone === zone ? [] : ['availability-zone', zone]),
    ];
    return changes.length > 0 ? [{ requests: [toServer(node, 'CONFIG', 'SET', ...changes)] }] : [];
  });
}
