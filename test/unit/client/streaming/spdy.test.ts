import { once } from 'node:events';
import { text } from 'node:stream/consumers';
import { constants, createDeflate, deflateSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createForwarder } from '../../../../src/client/streaming/client.ts';
import {
  DICTIONARY,
  FrameReader,
  HeaderReader,
  uint32,
} from '../../../../src/client/streaming/httpstream/spdy-frames.ts';
import { SpdyConnection } from '../../../../src/client/streaming/httpstream/spdy.ts';
import { LIMITS } from '../../../../src/client/streaming/httpstream/stream.ts';
import { damagedFrames, encodeFrames, frames } from '../../../support/spdy-arbitraries.ts';
import { spdySocket, streamingServer, tcpServer } from './fixture.ts';

test("the dictionary has the checksum that SPDY/3's streams announce", () => {
  expect(deflateSync('', { dictionary: DICTIONARY }).readUInt32BE(2)).toBe(0xe3c6a7c2);
});

test('header blocks may refer back to earlier ones, as a real zlib stream does', async () => {
  const deflate = createDeflate({ dictionary: DICTIONARY });
  const reader = new HeaderReader();
  for (let index = 0; index < 2000; index++) {
    const texts = ['Content-Type', `request ${index}`].map((each) => Buffer.from(each));
    deflate.write(Buffer.concat([uint32(1), ...texts.flatMap((each) => [uint32(each.length), each])]));
    await new Promise((resolve) => deflate.flush(constants.Z_SYNC_FLUSH, resolve));
    expect(reader.decode(deflate.read())).toEqual(new Map([['content-type', `request ${index}`]]));
  }
});

test('frames survive being cut anywhere', () => {
  // A data frame may come out in pieces, so its bytes are compared one by one.
  const flatten = (list) =>
    list.flatMap((frame) =>
      frame.type === 'data' ? [...frame.data, ...(frame.fin ? ['fin'] : [])].map((b) => [frame.stream, b]) : [frame],
    );
  const property = fc.property(frames, fc.integer({ min: 1, max: 50 }), (sent, step) => {
    const bytes = encodeFrames(sent);
    const reader = new FrameReader();
    const read = [];
    for (let at = 0; at < bytes.length; at += step) read.push(...reader.read(bytes.subarray(at, at + step)));
    expect(flatten(read)).toEqual(flatten(sent));
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('damaged frames are read or called malformed', () => {
  const property = fc.property(damagedFrames, (bytes) => {
    try {
      Array.from(new FrameReader().read(bytes));
    } catch (error) {
      expect(error.message).toMatch(/^malformed SPDY frame/);
    }
  });
  fc.assert(property, { seed: 2, numRuns: 2000 });
});

test.each([
  ['headers that inflate past the limit', [{ headers: new Map([['a', 'x'.repeat(1e7)]]) }], /larger than 65536 bytes/],
  ['a stream number that is used twice', [{}, {}], /may not open stream 1/],
  ['an even stream number', [{ stream: 2 }], /may not open stream 2/],
])('%s ends the connection with the reason', async (_name, opens, reason) => {
  const { url, served } = await streamingServer({});
  const socket = await spdySocket(url, 'portforward.k8s.io');
  socket.write(encodeFrames(opens.map((open) => ({ type: 'open', stream: 1, headers: new Map(), ...open }))));
  await once(socket.resume(), 'close');
  expect((await served[0]).message).toMatch(reason);
});

test('a stream past the limit is refused, and the connection stays', async () => {
  const connection = new SpdyConnection(await spdySocket((await streamingServer({})).url, 'portforward.k8s.io'));
  const open = (id) => connection.open({ streamtype: 'error', requestid: String(id) });
  const streams = await Promise.all(Array.from({ length: LIMITS.streams }, (_, id) => open(id)));
  await expect(open('over')).rejects.toThrow('did not take a new stream');
  streams[0].destroy();
  expect((await open('again')).destroyed).toBe(false);
  connection.destroy();
});

test('a server that was sent damaged frames has let go of each connection, and still serves', async () => {
  const port = await tcpServer((socket) => socket.pipe(socket));
  const { url, served } = await streamingServer({ ports: [port] });
  for (const bytes of fc.sample(damagedFrames, { seed: 3, numRuns: 300 })) {
    (await spdySocket(url, 'portforward.k8s.io')).resume().end(bytes);
  }
  for (const ending of await Promise.all(served)) expect(ending?.code ?? 'invalid').toBe('invalid');
  const forwarder = createForwarder(await spdySocket(url, 'portforward.k8s.io'));
  expect(await text((await forwarder.dial(port)).end('alive'))).toBe('alive');
  forwarder.close();
});
