// A system image of a few megabytes, for tests that copy a root many times.
import { mkdirSync, writeFileSync } from 'node:fs';
import { machine } from 'node:os';
import { busyboxProgram } from '../../support/prerequisites.ts';
import { CLIENT, run, scratchDirectory } from './host.ts';

export const SMALL_SYSTEM = 'local/small';

export function packSmallSystem({ created = 1 } = {}) {
  const directory = scratchDirectory();
  const busybox = busyboxProgram();
  for (const name of ['bin', 'dev', 'etc', 'proc', 'root', 'run', 'sys'])
    mkdirSync(`${directory}/rootfs/${name}`, { recursive: true });
  run('cp', '--parents', '--dereference', ...run('ldd', busybox).match(/\/\S+/g), `${directory}/rootfs`);
  run('cp', busybox, `${directory}/rootfs/bin`);
  run('chroot', `${directory}/rootfs`, '/bin/busybox', '--install', '-s', '/bin');
  writeFileSync(`${directory}/metadata.yaml`, `architecture: ${machine()}\ncreation_date: ${created}\n`);
  const file = `${directory}/image.tar`;
  run('tar', '-C', directory, '-cf', file, 'metadata.yaml', 'rootfs');
  return { file };
}

/** Imports the image into the engine. Returns its file, and a function that removes the image again. */
export function importSmallSystem() {
  const { file } = packSmallSystem();
  run(CLIENT, 'image', 'import', file, '--alias', 'small');
  return { file, remove: () => run(CLIENT, 'image', 'delete', 'small') };
}
