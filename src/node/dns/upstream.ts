import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, isIPv6 } from 'node:net';
import { frame, readFrames } from './framing.ts';
import type { Protocol } from './resolver.ts';

export interface SocketAddress {
  readonly address: string;
  readonly port: number;
}

const TIMEOUT_MS = 2000;

/** Forwards a query unchanged to each server in turn, until one answers with the query's ID. */
export async function forwardQuery(
  servers: readonly SocketAddress[],
  query: Buffer,
  protocol: Protocol,
): Promise<Buffer | undefined> {
  for (const server of servers) {
    const ask = protocol === 'udp' ? overUdp : overTcp;
    const answer = await ask(server, query, AbortSignal.timeout(TIMEOUT_MS)).catch(() => undefined);
    if (answer?.subarray(0, 2).equals(query.subarray(0, 2))) return answer;
  }
  return undefined;
}

async function overUdp({ address, port }: SocketAddress, query: Buffer, signal: AbortSignal): Promise<Buffer> {
  // Each query gets a new socket, and so a random port that a forged answer would have to guess.
  const socket = createSocket(isIPv6(address) ? 'udp6' : 'udp4');
  try {
    socket.connect(port, address);
    await once(socket, 'connect', { signal });
    socket.send(query);
    const [answer] = (await once(socket, 'message', { signal })) as [Buffer];
    return answer;
  } finally {
    socket.close();
  }
}

async function overTcp(server: SocketAddress, query: Buffer, signal: AbortSignal): Promise<Buffer | undefined> {
  const socket = connect({ host: server.address, port: server.port, signal });
  socket.write(frame(query));
  for await (const answer of readFrames(socket)) return answer;
  return undefined;
}
