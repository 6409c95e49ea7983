// lxpod's sockets outside its folders, and what it has loaded into the kernel.
import { lstat, readFile, rm, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { hasCode, ignoring } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';

const APPARMOR = '/sys/kernel/security/apparmor';

export async function removeDeadSockets(paths: Paths): Promise<void> {
  for (const socket of [`${paths.run}.sock`, '/run/lxe.sock']) if (await isDeadSocket(socket)) await rm(socket);
}

async function isDeadSocket(path: string): Promise<boolean> {
  if (!(await lstat(path).catch(ignoring('ENOENT')))?.isSocket()) return false;
  return new Promise((resolve) => {
    const socket = connect({ path }, () => socket.destroy());
    socket.on('error', (error) => resolve(hasCode(error, 'ECONNREFUSED'))).on('close', () => resolve(false));
  });
}

export async function unloadProfiles(): Promise<void> {
  const loaded = (await readFile(`${APPARMOR}/profiles`, 'utf8').catch(ignoring('ENOENT', 'EACCES'))) ?? '';
  for (const name of loaded.match(/^(lxc-)?lxpod-default(?= )/gm) ?? []) await writeFile(`${APPARMOR}/.remove`, name);
}
