import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import type { JsonObject } from '../../base/json.ts';
import { withLock } from '../../base/state/lock.ts';
import type { PullOptions } from '../images.ts';
import { findSharedLayers, type ImageRecord, withImage } from './catalog.ts';
import { startDownload } from './download.ts';
import { type Manifest, parseDocument, parseManifest, selectPlatform, sha256Digest } from './manifest.ts';
import type { Reference } from './reference.ts';
import { PASSED_FILE, skopeo, withAuthFile } from './skopeo.ts';
import type { ImageStore } from './store.ts';
import { unpackImage } from './unpack.ts';

interface Pull extends PullOptions {
  readonly store: ImageStore;
  readonly repository: string;
  readonly authFile: number | undefined;
}

type ImageFilter = (image: ImageRecord) => boolean;
type Names = Pick<ImageRecord, 'tags' | 'digests'>;

/** Resolves a name at the registry, downloads the layers that the store lacks, and returns the image's ID. */
export function pullImage(store: ImageStore, reference: Reference, options: PullOptions): Promise<string> {
  const { registry, repository } = reference;
  const login = { registry, credentials: options.credentials, directory: store.runDirectory };
  return withAuthFile(login, async (authFile) => {
    const pull = { ...options, store, repository, authFile };
    let { digest, document } = await fetchManifest(pull, reference.name);
    const pinned = `${repository}@${digest}`;
    const names = { tags: reference.digest ? [] : [reference.name], digests: [pinned] };
    const known = await tagExisting(store, names, ({ digests }) => digests.includes(pinned));
    if (known) return known;

    const platformDigest = selectPlatform(document);
    if (platformDigest) ({ digest, document } = await fetchManifest(pull, `${repository}@${platformDigest}`));
    const manifest = parseManifest(document);
    // This lock only avoids a duplicate download, so it does no harm if its file is deleted while another pull waits.
    const lock = join(store.runDirectory, `${manifest.config.digest}.lock`);
    return withLock(lock, { signal: options.signal }, async () => {
      try {
        const sameImage = await tagExisting(store, names, ({ id }) => id === manifest.config.digest);
        return sameImage ?? (await fetchImage(pull, { source: `${repository}@${digest}`, manifest, names }));
      } finally {
        await rm(lock, { force: true });
      }
    });
  });
}

async function fetchManifest(pull: Pull, name: string): Promise<{ digest: string; document: JsonObject }> {
  const { authFile, signal } = pull;
  const login = authFile === undefined ? [] : ['--authfile', PASSED_FILE];
  const text = await skopeo(['inspect', '--raw', ...login, `docker://${name}`], { signal, file: authFile });
  const digest = sha256Digest(text);
  if (name.includes('@') && !name.endsWith(`@${digest}`)) {
    throw new LxpodError('invalid', 'it is damaged: the manifest that the registry sent does not match its digest');
  }
  return { digest, document: parseDocument(text, 'manifest') };
}

/** Adds the names to a matching image in the store, and returns its ID. Returns undefined if there is no such image. */
async function tagExisting(store: ImageStore, names: Names, matches: ImageFilter): Promise<string | undefined> {
  const seen = (await store.read()).find(matches);
  if (!seen) return undefined;
  const has = [...seen.tags, ...seen.digests];
  if ([...names.tags, ...names.digests].every((name) => has.includes(name))) return seen.id;
  return store.update(async (catalog, save) => {
    const image = catalog.find(matches);
    if (image) await save(withImage(catalog, { ...image, ...names }));
    return image?.id;
  });
}

function fetchImage(pull: Pull, image: { source: string; manifest: Manifest; names: Names }): Promise<string> {
  const { store, authFile, signal, onProgress } = pull;
  const { source, manifest, names } = image;
  return store.withWorkspace(async (workspace) => {
    const blobs = manifest.layers.map(({ digest }) => digest);
    const shared = await store.update(async (catalog) => {
      const layers = findSharedLayers(catalog, blobs);
      const directories = layers.map(({ name }) => store.layerDirectory(name));
      await store.writeLease(workspace.leaseId, directories);
      return layers;
    });
    const missing = manifest.layers.slice(shared.length);
    const skipped = manifest.layers.filter((layer) => !missing.some(({ digest }) => digest === layer.digest));
    const totalBytes = missing.reduce((sum, { size }) => sum + size, 0);

    let stage: 'download' | 'unpack' = 'download';
    const report = (of: typeof stage) => (bytes: number) => {
      if (stage === of) onProgress?.({ stage, doneBytes: Math.min(bytes, totalBytes), totalBytes });
    };
    report('download')(0);
    const download = await startDownload({ workspace, source, authFile, skipped, signal, onBytes: report('download') });
    try {
      // A failure is ignored here, because `waitForBlob` reports it.
      download.finished().then(
        () => (stage = 'unpack'),
        () => {},
      );
      const waitForBlob = (digest: string): Promise<void> =>
        digest === manifest.config.digest ? download.finished() : download.waitForBlob(digest);
      const options = { store, workspace, manifest, names, shared, waitForBlob, signal, onUnpacked: report('unpack') };
      return (await unpackImage(options)).id;
    } finally {
      await download.stop();
    }
  });
}
