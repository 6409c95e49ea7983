import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { requestShim } from '../../../src/runtime/shim/client.ts';

test('a shim that hangs up is asked again, and counts as ended only when nothing listens', async ({
  onTestFinished,
}) => {
  const directory = mkdtempSync(`${tmpdir()}/lxpod-shim-`);
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const answers = ['', '', 'done\noutput', 'error too many clients are attached\n'];
  const server = createServer((socket) => socket.resume().end(answers.shift()));
  await once(server.listen(`${directory}/relay`), 'listening');
  expect(await text(await requestShim(`${directory}/relay`, 'stdout'))).toBe('output');
  await expect(requestShim(`${directory}/relay`, 'stdout')).rejects.toThrow('too many clients');
  server.close();
  await expect(requestShim(`${directory}/relay`, 'wait')).rejects.toMatchObject({ code: 'wrong-state' });
});
