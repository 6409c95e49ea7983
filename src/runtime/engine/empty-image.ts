import { createHash } from 'node:crypto';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { machine } from 'node:os';
import { join } from 'node:path';
import { ignoring } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { runProgram } from '../../base/host/program.ts';
import { withLock } from '../../base/state/lock.ts';
import type { Engine } from './engine.ts';
import { type Installation, instancePath, viaEngineNamespace } from './installation.ts';
import { OWN_POOL } from './own-pool.ts';

const METADATA = `architecture: ${machine()}
creation_date: 1
properties:
  description: An empty root, for the containers that lxpod runs from OCI images
`;

/**
 * Imports an empty image, and returns its fingerprint. LXD starts no instance that lacks a `rootfs` directory, and only
 * an image gives an instance one.
 */
export function ensureEmptyImage(engine: Engine, paths: Paths): Promise<string> {
  return withLock(join(paths.run, 'empty-image.lock'), {}, async () => {
    const archive = await packEmptyImage(join(paths.run, 'empty-image'));
    const fingerprint = createHash('sha256').update(archive).digest('hex');
    const exists = (): Promise<unknown> => engine.find(`/1.0/images/${fingerprint}`);
    if (await exists()) return fingerprint;
    const upload = { body: archive, headers: { 'Content-Type': 'application/octet-stream' } };
    await engine.callAndWait('POST', '/1.0/images', upload).catch(async (error: unknown) => {
      // In a cluster, another member may have been quicker, or be down, which only fails the copy to it.
      if (!(await exists())) throw error;
    });
    return fingerprint;
  });
}

/** Gives LXD's instance of a directly started container the `rootfs` that the engine's own `restart` needs. */
export async function ensureRootDirectory(
  installation: Installation,
  instance: string,
  pool = OWN_POOL,
): Promise<void> {
  if (installation.kind !== 'lxd') return;
  const path = instancePath(installation, pool, instance, 'rootfs');
  await mkdir(await viaEngineNamespace(installation, path)).catch(ignoring('EEXIST', 'ENOENT'));
}

/** Builds the same bytes every time, so that the fingerprint finds the image again. */
async function packEmptyImage(directory: string): Promise<Buffer> {
  try {
    await mkdir(join(directory, 'rootfs'), { recursive: true });
    await writeFile(join(directory, 'metadata.yaml'), METADATA);
    const fixed = ['--format=ustar', '--mtime=@1', '--owner=0', '--group=0', '--numeric-owner', '--mode=u=rwX,go=rX'];
    const archive = join(directory, 'image.tar');
    await runProgram('tar', [...fixed, '-C', directory, '-cf', archive, 'metadata.yaml', 'rootfs']);
    return await readFile(archive);
  } finally {
    await rm(directory, { recursive: true, force: true });
  }
}
