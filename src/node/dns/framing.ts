// Over TCP, each DNS message follows its length, in two bytes.

export function frame(message: Buffer): Buffer {
  return Buffer.concat([Buffer.of(message.length >> 8, message.length & 0xff), message]);
}

export async function* readFrames(stream: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let unread: Buffer = Buffer.alloc(0);
  for await (const chunk of stream) {
    unread = Buffer.concat([unread, chunk]);
    for (
      let end;
      unread.length >= 2 && unread.length >= (end = 2 + unread.readUInt16BE());
      unread = unread.subarray(end)
    ) {
      yield unread.subarray(2, end);
    }
  }
}
