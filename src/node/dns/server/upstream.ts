// One exchange with one of the host's resolvers.
import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { connect } from 'node:net';
import type { SocketAddress } from '../../../base/cluster-network.ts';
import { decode, encode, FLAG, MAX_UDP_BYTES, type Message } from './message.ts';
import { frame, readFrames, udpOptions } from './transport.ts';

export type Query = Omit<Message, 'id'>;

/** Sends the query and reports what comes back. Returns a function that closes the socket. */
type Send = (server: SocketAddress, query: Buffer, onReply: (bytes: Buffer) => void, onEnd: () => void) => () => void;

/** A datagram may be lost, so an unanswered query is sent again at this interval. */
const RESEND_MS = 1000;
const TCP_TIMEOUT_MS = 2000;

/** Asks over UDP, and again over TCP if the reply is truncated. Returns undefined if the server doesn't answer. */
export async function exchange(server: SocketAddress, query: Query, timeoutMs: number): Promise<Message | undefined> {
  const reply = await ask(overUdp, server, query, timeoutMs);
  return reply && reply.flags & FLAG.TC ? ((await ask(overTcp, server, query, TCP_TIMEOUT_MS)) ?? reply) : reply;
}

function ask(send: Send, server: SocketAddress, query: Query, timeoutMs: number): Promise<Message | undefined> {
  const sent = { ...query, id: randomInt(0x1_0000) };
  let timer: NodeJS.Timeout | undefined;
  let close: (() => void) | undefined;
  return new Promise<Message | undefined>((resolve) => {
    const giveUp = (): void => resolve(undefined);
    const onReply = (bytes: Buffer): void => {
      const reply = decode(bytes);
      // A reply that doesn't match may be forged, so the wait for the true one goes on.
      if (reply && isReplyTo(sent, reply)) resolve(reply);
    };
    timer = setTimeout(giveUp, timeoutMs);
    close = send(server, encode(sent, MAX_UDP_BYTES), onReply, giveUp);
  }).finally(() => {
    clearTimeout(timer);
    close?.();
  });
}

function isReplyTo({ id, question: asked }: Message, reply: Message): boolean {
  const { name, type, class: questionClass } = reply.question ?? {};
  const isSameQuestion = name === asked?.name && type === asked?.type && questionClass === asked?.class;
  return reply.id === id && (reply.flags & FLAG.QR) !== 0 && isSameQuestion;
}

const overUdp: Send = ({ address, port }, query, onReply, onEnd) => {
  // Each query gets a new socket, and so a random port that a forged answer would have to guess.
  const socket = createSocket(udpOptions(address), onReply).on('error', onEnd);
  let resending: NodeJS.Timeout | undefined;
  socket.once('connect', () => {
    socket.send(query);
    resending = setInterval(() => socket.send(query), RESEND_MS);
  });
  socket.connect(port, address);
  return () => {
    clearInterval(resending);
    socket.close();
  };
};

const overTcp: Send = ({ address, port }, query, onReply, onEnd) => {
  const socket = connect({ host: address, port });
  socket.write(frame(query));
  const read = async (): Promise<void> => {
    for await (const bytes of readFrames(socket)) onReply(bytes);
  };
  read().then(onEnd, onEnd);
  return () => socket.destroy();
};
