import { buffer } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { pipeThrough } from '../../../../src/base/tar/pipe-through.ts';

test("a failure has the program's whole first line, even if that comes in pieces", async () => {
  const script = 'printf "tar: " >&2; cat >/dev/null; printf "x: too long\\nand more\\n" >&2; exit 2';
  async function* endless() {
    for (;;) yield Buffer.alloc(1024);
  }
  await expect(buffer(pipeThrough('sh', ['-c', script], endless()))).rejects.toThrow(/^tar: x: too long$/);
});
