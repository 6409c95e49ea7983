import {
  appendFileSync,
  closeSync,
  mkdtempSync,
  openSync,
  readdirSync,
  renameSync,
  rmSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { text } from 'node:stream/consumers';
import { setImmediate as pause } from 'node:timers/promises';
import fc from 'fast-check';
import { afterAll, expect, test } from 'vitest';
import { removeLog, rotateLog } from '../../../../src/node/kubelet/logs/files.ts';
import { formatLog } from '../../../../src/node/kubelet/logs/format.ts';
import { readLog } from '../../../../src/node/kubelet/logs/read.ts';

const root = mkdtempSync(`${tmpdir()}/logs-`);
afterAll(() => rmSync(root, { recursive: true }));

const timeOf = (second) => `2030-01-01T00:00:0${second}.000000001Z`;
const line = (second, rest) => `${timeOf(second)} ${rest}\n`;
const read = (path, options) => text(formatLog(readLog(path, options), options));

/** A log of three files, beside that of another run. */
function sample() {
  const directory = mkdtempSync(`${root}/`);
  writeFileSync(`${directory}/1.log.99`, line(1, 'stdout F one') + line(2, 'stderr P tw'));
  writeFileSync(`${directory}/1.log.100`, line(3, 'stderr F o') + 'garbled\n' + line(4, 'stdout F '));
  writeFileSync(`${directory}/1.log`, line(5, 'stdout F  five 5 ') + timeOf(6));
  writeFileSync(`${directory}/11.log`, line(1, 'stdout F another run'));
  return { directory, path: `${directory}/1.log` };
}

test.each([
  [{}, 'one\ntwo\n\n five 5 \n'],
  [{ tail: 0 }, ''],
  [{ tail: 1 }, ' five 5 \n'],
  [{ tail: 3 }, 'two\n\n five 5 \n'],
  [{ tail: 99 }, 'one\ntwo\n\n five 5 \n'],
  [{ since: Date.parse(timeOf(4)) }, '\n five 5 \n'],
  [{ limitBytes: 6 }, 'one\ntw'],
  [{ timestamps: true, limitBytes: 70 }, `${timeOf(1)} one\n${timeOf(2)} two\n`],
])('a rotated log with %j', async (options, expected) => {
  expect(await read(sample().path, options)).toBe(expected);
});

test('a line that was logged in parts counts as one in a tail, finished or not', async () => {
  const path = `${mkdtempSync(`${root}/`)}/0.log`;
  writeFileSync(path, ['F first', 'P a', 'P b', 'F c', 'P d', 'P e'].map((rest) => line(1, `stdout ${rest}`)).join(''));
  expect([await read(path, { tail: 1 }), await read(path, { tail: 2 })]).toEqual(['de', 'abc\nde']);
});

test("a running container's tail has whole lines, and following it goes on with the unfinished one", async () => {
  const path = `${mkdtempSync(`${root}/`)}/0.log`;
  writeFileSync(`${path}.1`, ['F a', 'F b', 'P c'].map((rest) => line(1, `stdout ${rest}`)).join(''));
  writeFileSync(path, line(1, 'stdout P d'));
  const tails = [0, 1, 9].map((tail) => read(path, { tail, isRunning: true }));
  expect(await Promise.all(tails)).toEqual(['', 'b\n', 'a\nb\n']);
  expect(await read(path, { tail: 1, isRunning: true, until: Promise.resolve() })).toBe('b\ncd');
});

test('a tail reaches back over several chunks', async () => {
  const path = `${mkdtempSync(`${root}/`)}/0.log`;
  const numbers = Array.from({ length: 30_000 }, (_, index) => index);
  writeFileSync(path, numbers.map((number) => line(1, `stdout F ${number}`)).join(''));
  expect(await read(path, { tail: 20_000 })).toBe(`${numbers.slice(10_000).join('\n')}\n`);
});

test('a tail of a busy log has exactly its lines, however writes and rotations interleave', async () => {
  const path = `${mkdtempSync(`${root}/`)}/0.log`;
  let written = 0;
  const write = () => appendFileSync(path, line(1, 'stdout P n') + line(1, `stdout F ${++written}`));
  while (written < 5) write();
  let isDone = false;
  const writing = (async () => {
    for (; !isDone && written < 2000; await pause()) {
      if (written % 97 === 0) renameSync(path, `${path}.${written}`);
      write();
    }
  })();
  try {
    for (const tail of [1, 2, 5, 1, 2, 5]) {
      const numbers = (await read(path, { tail })).match(/\d+/g).map(Number);
      expect(numbers).toEqual(Array.from({ length: tail }, (_, index) => numbers[0] + index));
    }
  } finally {
    isDone = true;
    await writing;
  }
});

test("removing a log leaves another run's", async () => {
  const { directory, path } = sample();
  await removeLog(path);
  expect(readdirSync(directory)).toEqual(['11.log']);
});

test('rotation keeps the newest files', async () => {
  const { directory, path } = sample();
  await rotateLog(path, { maxBytes: 1000, maxFiles: 3 }, async () => expect.fail('it is not full'));
  await rotateLog(path, { maxBytes: 1, maxFiles: 3 }, async () => writeFileSync(path, line(7, 'stdout F new')));
  expect(readdirSync(directory)).toHaveLength(4);
  expect(await read(path)).toBe('o\n\n five 5 \nnew\n');
});

test('a follower takes up a line that was half written, and ends on its signal', async () => {
  const { path } = sample();
  const controller = new AbortController();
  const log = formatLog(readLog(path, { tail: 0, until: new Promise(() => {}), signal: controller.signal }));
  const first = log.next();
  const writer = setInterval(() => appendFileSync(path, ` stdout F six\n${timeOf(6)}`), 20);
  expect(String((await first).value)).toMatch(/^(six\n)+$/);
  clearInterval(writer);
  const rest = text(log);
  controller.abort();
  expect(await rest).toMatch(/^(six\n)*$/);
});

test('a follower loses no byte, however writes and rotations interleave', async () => {
  const bytes = fc.uint8Array({ maxLength: 40 }).map((array) => Buffer.from(array.filter((byte) => byte !== 10)));
  const write = fc.record({ bytes, isFull: fc.boolean(), rotates: fc.boolean(), pauses: fc.nat(4) });
  const property = fc.asyncProperty(
    fc.array(write, { maxLength: 30, size: 'max' }),
    fc.boolean(),
    async (writes, consume) => {
      const directory = mkdtempSync(`${root}/`);
      const path = `${directory}/0.log`;
      let end;
      const got = [];
      const reading = (async () => {
        const until = new Promise((resolve) => (end = resolve));
        for await (const entries of readLog(path, { until, consume })) got.push(...entries.map((entry) => entry.text));
      })();
      let file = openSync(path, 'a');
      for (const { bytes, isFull, rotates, pauses } of writes) {
        const put = () =>
          writeSync(
            file,
            Buffer.concat([Buffer.from(`${timeOf(1)} stdout ${isFull ? 'F' : 'P'} `), bytes, Buffer.of(10)]),
          );
        // The writer goes on in the old file until it is told to reopen.
        const reopen = async () => {
          await pause();
          put();
          closeSync(file);
          file = openSync(path, 'a');
        };
        if (rotates) await rotateLog(path, { maxBytes: 0, maxFiles: Infinity }, reopen);
        else put();
        for (let count = 0; count < pauses; count++) await pause();
      }
      closeSync(file);
      end();
      await reading;
      expect(Buffer.concat(got)).toEqual(
        Buffer.concat(writes.flatMap(({ bytes, isFull }) => (isFull ? [bytes, Buffer.of(10)] : [bytes]))),
      );
      if (consume) expect(readdirSync(directory)).toEqual(['0.log']);
    },
  );
  await fc.assert(property, { seed: 7, numRuns: 60 });
});
