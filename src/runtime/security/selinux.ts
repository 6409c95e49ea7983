import { existsSync } from 'node:fs';
import { LxpodError } from '../../base/errors.ts';

type SelinuxOptions = Partial<Readonly<Record<'user' | 'role' | 'type' | 'level', string>>>;

/** Rejects SELinux labels if the host has SELinux. Elsewhere they have no effect, and every runtime ignores them. */
export function rejectSelinux(options: SelinuxOptions | undefined): void {
  const wanted = options && (options.user || options.role || options.type || options.level);
  if (wanted && existsSync('/sys/fs/selinux/enforce')) {
    throw new LxpodError('unsupported', 'seLinuxOptions cannot be honoured: lxpod gives containers no SELinux label');
  }
}
