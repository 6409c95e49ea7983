// lxpod's files, and what it has loaded into the kernel.
import { lstat, readdir, readFile, rm, rmdir, writeFile } from 'node:fs/promises';
import { connect } from 'node:net';
import { join } from 'node:path';
import { hasCode, ignoring } from '../errors.ts';
import { removeTree } from '../host/mounts.ts';
import type { Paths } from '../host/paths.ts';

// Either folder may be one that the user has chosen, and keeps other things in. So only these names go.
const IN_STATE =
  /^(api|bin|doctor|images|journals|networks|pods|runs|runtime|seeds|daemon\.log(\.1)?|(node|pulled-images)\.json.*)$/;
const IN_RUN =
  /^(containers|empty-image|images|journals|reservations|spawner-[0-9a-f]{16}|(credentials|daemon|doctor|empty-image|nat|runs|start)\.lock|(agent|api)\.sock|(api-address|direct-start-\w+|engine)\.json.*)$/;
const APPARMOR = '/sys/kernel/security/apparmor';

export async function hasState(paths: Paths): Promise<boolean> {
  return (await namesIn(paths.state)).some((name) => IN_STATE.test(name));
}

/** Returns the paths that stay, as lxpod didn't make them. */
export async function removeFolders(paths: Paths): Promise<string[]> {
  for (const socket of [`${paths.run}.sock`, '/run/lxe.sock']) if (await isDeadSocket(socket)) await rm(socket);
  return [...(await removeFrom(paths.state, IN_STATE)), ...(await removeFrom(paths.run, IN_RUN))];
}

async function removeFrom(folder: string, own: RegExp): Promise<string[]> {
  const names = await namesIn(folder);
  for (const name of names.filter((each) => own.test(each))) await removeTree(join(folder, name));
  // A mount point or a link is the user's.
  await rmdir(folder).catch(ignoring('ENOENT', 'ENOTEMPTY', 'EBUSY', 'ENOTDIR'));
  return names.filter((name) => !own.test(name) && name !== 'lost+found').map((name) => join(folder, name));
}

async function namesIn(folder: string): Promise<string[]> {
  return (await readdir(folder).catch(ignoring('ENOENT'))) ?? [];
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
