import { mkdir, open, readFile, stat, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { tryProgram } from '../../base/host/program.ts';
import { decompress, detectCompression } from '../../base/tar/decompress.ts';
import type { ImportOptions } from '../images.ts';
import { asObject, asObjects, asString, asStrings, parseDocument, parseJsonValue, parseManifest } from './manifest.ts';
import { parseReference } from './reference.ts';
import { PASSED_FILE, skopeo } from './skopeo.ts';
import type { ImageStore } from './store.ts';
import { blobDirectory, unpackImage } from './unpack.ts';

interface ArchiveImage {
  /** The image's name in skopeo's syntax. */
  readonly source: string;
  readonly names: readonly string[];
}

interface Archive extends ImportOptions {
  /** The archive's descriptor. skopeo gets this, because its syntax can't express a path with a colon. */
  readonly file: number;
}

/** Imports the images in an archive from `docker save`, `podman save` or `skopeo copy`, and returns their IDs. */
export async function importArchive(store: ImageStore, path: string, options: ImportOptions): Promise<string[]> {
  if (!(await stat(path)).isFile()) throw new LxpodError('invalid', 'it is not a regular file');
  if (!(await detectCompression(path))) return importUncompressed(store, path, options);
  // The archive is read several times, and skopeo 1.9 misreads a compressed one.
  return store.withWorkspace(async ({ directory }) => {
    const plain = join(directory, 'archive');
    await writeFile(plain, decompress(path), { signal: options.signal });
    return importUncompressed(store, plain, options);
  });
}

async function importUncompressed(store: ImageStore, path: string, options: ImportOptions): Promise<string[]> {
  const handle = await open(path);
  try {
    const archive = { ...options, file: handle.fd };
    const images = await listImages(archive);
    if (options.name !== undefined && images.length > 1) {
      throw new LxpodError('invalid', `it holds ${images.length} images, which can't share one name`);
    }
    const named = images.map(({ source, names }) => ({
      source,
      names: (options.name === undefined ? names : [options.name]).map(toTag),
    }));
    const ids = new Set<string>();
    for (const member of named) ids.add(await importImage(store, archive, member));
    return [...ids];
  } finally {
    await handle.close();
  }
}

function toTag(name: string): string {
  const reference = parseReference(name);
  if (reference.digest) throw new LxpodError('invalid', `${name} has a digest, which only a registry can vouch for`);
  return reference.name;
}

async function listImages(archive: Archive): Promise<ArchiveImage[]> {
  const docker = asObjects(await readJson(archive, 'manifest.json')).map((image, index) => ({
    source: `docker-archive:${PASSED_FILE}:@${index}`,
    names: asStrings(image.RepoTags, 'RepoTags'),
  }));
  if (docker.length > 0) return docker;

  const manifests = asObjects(asObject(await readJson(archive, 'index.json')).manifests);
  if (manifests.length > 0) {
    return manifests.map(({ annotations }) => {
      const label = asString(asObject(annotations)['org.opencontainers.image.ref.name']);
      // The label is often a bare tag, which names no repository.
      const name = asString(asObject(annotations)['io.containerd.image.name']) || (/[/:]/.test(label) ? label : '');
      return {
        source: `oci-archive:${PASSED_FILE}${manifests.length > 1 ? `:${label}` : ''}`,
        names: name ? [name] : [],
      };
    });
  }
  if ((await readMember(archive, 'metadata.yaml')) !== undefined) {
    throw new LxpodError('invalid', 'it is a system image, which belongs in the engine', {
      hint: 'Run `incus image import FILE --alias NAME` (or `lxc image import`), and Pods can use it as local/NAME.',
    });
  }
  throw new LxpodError('invalid', 'it is not an OCI or Docker image archive, or it is cut short', {
    hint: '`docker save`, `podman save` and `skopeo copy` write such archives.',
  });
}

async function readJson(archive: Archive, name: string): Promise<unknown> {
  const content = await readMember(archive, name);
  return content === undefined ? undefined : parseJsonValue(content, name);
}

async function readMember({ file, signal }: Archive, name: string): Promise<string | undefined> {
  for (const member of [name, `./${name}`]) {
    const args = ['--extract', '--to-stdout', '--occurrence', `--file=${PASSED_FILE}`, member];
    const { status, stdout } = await tryProgram('tar', args, { files: [file], signal });
    if (status === 0) return stdout;
  }
  return undefined;
}

function importImage(store: ImageStore, { file, signal, onProgress }: Archive, member: ArchiveImage): Promise<string> {
  return store.withWorkspace(async (workspace) => {
    const blobs = blobDirectory(workspace);
    await mkdir(blobs, { recursive: true });
    await skopeo(['--tmpdir', workspace.directory, 'copy', '--quiet', member.source, `dir:${blobs}`], { file, signal });
    const manifest = parseManifest(parseDocument(await readFile(join(blobs, 'manifest.json'), 'utf8'), 'manifest'));
    const totalBytes = manifest.layers.reduce((sum, { size }) => sum + size, 0);
    const image = await unpackImage({
      store,
      workspace,
      manifest,
      signal,
      names: { tags: member.names, digests: [] },
      shared: [],
      waitForBlob: () => Promise.resolve(),
      onUnpacked: (doneBytes) => onProgress?.({ stage: 'unpack', doneBytes, totalBytes }),
    });
    return image.id;
  });
}
