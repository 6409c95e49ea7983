// The operator's connections to the servers and Sentinels of one cluster.
//
// The connections also fence stale operators. A new connection to a server closes all earlier ones from any operator,
// and `send` never reconnects. So a command reaches only the server process that was observed, and only if no operator
// has connected to it since.
import { isIPv6 } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { Valkey } from 'iovalkey';
import { LxpodError } from '../../../base/errors.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { INTERNAL_USER, OPERATOR_USER, SENTINEL_PORT, SERVER_PORT, TLS_ANNOTATION } from '../api/names.ts';
import { ALL_PERMISSIONS, ROLE_COMMANDS, sha256 } from './acl.ts';
import type { Command, Program, Request } from './node.ts';

interface ConnectionOptions {
  readonly password: string;
  /** The fingerprints of the certificates that a node may present. */
  readonly fingerprints: readonly string[];
  readonly ipFamily?: string;
}

interface Connection {
  /** The Pod's UID and IP address. A change of either needs a new connection. */
  readonly endpoint: string;
  readonly client: Valkey;
  readonly ready: Promise<unknown>;
}

/** An unreachable node delays each reconcile by this long. */
const TIMEOUT_MS = 1000;
const PORTS = { server: SERVER_PORT, sentinel: SENTINEL_PORT };

export function nodesUseTls(podOrTemplate: Pick<Pod, 'metadata'> | undefined): boolean {
  return podOrTemplate?.metadata?.annotations?.[TLS_ANNOTATION]?.includes('nodes') ?? false;
}

export class ConnectionPool {
  options: ConnectionOptions = { password: '', fingerprints: [] };
  /** Keyed by Pod name and program. */
  readonly #connections = new Map<string, Connection>();

  /** Sends a request, connecting first if needed. Throws if the node rejects the command or doesn't answer. */
  async query(request: Request): Promise<unknown> {
    const { node, program } = request;
    const { podIP, podIPs = [] } = node.pod?.status ?? {};
    const isWanted = (ip: string): boolean => this.options.ipFamily === (isIPv6(ip) ? 'IPv6' : 'IPv4');
    const host = podIPs.find(({ ip }) => isWanted(ip))?.ip ?? podIP;
    if (!host) throw new LxpodError('unavailable', `${node.name} has no address`);
    const [key, endpoint] = [`${node.name} ${program}`, `${node.pod?.metadata.uid} ${host}`];
    const connection = this.#connections.get(key);
    if (connection?.endpoint !== endpoint || connection.client.status === 'end') {
      connection?.client.disconnect();
      this.#connections.set(key, { endpoint, ...this.#connect(host, program, nodesUseTls(node.pod)) });
    }
    return this.send(request);
  }

  /** Sends a request over the connection of the last `query`. Throws if that connection has ended. */
  async send({ node, program, command, pipeline = [] }: Request): Promise<unknown> {
    const key = `${node.name} ${program}`;
    const connection = this.#connections.get(key);
    if (!connection) throw new LxpodError('unavailable', `the connection to ${node.name} has ended`);
    let isOpen = false;
    try {
      await connection.ready;
      isOpen = true;
      return await run(connection.client, [command, ...pipeline]);
    } catch (error) {
      // Drop the connection, so that a command that is stuck in it can't arrive much later.
      if (!isOpen || (error as Error).name !== 'ReplyError') this.#drop(key, connection.client);
      throw error;
    }
  }

  close(): void {
    for (const [key, { client }] of this.#connections) this.#drop(key, client);
  }

  #drop(key: string, client: Valkey): void {
    if (this.#connections.get(key)?.client === client) this.#connections.delete(key);
    client.stream?.destroy();
    client.disconnect();
  }

  #connect(host: string, program: Program, isTls: boolean): Omit<Connection, 'endpoint'> {
    const client = new Valkey({
      host,
      port: PORTS[program],
      // The certificate is pinned by fingerprint instead, so that an expired one can still be replaced.
      tls: isTls ? { rejectUnauthorized: false } : undefined,
      lazyConnect: true,
      enableReadyCheck: false,
      enableOfflineQueue: false,
      retryStrategy: () => null,
      connectTimeout: TIMEOUT_MS,
      commandTimeout: TIMEOUT_MS,
    });
    // Each error also rejects the pending call, which reports it.
    client.on('error', () => {});
    const ready = client.connect().then(() => {
      const fingerprint = isTls && (client.stream as TLSSocket).getPeerX509Certificate()?.fingerprint256;
      if (isTls && !this.options.fingerprints.includes(fingerprint || '')) {
        throw new LxpodError('invalid', `${host} shows a certificate that is not the cluster's`);
      }
      const { password } = this.options;
      return client
        .call('AUTH', INTERNAL_USER, password)
        .then(() => program === 'server' && run(client, fencingCommands(password)));
    });
    return { client, ready };
  }
}

/**
 * Logs in as the operator and closes its other connections. Also revokes Sentinel's right to change roles, which a
 * server that was started by lxpod 0.2 still grants.
 */
function fencingCommands(password: string): Command[] {
  return [
    ['ACL', 'SETUSER', OPERATOR_USER, 'reset', 'on', `#${sha256(password)}`, ...ALL_PERMISSIONS],
    ['ACL', 'SETUSER', INTERNAL_USER, ...ROLE_COMMANDS.map((name) => `-${name}`)],
    ['AUTH', OPERATOR_USER, password],
    ['CLIENT', 'KILL', 'USER', OPERATOR_USER],
  ];
}

/** Sends the commands in one write. Returns the first reply, or throws the first error. */
async function run(client: Valkey, commands: readonly Command[]): Promise<unknown> {
  const pipeline = client.pipeline();
  for (const [name = '', ...args] of commands) pipeline.call(String(name), ...args);
  const results = (await pipeline.exec()) ?? [];
  for (const [error] of results) if (error) throw error;
  return results[0]?.[1];
}
