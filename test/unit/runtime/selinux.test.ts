import { existsSync } from 'node:fs';
import { expect, test, vi } from 'vitest';
import { rejectSelinux } from '../../../src/runtime/security/selinux.ts';

vi.mock('node:fs', () => ({ existsSync: vi.fn() }));

test('a label is refused only on a host with SELinux, where the container would lack it', () => {
  existsSync.mockReturnValue(false);
  expect(() => rejectSelinux({ level: 's0' })).not.toThrow();
  existsSync.mockImplementation((path) => path === '/sys/fs/selinux/enforce');
  expect(() => rejectSelinux({ level: 's0' })).toThrow('seLinuxOptions cannot be honoured');
  for (const unset of [undefined, {}, { type: '' }]) expect(() => rejectSelinux(unset)).not.toThrow();
});
