import type { Socket } from 'node:net';

/** Connections that have shown no good credential, or none yet: how many there may be, and how long each lasts. */
export const STRANGERS = { count: 256, lifeMs: 30_000 };
/** How many connections the Pods of one account may have. */
export const ACCOUNT_CONNECTIONS = 512;

interface Connection {
  readonly socket: Socket;
  readonly timer: NodeJS.Timeout;
  /** The connections of the same holder, oldest first. */
  peers: Set<Connection>;
}

/** Bounds a listener's connections. The oldest of a holder's makes room, so that idle ones can keep nobody out. */
export class Connections {
  readonly #all = new Map<string, Connection>();
  readonly #strangers = new Set<Connection>();
  readonly #accounts = new Map<string, Set<Connection>>();

  /** Takes a connection before its handshake. */
  add(socket: Socket): void {
    const peer = peerOf(socket);
    const timer = setTimeout(() => socket.destroy(), STRANGERS.lifeMs);
    const connection = { socket, timer, peers: this.#strangers };
    this.#all.set(peer, connection);
    join(connection, this.#strangers, STRANGERS.count);
    socket.on('close', () => {
      clearTimeout(timer);
      connection.peers.delete(connection);
      if (this.#all.get(peer) === connection) this.#all.delete(peer);
      for (const [name, peers] of this.#accounts) if (peers.size === 0) this.#accounts.delete(name);
    });
  }

  /** The connection is no stranger's any more. With no account it is root's, who may have any number. */
  recognize(socket: Socket, account?: string): void {
    const connection = this.#all.get(peerOf(socket));
    if (connection?.peers !== this.#strangers) return;
    clearTimeout(connection.timer);
    const peers = (account && this.#accounts.get(account)) || new Set<Connection>();
    if (account) this.#accounts.set(account, peers);
    join(connection, peers, ACCOUNT_CONNECTIONS);
  }

  dismissStrangers(): void {
    for (const { socket } of this.#strangers) socket.destroy();
  }
}

function join(connection: Connection, peers: Set<Connection>, most: number): void {
  connection.peers.delete(connection);
  const [oldest] = peers;
  if (oldest && peers.size >= most && peers.delete(oldest)) oldest.socket.destroy();
  connection.peers = peers.add(connection);
}

/** The same for a connection before and after its handshake. */
function peerOf({ remoteAddress, remotePort, localAddress }: Socket): string {
  return `${remoteAddress} ${remotePort} ${localAddress}`;
}
