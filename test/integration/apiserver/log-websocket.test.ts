import { once } from 'node:events';
import { PassThrough, Readable } from 'node:stream';
import { expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket } from 'ws';
import { pod, startApi } from '../../support/api.ts';

async function connect(log, protocols, name = 'web') {
  const logs = vi.fn(async () => log);
  const api = await startApi({ pods: () => ({ logs }) });
  onTestFinished(() => api.close());
  await api.pods.create(pod('web', { nodeName: 'here' }));
  const socket = new WebSocket(`ws+unix:${api.root}/api.sock:${api.pods.path(name, 'log')}?tailLines=2`, protocols);
  const messages = [];
  socket.on('message', (data, isBinary) => messages.push(isBinary ? data : new TextDecoder().decode(data)));
  return { socket, messages, logs };
}

const BYTES = Buffer.of(0xff, 0x00, 0x0a);

test.each([
  [[], [Buffer.alloc(0), BYTES]],
  [['binary.k8s.io'], [Buffer.alloc(0), BYTES]],
  [
    ['unknown', 'base64.binary.k8s.io'],
    ['', '/wAK'],
  ],
])('a log is sent over a WebSocket with the protocols %j', async (protocols, expected) => {
  const { socket, messages, logs } = await connect(Readable.from([BYTES]), protocols);
  const [code] = await once(socket, 'close');
  expect([socket.protocol, messages, code]).toEqual([protocols.at(-1) ?? '', expected, 1000]);
  expect(logs.mock.calls[0][2]).toMatchObject({ tailLines: 2 });
});

test('a log that is followed is closed when its client leaves', async () => {
  const log = new PassThrough();
  const { socket } = await connect(log);
  await once(socket, 'message');
  socket.close();
  await vi.waitFor(() => expect(log.destroyed).toBe(true), 20_000);
});

test.each([
  ['absent', [], 404],
  ['web', ['channel.k8s.io'], 403],
])('the log of the Pod %s with the protocols %j is refused', async (name, protocols, code) => {
  const { socket } = await connect(new PassThrough(), protocols, name);
  await expect(once(socket, 'open')).rejects.toThrow(`Unexpected server response: ${code}`);
});
