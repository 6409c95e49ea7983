import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { buffer, text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { WebSocket } from 'ws';
import { connectPortForward, createForwarder } from '../../../../src/client/streaming/client.ts';
import { spdySocket, streamingServer, tcpServer } from './fixture.ts';

const echo = (socket) => socket.pipe(socket);

describe.each([
  ['SPDY', async (url) => createForwarder(await spdySocket(url, 'portforward.k8s.io'))],
  ['SPDY in WebSocket', (url) => connectPortForward({ url })],
])('port-forward over %s', (_name, client) => {
  test('carries many connections at once, each with a half-close', async () => {
    const port = await tcpServer(echo);
    const forwarder = await client((await streamingServer({ ports: [port] })).url);
    const same = Array.from({ length: 20 }, async () => {
      const sent = randomBytes(1_000_000);
      return (await buffer((await forwarder.dial(port)).end(sent))).equals(sent);
    });
    expect(await Promise.all(same)).toEqual(Array(20).fill(true));
    forwarder.close();
  });

  test('a reset or refused connection leaves the others alone, and says nothing on its error stream', async () => {
    const ports = [
      await tcpServer(echo),
      await tcpServer((socket) => socket.on('data', () => socket.resetAndDestroy())),
    ];
    const { url, warnings } = await streamingServer({ ports });
    const forwarder = await client(url);
    const lasting = await forwarder.dial(ports[0]);
    lasting.write('one');
    await once(lasting, 'readable');
    for (const port of [ports[1], 9]) {
      const doomed = await forwarder.dial(port);
      doomed.write('x');
      expect(await text(doomed)).toBe('');
    }
    expect(await text(lasting.end(' two'))).toBe('one two');
    expect(warnings).toEqual(['nothing listens on 9']);
    forwarder.close();
  });

  test.each([
    [9, 'nothing listens on 9'],
    [70_000, 'a port header from 1 to 65535'],
  ])('the only open connection is told why port %d is out of reach', async (port, reason) => {
    const forwarder = await client((await streamingServer({})).url);
    await expect(text(await forwarder.dial(port))).rejects.toThrow(reason);
    forwarder.close();
  });

  test.each(['stream', 'connection'])("the Pod's side closes when the client drops its %s", async (what) => {
    let onClose;
    const closed = new Promise((resolve) => (onClose = resolve));
    const port = await tcpServer((socket) =>
      socket
        .on('end', () => onClose('closed'))
        .resume()
        .write('hello'),
    );
    const forwarder = await client((await streamingServer({ ports: [port] })).url);
    const stream = await forwarder.dial(port);
    await once(stream, 'data');
    if (what === 'stream') stream.destroy();
    else forwarder.close();
    expect(await closed).toBe('closed');
    forwarder.close();
  });
});

test('the older WebSocket form starts each channel with its port', async () => {
  const port = await tcpServer((socket) => socket.on('data', (data) => socket.end(`got ${data}`)));
  const socket = new WebSocket((await streamingServer({ ports: [port] })).url, 'v4.channel.k8s.io');
  const messages = [];
  socket.on('open', () => socket.send('\0ping')).on('message', (message) => messages.push(message));
  await once(socket, 'close');
  const prefix = (channel) => Buffer.of(channel, port % 256, Math.floor(port / 256));
  expect(messages).toEqual([prefix(0), prefix(1), Buffer.from('\0got ping')]);
});

test('the older WebSocket form needs a port', async () => {
  const socket = new WebSocket((await streamingServer({})).url, 'v4.channel.k8s.io');
  const [code, reason] = await once(socket, 'close');
  expect([code, String(reason)]).toEqual([1008, 'name 1 to 127 ports, each from 1 to 65535']);
});
