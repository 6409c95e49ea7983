// DNS messages over UDP and TCP.
import type { SocketOptions } from 'node:dgram';
import { familyOf } from '../../../base/ip.ts';

/** Every address is numeric, and Node.js's own look-up would put off each datagram to the next tick. */
export function udpOptions(address: string): SocketOptions {
  const version = familyOf(address) === 'IPv6' ? 6 : 4;
  return { type: `udp${version}`, lookup: (peer, _, callback) => callback(null, peer, version) };
}

/** Over TCP, each message is prefixed with its length in two bytes. */
export function frame(message: Buffer): Buffer {
  return Buffer.concat([Buffer.of(message.length >> 8, message.length & 0xff), message]);
}

export async function* readFrames(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let unread: Buffer = Buffer.alloc(0);
  for await (const chunk of stream) {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 2 && unread.length >= 2 + unread.readUInt16BE()) {
      const end = 2 + unread.readUInt16BE();
      yield unread.subarray(2, end);
      unread = unread.subarray(end);
    }
  }
}
