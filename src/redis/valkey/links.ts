// The operator's connections to the servers and Sentinels of one cluster.
import { isIPv6 } from 'node:net';
import type { TLSSocket } from 'node:tls';
import { Valkey } from 'iovalkey';
import { LxpodError } from '../../errors.ts';
import type { Pod } from '../../manifest/kinds.ts';
import { INTERNAL_USER, SENTINEL_PORT, SERVER_PORT, TLS_USERS } from '../names.ts';
import type { Order } from './node.ts';

export interface Access {
  readonly password: string;
  /** The fingerprints of the certificates that a node may show. */
  readonly fingerprints: readonly string[];
  readonly ipFamily?: string;
}

/** A node that is cut off holds up each look at the cluster by this long. */
const TIMEOUT_MS = 1000;
const PORTS = { server: SERVER_PORT, sentinel: SENTINEL_PORT };

export function nodesUseTls(podOrTemplate: Pick<Pod, 'metadata'> | undefined): boolean {
  return podOrTemplate?.metadata?.annotations?.[TLS_USERS]?.includes('nodes') ?? false;
}

export class Links {
  access: Access = { password: '', fingerprints: [] };
  /** By Pod and program. `place` tells when the Pod has been replaced or has moved. */
  readonly #links = new Map<string, { place: string; client: Valkey; ready: Promise<unknown> }>();

  /** Throws if the node refuses the command, or doesn't answer. */
  async send({ node, program, command: [name = '', ...args] }: Order): Promise<unknown> {
    const { podIP, podIPs = [] } = node.pod?.status ?? {};
    const isWanted = (ip: string): boolean => this.access.ipFamily === (isIPv6(ip) ? 'IPv6' : 'IPv4');
    const host = podIPs.find(({ ip }) => isWanted(ip))?.ip ?? podIP;
    if (!host) throw new LxpodError('unavailable', `${node.name} has no address`);
    const [key, place] = [`${node.name} ${program}`, `${node.pod?.metadata.uid} ${host}`];
    let link = this.#links.get(key);
    if (link?.place !== place || link.client.status === 'end') {
      link?.client.disconnect();
      link = { place, ...this.#connect(host, PORTS[program], nodesUseTls(node.pod)) };
      this.#links.set(key, link);
    }
    let isOpen = false;
    try {
      await link.ready;
      isOpen = true;
      return await link.client.call(String(name), ...args);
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

  #connect(host: string, port: number, isTls: boolean): { client: Valkey; ready: Promise<unknown> } {
    const client = new Valkey({
      host,
      port,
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
      return client.call('AUTH', INTERNAL_USER, this.access.password);
    });
    return { client, ready };
  }
}
