import { lstat } from 'node:fs/promises';
import { connect } from 'node:net';
import { hasCode, ignoring } from '../errors.ts';

/** Whether the path is a Unix socket on which no process listens. */
export async function isDeadSocket(path: string): Promise<boolean> {
  if (!(await lstat(path).catch(ignoring('ENOENT', 'ENOTDIR')))?.isSocket()) return false;
  return new Promise((resolve) => {
    const socket = connect({ path }, () => socket.destroy());
    socket.on('error', (error) => resolve(hasCode(error, 'ECONNREFUSED'))).on('close', () => resolve(false));
  });
}
