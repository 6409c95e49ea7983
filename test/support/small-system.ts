// A system image of a few megabytes, for tests that copy a root many times.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { machine } from 'node:os';
import { busyboxProgram } from './prerequisites.ts';

const run = (file, ...args) => execFileSync(file, args, { encoding: 'utf8' });

/** Builds the image in an empty directory, and returns its file. With `init`, a script, it can boot. */
export function buildSmallSystem(directory, { created = 1, init } = {}) {
  const busybox = busyboxProgram();
  for (const name of ['bin', 'dev', 'etc', 'proc', 'root', 'run', 'sbin', 'sys'])
    mkdirSync(`${directory}/rootfs/${name}`, { recursive: true });
  run('cp', '--parents', '--dereference', ...run('ldd', busybox).match(/\/\S+/g), `${directory}/rootfs`);
  run('cp', busybox, `${directory}/rootfs/bin`);
  run('chroot', `${directory}/rootfs`, '/bin/busybox', '--install', '-s', '/bin');
  if (init) writeFileSync(`${directory}/rootfs/sbin/init`, `#!/bin/sh\n${init}\n`, { mode: 0o755 });
  writeFileSync(`${directory}/metadata.yaml`, `architecture: ${machine()}\ncreation_date: ${created}\n`);
  const file = `${directory}/image.tar`;
  run('tar', '-C', directory, '-cf', file, 'metadata.yaml', 'rootfs');
  return file;
}
