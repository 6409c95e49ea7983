// System images as they are kept unpacked on a `dir` pool, for overlay roots (overlay-root.ts) to lie on. The engine
// keeps such a copy itself on other kinds of pool. The pool's directory `lxpod-images`, which goes with the pool, has
//
//   FINGERPRINT/      the image's `rootfs`, `metadata.yaml` and `templates`, which never change
//   FINGERPRINT.ID/   a draft of that
//
// An entry stays while an instance has its fingerprint in `OVERLAY_KEY`, and a finished one also while the engine has
// the image. That needs no lock: a user sets the key and then looks for the image, and `prune` looks in the other order.
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { lstat, mkdir, rename, rmdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { listDirectory } from '../../base/host/files.ts';
import { runProgram } from '../../base/host/program.ts';
import type { Engine } from './engine.ts';
import { type Installation, poolPath, viaEngineNamespace } from './installation.ts';
import type { Instance } from './instance-api.ts';
import { OVERLAY_KEY } from './keys.ts';

const DIRECTORY = 'lxpod-images';
const ENTRY = /^(?<fingerprint>[0-9a-f]{64})(?<draft>\..+)?$/;

/** Returns where an image is unpacked on a pool, as the engine sees it. */
export function unpackedImagePath(installation: Installation, pool: string, fingerprint: string): string {
  return poolPath(installation, pool, DIRECTORY, fingerprint);
}

/** Whether the engine has the image's file, for any project. */
export async function engineHasImage(installation: Installation, fingerprint: string): Promise<boolean> {
  return existsSync(await viaEngineNamespace(installation, join(installation.directory, 'images', fingerprint)));
}

/** Moves the files of an instance that has never run to `image`, so that only the engine ever unpacks an image. */
export async function saveUnpackedImage(instance: string, image: string): Promise<void> {
  if (!(await lstat(join(instance, 'rootfs'))).isDirectory())
    throw new LxpodError('invalid', "the image's rootfs is not a directory");
  const draft = `${image}.${randomUUID()}`;
  // Only root may enter it, because an image has set-user-ID programs.
  await mkdir(draft, { recursive: true, mode: 0o700 });
  // mv(1) can cross from one project quota to another, which rename(2) can't.
  const names = (await listDirectory(instance)).filter((name) => /^(rootfs|metadata\.yaml|templates)$/.test(name));
  await runProgram('mv', [...names.map((name) => join(instance, name)), draft]);
  await runProgram('sync', ['--file-system', draft]);
  // Another process may have been quicker.
  await rename(draft, image).catch(ignoring('ENOTEMPTY', 'EEXIST'));
}

/** Deletes the unpacked images that nothing needs. With `all`, the engine's having an image is no reason to keep it. */
export async function pruneUnpackedImages(
  engine: Engine,
  installation: Installation,
  { all = false } = {},
): Promise<void> {
  const pools = await viaEngineNamespace(installation, join(installation.directory, 'storage-pools'));
  const stale: { path: string; fingerprint: string }[] = [];
  for (const directory of (await listDirectory(pools)).map((pool) => join(pools, pool, DIRECTORY))) {
    for (const name of await listDirectory(directory)) {
      const { fingerprint, draft } = ENTRY.exec(name)?.groups ?? {};
      if (fingerprint && (all || draft || !(await engineHasImage(installation, fingerprint))))
        stale.push({ path: join(directory, name), fingerprint });
    }
  }
  if (stale.length === 0) return;

  const instances = await engine.call<Instance[]>('GET', '/1.0/instances?recursion=1&all-projects=true');
  const used = new Set(instances.map(({ config }) => config[OVERLAY_KEY]));
  for (const { path } of stale.filter(({ fingerprint }) => !used.has(fingerprint))) {
    // It becomes a draft first, so that half an image is never taken for a whole one.
    const doomed = `${path.replace(/\.[^/]*$/, '')}.${randomUUID()}`;
    await rename(path, doomed).catch(ignoring('ENOENT'));
    await runProgram('rm', ['-rf', '--one-file-system', doomed]);
    await rmdir(dirname(path)).catch(ignoring('ENOTEMPTY', 'ENOENT'));
  }
}
