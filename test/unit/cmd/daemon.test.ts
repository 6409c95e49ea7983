import { spawnSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { parseHostPort } from '../../../src/base/net.ts';
import { Components } from '../../../src/cmd/daemon/components.ts';
import { openLog } from '../../../src/cmd/daemon/log.ts';
import { listenOnPrivateSocket } from '../../../src/cmd/daemon/private-socket.ts';

const silent = pino({ level: 'silent' });
const listen = (path) => listenOnPrivateSocket(path, (socket) => socket.destroy(), vi.fn());

function scratch() {
  const directory = mkdtempSync(`${tmpdir()}/daemon-`);
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

test("the socket is private, replaces a dead daemon's, and leaves nothing behind", async () => {
  const directory = scratch();
  const path = `${directory}/a.sock`;
  spawnSync(process.execPath, [
    '-e',
    'net.createServer().listen(process.argv[1], () => process.kill(process.pid, 9))',
    path,
  ]);
  expect(statSync(path).isSocket()).toBe(true);
  const listener = await listen(path);
  expect([statSync(path).mode & 0o777, readdirSync(directory)]).toEqual([0o600, ['a.sock']]);
  await expect(listen(path)).rejects.toThrow('another program is listening there');
  await listener.close();
  expect(readdirSync(directory)).toEqual([]);
});

test('a file in its place is kept, and a path that is too long is refused', async () => {
  const path = `${scratch()}/notes`;
  writeFileSync(path, 'mine');
  await expect(listen(path)).rejects.toThrow('something other than a socket is there');
  await expect(listen(path + 'x'.repeat(100))).rejects.toThrow('the path has over 107 bytes');
  expect(readFileSync(path, 'utf8')).toBe('mine');
});

test('components close in reverse order, even one that was started late', async () => {
  const closed = [];
  const part = (name) => ({ close: async () => closed.push(name) });
  const start = vi.fn().mockRejectedValueOnce(new Error('not yet')).mockResolvedValue(part('late'));
  let late;
  const daemon = await Components.start(silent, async (parts) => {
    parts.add(part('first'));
    late = await parts.startWithRetry(start);
    parts.add(part('last'));
  });
  expect(late).toThrow('not yet');
  await vi.waitFor(late, 10_000);
  await daemon.close();
  expect(closed).toEqual(['last', 'late', 'first']);
});

test('a failed start closes what had started', async () => {
  const close = vi.fn(async () => {});
  const start = async (parts) => parts.add({ close }) && Promise.reject(new Error('port in use'));
  await expect(Components.start(silent, start)).rejects.toThrow('port in use');
  expect(close).toHaveBeenCalledOnce();
});

test.each([
  ['json', /^\{"level":"warn","time":"[^"]+","name":"a b","msg":"one\\ntwo\\u001b"\}\n$/],
  ['keyvalue', /^level=warn time=\S+ name="a b" msg="one\\ntwo\\u001b"\n$/],
  ['pretty', /^\S+ WARN {2}one\\u000atwo\\u001b name="a b"\n$/],
])('a %s entry is one line with no control characters', (format, expected) => {
  const target = `${scratch()}/log`;
  openLog({ level: 'warn', format, target }).warn({ name: 'a b' }, 'one\ntwo\x1b');
  expect(readFileSync(target, 'utf8')).toMatch(expected);
});

test.each([
  ['localhost:44124', { host: 'localhost', port: 44_124 }],
  [':80', { host: '', port: 80 }],
  ['[::1]', { host: '::1', port: 0 }],
  ...['8080', '::1', 'a:65536', 'http://a'].map((text) => [text, undefined]),
])('the address %s is %j', (text, expected) => expect(parseHostPort(text)).toEqual(expected));
