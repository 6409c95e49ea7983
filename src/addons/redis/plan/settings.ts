// The steps that bring running nodes to the present users, certificate and settings, with no restart.
import { isDeepStrictEqual } from 'node:util';
import { TLS_USERS } from '../names.ts';
import { type Accounts, rulesOf } from '../objects/accounts.ts';
import { nodesUseTls } from '../valkey/links.ts';
import { type Node, type Order, type Program, type Step, toSentinel, toServer } from '../valkey/node.ts';

export function accountSteps(nodes: readonly Node[], accounts: Accounts): Step[] {
  const stepsFor = (node: Node, program: Program): Step[] => {
    const present = node[program]?.users;
    if (!present) return [];
    const changed = [...rulesOf(accounts, program)].filter(
      ([name]) => !isDeepStrictEqual(present.get(name)?.toSorted(), accounts.hashes),
    );
    const commands = [
      ...changed.map(([name, rules]) => ['ACL', 'SETUSER', name, 'reset', ...rules]),
      ...accounts.retired.filter((name) => present.has(name)).map((name) => ['ACL', 'DELUSER', name]),
    ];
    return commands.length > 0 ? [{ orders: commands.map((command) => ({ node, program, command })) }] : [];
  };
  return nodes.flatMap((node) => [...stepsFor(node, 'server'), ...stepsFor(node, 'sentinel')]);
}

export function hasTlsFiles({ pod }: Node): boolean {
  return pod?.metadata.annotations?.[TLS_USERS] !== undefined;
}

/** The nodes that don't run on these settings yet. Each version of the files has names of its own. */
export function behindOnTls(nodes: readonly Node[], settings: Readonly<Record<string, string>>): Node[] {
  return nodes.filter((node) => hasTlsFiles(node) && node.server?.certificateFile !== settings['tls-cert-file']);
}

/** One node at a time. The first order fails until the files have reached the Pod. */
export function tlsSteps(nodes: readonly Node[], settings: Readonly<Record<string, string>>): Step[] {
  const node = behindOnTls(nodes, settings).find(({ server }) => server);
  if (!node || nodes.some(({ server, sentinel }) => server && !sentinel)) return [];
  const load = (values: typeof settings): Order => toServer(node, 'CONFIG', 'SET', ...Object.entries(values).flat());
  if (!nodesUseTls(node.pod)) return [{ orders: [load(settings)] }];
  // A Sentinel reads the files only when it starts. Until then the path is spelled otherwise, so the node stays behind.
  const meanwhile = { ...settings, 'tls-cert-file': `/.${settings['tls-cert-file']}` };
  return [{ orders: [load(meanwhile), toSentinel(node, 'SHUTDOWN'), load(settings)] }];
}

export function serverSteps(
  nodes: readonly Node[],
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
    return changes.length > 0 ? [{ orders: [toServer(node, 'CONFIG', 'SET', ...changes)] }] : [];
  });
}
