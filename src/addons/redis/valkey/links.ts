// The operator's connections to the servers and Sentinels of one cluster.
//
// A new connection to a server closes all earlier ones of any operator, and an order never opens one. So an order reaches
// only the run of the server that was asked, and only if no operator has looked at that server anew in the meantime.
import { isIPv6 } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { Valkey } from 'iovalkey';
import { LxpodError } from '../../../base/errors.ts';
import type { Pod } from '../../../kube/manifest/kinds.ts';
import { INTERNAL_USER, OPERATOR_USER, SENTINEL_PORT, SERVER_PORT, TLS_USERS } from '../names.ts';
import { EVERYTHING, hashOf, ROLE_CHANGES } from '../objects/accounts.ts';
import type { Command, Order, Program } from './node.ts';

export interface Access {
  readonly password: string;
  /** The fingerprints of the certificates that a node may show. */
  readonly fingerprints: readonly string[];
  readonly ipFamily?: string;
}

interface Link {
  /** Tells when the Pod has been replaced or has moved. */
  readonly place: string;
  readonly client: Valkey;
  readonly ready: Promise<unknown>;
}

/** A node that is cut off holds up each look at the cluster by this long. */
const TIMEOUT_MS = 1000;
const PORTS = { server: SERVER_PORT, sentinel: SENTINEL_PORT };

export function nodesUseTls(podOrTemplate: Pick<Pod, 'metadata'> | undefined): boolean {
  return podOrTemplate?.metadata?.annotations?.[TLS_USERS]?.includes('nodes') ?? false;
}

export class Links {
  access: Access = { password: '', fingerprints: [] };
  /** By Pod and program. */
  readonly #links = new Map<string, Link>();

  /** Connects if it must. Throws if the node refuses the command, or doesn't answer. */
  async ask(order: Order): Promise<unknown> {
    const { node, program } = order;
    const { podIP, podIPs = [] } = node.pod?.status ?? {};
    const isWanted = (ip: string): boolean => this.access.ipFamily === (isIPv6(ip) ? 'IPv6' : 'IPv4');
    const host = podIPs.find(({ ip }) => isWanted(ip))?.ip ?? podIP;
    if (!host) throw new LxpodError('unavailable', `${node.name} has no address`);
    const [key, place] = [`${node.name} ${program}`, `${node.pod?.metadata.uid} ${host}`];
    const link = this.#links.get(key);
    if (link?.place !== place || link.client.status === 'end') {
      link?.client.disconnect();
      this.#links.set(key, { place, ...this.#connect(host, program, nodesUseTls(node.pod)) });
    }
    return this.send(order);
  }

  /** Also throws if the connection on which the node was last asked has ended. */
  async send({ node, program, command, more = [] }: Order): Promise<unknown> {
    const key = `${node.name} ${program}`;
    const link = this.#links.get(key);
    if (!link) throw new LxpodError('unavailable', `the connection to ${node.name} has ended`);
    let isOpen = false;
    try {
      await link.ready;
      isOpen = true;
      return await run(link.client, [command, ...more]);
    } catch (error) {
      // A command that waits in a silent connection must not arrive when the cluster has long moved on.
      if (!isOpen || (error as Error).name !== 'ReplyError') this.#drop(key, link.client);
      throw error;
    }
  }

  close(): void {
    for (const [key, { client }] of this.#links) this.#drop(key, client);
  }

  #drop(key: string, client: Valkey): void {
    if (this.#links.get(key)?.client === client) this.#links.delete(key);
    client.stream?.destroy();
    client.disconnect();
  }

  #connect(host: string, program: Program, isTls: boolean): Omit<Link, 'place'> {
    const client = new Valkey({
      host,
      port: PORTS[program],
      // The certificate is compared with the known ones instead, so that one that has expired can still be replaced.
      tls: isTls ? { rejectUnauthorized: false } : undefined,
      lazyConnect: true,
      enableReadyCheck: false,
      enableOfflineQueue: false,
      retryStrategy: () => null,
      connectTimeout: TIMEOUT_MS,
      commandTimeout: TIMEOUT_MS,
    });
    // Each failure also rejects the call that it strikes.
    client.on('error', () => {});
    const ready = client.connect().then(() => {
      const shown = isTls && (client.stream as TLSSocket).getPeerX509Certificate()?.fingerprint256;
      if (isTls && !this.access.fingerprints.includes(shown || '')) {
        throw new LxpodError('invalid', `${host} shows a certificate that is not the cluster's`);
      }
      const { password } = this.access;
      return client
        .call('AUTH', INTERNAL_USER, password)
        .then(() => program === 'server' && run(client, takingCharge(password)));
    });
    return { client, ready };
  }
}

/** A server that was started for lxpod 0.2 still lets Sentinel change its role. */
function takingCharge(password: string): Command[] {
  return [
    ['ACL', 'SETUSER', OPERATOR_USER, 'reset', 'on', `#${hashOf(password)}`, ...EVERYTHING],
    ['ACL', 'SETUSER', INTERNAL_USER, ...ROLE_CHANGES.map((name) => `-${name}`)],
    ['AUTH', OPERATOR_USER, password],
    ['CLIENT', 'KILL', 'USER', OPERATOR_USER],
  ];
}

/** Sends the commands in one write. Returns the first one's answer, or throws the first failure. */
async function run(client: Valkey, commands: readonly Command[]): Promise<unknown> {
  const pipeline = client.pipeline();
  for (const [name = '', ...args] of commands) pipeline.call(String(name), ...args);
  const results = (await pipeline.exec()) ?? [];
  for (const [error] of results) if (error) throw error;
  return results[0]?.[1];
}
