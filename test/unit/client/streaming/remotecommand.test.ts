import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { connectSession } from '../../../../src/client/streaming/client.ts';
import { SpdyConnection } from '../../../../src/client/streaming/httpstream/spdy.ts';
import { decodeResult, decodeSizes, encodeSize } from '../../../../src/client/streaming/protocol.ts';
import { shellSession, spdySocket, streamingServer } from './fixture.ts';

async function spdyClient(url, { tty } = {}) {
  const connection = new SpdyConnection(await spdySocket(url, 'v4.channel.k8s.io'));
  const open = (streamtype) => connection.open({ streamtype });
  const [error, stdin, stdout, last] = await Promise.all(
    ['error', 'stdin', 'stdout', tty ? 'resize' : 'stderr'].map(open),
  );
  const exit = text(error.end()).then(decodeResult);
  exit.catch(() => {});
  const resize = (size) => last.write(encodeSize(size));
  return { stdin, stdout: stdout.end(), stderr: tty || last.end(), exit, resize, close: () => connection.destroy() };
}

/** Yields up to 1 GiB, and counts how much of it was asked for. */
function flood() {
  const chunk = Buffer.alloc(65_536);
  const source = new Readable({ read: () => source.push((source.bytes += chunk.length) > 2 ** 30 ? null : chunk) });
  return Object.assign(source, { bytes: 0 });
}

async function stalledAt(source) {
  for (let before; before !== source.bytes || before === 0; await sleep(200)) before = source.bytes;
  return source.bytes;
}

describe.each([
  ['SPDY', spdyClient],
  ['WebSocket', (url) => connectSession({ url }, { stdin: true })],
])('a session over %s', (_name, client) => {
  test('keeps the outputs apart, passes the end of stdin on, and gives the exit code', async () => {
    const { url } = await streamingServer({ start: () => shellSession('cat; echo oops >&2; exit 7') });
    const session = await client(url);
    const input = randomBytes(20_000_000);
    for (let at = 0; at < input.length; at += 1e6) session.stdin.write(input.subarray(at, at + 1e6));
    session.stdin.end();
    const [stdout, stderr, code] = await Promise.all([buffer(session.stdout), text(session.stderr), session.exit]);
    expect([stdout.equals(input), stderr, code]).toEqual([true, 'oops\n', 7]);
  });

  test('ends when the command does, however much input is still coming', async () => {
    const { url } = await streamingServer({ start: () => shellSession('head -c 3 | wc -c') });
    const session = await client(url);
    const source = flood();
    source.pipe(session.stdin);
    expect(await Promise.all([text(session.stdout), session.exit])).toEqual(['3\n', 0]);
    source.destroy();
    await session.close();
  });

  test('tells the client why a command could not start', async () => {
    const { url } = await streamingServer({ start: () => Promise.reject(new Error('no such program')) });
    await expect((await client(url)).exit).rejects.toThrow('no such program');
  });

  test('resizes the terminal', async () => {
    const shell = await shellSession('read line');
    const { url } = await streamingServer({ start: async () => shell, streams: { tty: true } });
    const session = await client(url, { tty: true });
    session.resize({ columns: 132, rows: 43 });
    await vi.waitFor(() => expect(shell.sizes).toEqual([{ columns: 132, rows: 43 }]), 10_000);
    await session.close();
  });

  test('applies backpressure in both directions, and still notices that the client has gone', async () => {
    const [input, output] = [flood(), flood()];
    const close = vi.fn();
    const idle = { stdin: new PassThrough(), stdout: output, stderr: new PassThrough(), exit: new Promise(() => {}) };
    const { url, served } = await streamingServer({ start: async () => ({ ...idle, close }) });
    const session = await client(url);
    input.pipe(session.stdin);
    expect(Math.max(await stalledAt(input), await stalledAt(output))).toBeLessThan(64 * 2 ** 20);
    input.destroy();
    await session.close();
    expect(await served[0]).toBeUndefined();
    expect(close).toHaveBeenCalledOnce();
  });
});

test.each([
  [[], '\x00hi\n', ['\x01', '\x01hi\n', '\x03command terminated with non-zero exit code: 3']],
  [['base64.channel.k8s.io'], '0aGkK', ['1', '1aGkK', `3${btoa('command terminated with non-zero exit code: 3')}`]],
  [
    ['v9.channel.k8s.io', 'v4.channel.k8s.io'],
    '\x00hi\n',
    ['\x01', '\x01hi\n', expect.stringMatching(/"message":"3"/)],
  ],
])('a WebSocket client that offers %j is answered in its own form', async (protocols, input, expected) => {
  const { url } = await streamingServer({ start: () => shellSession('head -n 1; exit 3') });
  const socket = new WebSocket(url, protocols);
  const messages = [];
  socket
    .on('open', () => socket.send(input))
    .on('message', (message) => messages.push(Buffer.from(message).toString()));
  const [code] = await once(socket, 'close');
  expect([code, messages]).toEqual([1000, expected]);
});

test('an unknown protocol is refused before anything starts', async () => {
  const start = vi.fn();
  const { url, served } = await streamingServer({ start });
  await expect(spdySocket(url, 'v9.channel.k8s.io')).rejects.toThrow('status 403');
  expect((await served[0]).message).toMatch('the client offers v9.channel.k8s.io');
  expect(start).not.toHaveBeenCalled();
});

test.each([
  ['with input never starts', true, 0],
  ['without input is closed', false, 1],
])('if the client leaves before it has opened its streams, a session %s', async (_, stdin, times) => {
  const close = vi.fn(async () => {});
  const start = vi.fn(async () => ({ close }));
  const { url, served } = await streamingServer({ start, streams: { stdin } });
  (await spdySocket(url, 'v4.channel.k8s.io')).destroy();
  expect((await served[0]).message).toMatch('the client never opened its error and ');
  expect([start.mock.calls.length, close.mock.calls.length]).toEqual([times, times]);
});

test('sizes may be split, joined and in any case', async () => {
  const chunks = ['{"Width":1,', '"Height":2}\n{"width":3,"hei', 'ght":4}', '{"Width":-1}'].map((s) => Buffer.from(s));
  const sizes = decodeSizes(Readable.from(chunks));
  expect((await sizes.next()).value).toEqual({ columns: 1, rows: 2 });
  expect((await sizes.next()).value).toEqual({ columns: 3, rows: 4 });
  await expect(sizes.next()).rejects.toThrow('not a terminal size');
});
