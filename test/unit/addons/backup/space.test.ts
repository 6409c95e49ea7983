import { once } from 'node:events';
import { statfs } from 'node:fs/promises';
import { expect, test, vi } from 'vitest';
import { NoSpaceError, SpaceGuard } from '../../../../src/addons/backup/schedule/space.ts';

const GIB = 2 ** 30;
vi.mock('node:fs/promises', async (original) => ({ ...(await original()), statfs: vi.fn() }));
vi.mock('../../../../src/base/host/disk-usage.ts', () => ({
  readFilesystem: () => ({ capacityBytes: 100 * 2 ** 30 }),
}));

const setDisk = (capacity, free) => statfs.mockResolvedValue({ bsize: GIB, blocks: capacity, bavail: free });
const guard = new SpaceGuard({ state: '/state' }, [
  { signal: 'memory.available', value: '50Gi' },
  { signal: 'nodefs.available', value: '10%' },
]);

test("only the state directory's disk keeps the eviction threshold free", async () => {
  setDisk(100, 12);
  await guard.require('/pool', 'the pool', GIB);
  await expect(guard.require('/pool', 'the pool', 2 * GIB)).rejects.toThrow(
    'not enough space in the pool: the copies need 2048 MiB, and 10752 MiB must stay free',
  );
  setDisk(200, 12);
  await guard.require('/pool', 'the pool', 11 * GIB);
});

test('work is aborted when the disk nears its reserve', async () => {
  setDisk(100, 12);
  const work = async (signal) => {
    setDisk(100, 10);
    await once(signal, 'abort');
    throw new Error('aborted');
  };
  await expect(guard.watch('/backups', work)).rejects.toThrow(NoSpaceError);
});
