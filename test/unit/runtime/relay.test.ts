import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { askRelay } from '../../../src/runtime/container/relay.ts';

test('a relay that hangs up is asked again, and counts as ended only when nothing listens', async ({
  onTestFinished,
}) => {
  const folder = mkdtempSync(`${tmpdir()}/lxpod-relay-`);
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const answers = ['', '', 'done\noutput', 'error too many clients are attached\n'];
  const server = createServer((socket) => socket.resume().end(answers.shift()));
  await once(server.listen(`${folder}/relay`), 'listening');
  expect(await text(await askRelay(`${folder}/relay`, 'stdout'))).toBe('output');
  await expect(askRelay(`${folder}/relay`, 'stdout')).rejects.toThrow('too many clients');
  server.close();
  await expect(askRelay(`${folder}/relay`, 'wait')).rejects.toMatchObject({ code: 'wrong-state' });
});
