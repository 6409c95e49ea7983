import { expect, test } from 'vitest';
import { parseMountTable } from '../../../src/base/host/mounts.ts';

test('a mount point comes with its spaces, line breaks and backslashes, and with its tags', () => {
  const table = String.raw`22 1 8:1 / / rw shared:1 master:2 - ext4 /dev/sda1 rw
23 22 0:5 / /a\040-\040b\012c\134040 rw - tmpfs tmpfs rw
`;
  expect(parseMountTable(table)).toMatchObject([
    { point: '/', tags: ['shared:1', 'master:2'] },
    { point: '/a - b\nc\\040', tags: [] },
  ]);
});
