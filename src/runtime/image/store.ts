import { randomBytes } from 'node:crypto';
import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { errorMessage, hasCode, ignoring, LxpodError, wrapError } from '../../base/errors.ts';
import { LAYER_NAME, listMatching, SHORT_ID } from '../../base/host/own-files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { runProgram } from '../../base/host/program.ts';
import { tryLock, withLock } from '../../base/state/lock.ts';
import { readRecord, removeWithTempFiles, writeRecord } from '../../base/state/record.ts';
import { type Catalog, getLayers } from './catalog.ts';

const FORMAT = 1;
const [CATALOG, CATALOG_COPY] = ['catalog.json', 'catalog-copy.json'];

/** A private directory on the store's file system. If its process dies, a later garbage collection removes it. */
export interface Workspace {
  readonly directory: string;
  /** The lease on the layers that the work builds on. */
  readonly leaseId: string;
}

/**
 * The directory that holds the OCI images. It combines containerd's image store, snapshotter and leases.
 *
 *     catalog.json       every image; replaced atomically under the store's lock, and read without the lock
 *     catalog-copy.json  read if the catalog is missing, since all layers would otherwise be deleted
 *     reserve            space for the next catalog, so that an image can be removed when the disk is full
 *     layers/NAME        an unpacked layer, which never changes
 *     leases/ID.json     the layers that a container or a pull is using
 *     work/NAME          a pull in progress, locked by its process
 *     trash/NAME         what is being deleted
 */
export class ImageStore {
  readonly directory: string;
  /** Holds the locks. It is on tmpfs, so that images can still be removed when the disk is full. */
  readonly runDirectory: string;
  readonly #state: string;

  constructor(paths: Paths) {
    this.#state = paths.state;
    this.directory = join(paths.state, 'images');
    this.runDirectory = join(paths.run, 'images');
  }

  /** Creates the directories. Only root may enter them, because layers hold set-user-ID programs and device nodes. */
  async create(): Promise<void> {
    await mkdir(this.#state, { recursive: true, mode: 0o755 });
    for (const part of ['layers', 'leases', 'work', 'trash']) {
      await mkdir(join(this.directory, part), { recursive: true, mode: 0o700 });
    }
  }

  layerDirectory(name: string): string {
    return join(this.directory, 'layers', name);
  }

  async read(): Promise<Catalog> {
    const read = (name: string): Promise<{ images: Catalog } | undefined> =>
      readRecord(join(this.directory, name), FORMAT);
    const record =
      (await read(CATALOG).catch(rethrowWithHint)) ?? (await read(CATALOG_COPY).catch(ignoring('invalid')));
    return record?.images ?? [];
  }

  /** Runs `work` under the store's lock. `work` may save a new catalog. */
  async update<T>(work: (catalog: Catalog, save: (images: Catalog) => Promise<void>) => Promise<T>): Promise<T> {
    await this.create().catch(rethrowWithHint);
    const save = (images: Catalog): Promise<void> => this.#save(images);
    return withLock(join(this.runDirectory, 'catalog.lock'), {}, async () => work(await this.read(), save));
  }

  /** A caller that doesn't hold the store's lock must check afterwards that the catalog still names these layers. */
  writeLease(leaseId: string, directories: readonly string[]): Promise<void> {
    return writeRecord(this.#leaseFile(leaseId), FORMAT, { layers: directories.map((each) => basename(each)) });
  }

  /** Returns whether some layers may now be unused. */
  async deleteLease(leaseId: string): Promise<boolean> {
    const file = this.#leaseFile(leaseId);
    const layers = await readLease(file);
    await removeWithTempFiles(file);
    if (layers.length === 0) return false;
    const named = layerNames(await this.read());
    return layers.some((name) => !named.has(name));
  }

  async listLeases(): Promise<string[]> {
    const files = await listMatching(join(this.directory, 'leases'), /\.json$/);
    return files.map((name) => decodeURIComponent(basename(name, '.json')));
  }

  /** Lists the names of the layers that any lease holds. */
  async leasedLayers(): Promise<string[]> {
    return (await Promise.all((await this.listLeases()).map((leaseId) => readLease(this.#leaseFile(leaseId))))).flat();
  }

  async withWorkspace<T>(work: (workspace: Workspace) => Promise<T>): Promise<T> {
    const name = randomBytes(6).toString('hex');
    const directory = join(this.directory, 'work', name);
    // The leftovers of a killed pull may be what fills the disk, so they go first.
    await this.collectGarbage();
    const lock = await this.update(() => tryLock(join(directory, 'lock')).catch(rethrowWithHint));
    try {
      return await work({ directory, leaseId: `work-${name}` });
    } finally {
      await lock?.release();
      await this.collectGarbage();
    }
  }

  /** Deletes the workspaces that no process has locked, and the layers that no image and no lease refers to. */
  async collectGarbage(): Promise<void> {
    const list = (part: string): Promise<string[]> =>
      listMatching(join(this.directory, part), part === 'layers' ? LAYER_NAME : SHORT_ID);
    const discard = (part: string, name: string): Promise<void> =>
      rename(join(this.directory, part, name), join(this.directory, 'trash', randomBytes(6).toString('hex')));

    await this.update(async (catalog) => {
      for (const name of await list('work')) {
        const lock = await tryLock(join(this.directory, 'work', name, 'lock'));
        if (!lock) continue;
        await lock.release();
        await rm(this.#leaseFile(`work-${name}`), { force: true });
        await discard('work', name);
      }
      const used = new Set([...layerNames(catalog), ...(await this.leasedLayers())]);
      for (const name of await list('layers')) if (!used.has(name)) await discard('layers', name);
    });
    const trash = (await list('trash')).map((name) => join(this.directory, 'trash', name));
    if (trash.length === 0) return;
    // rm(1), unlike fs.rm, copes with any depth, and with names that aren't UTF-8.
    const lock = join(this.runDirectory, 'trash.lock');
    await withLock(lock, {}, () => runProgram('rm', ['-rf', '--one-file-system', ...trash]));
  }

  async #save(images: Catalog): Promise<void> {
    const reserve = join(this.directory, 'reserve');
    await rm(reserve, { force: true });
    await writeRecord(join(this.directory, CATALOG), FORMAT, { images }, { durable: true });
    // The copy is removed first. On a full disk, no copy is better than an outdated one that names deleted layers.
    await removeWithTempFiles(join(this.directory, CATALOG_COPY));
    await writeRecord(join(this.directory, CATALOG_COPY), FORMAT, { images }).catch(ignoring('ENOSPC', 'EDQUOT'));
    // The bytes are random, so that a compressing file system reserves the space too.
    await writeFile(reserve, randomBytes(JSON.stringify(images).length + 4096)).catch(ignoring('ENOSPC', 'EDQUOT'));
  }

  #leaseFile(leaseId: string): string {
    return join(this.directory, 'leases', `${encodeURIComponent(leaseId)}.json`);
  }
}

function layerNames(catalog: Catalog): Set<string> {
  return new Set(catalog.flatMap(getLayers).map(({ name }) => name));
}

/** A damaged lease counts as empty. Only a power cut damages one, and no mount survives a power cut. */
async function readLease(file: string): Promise<string[]> {
  return (await readRecord<{ layers: string[] }>(file, FORMAT).catch(ignoring('invalid')))?.layers ?? [];
}

function rethrowWithHint(cause: unknown): never {
  if (hasCode(cause, 'EACCES')) {
    throw wrapError('unavailable', 'cannot use the image store', cause, 'Run lxpod as root.');
  }
  if (hasCode(cause, 'invalid')) {
    const hint = 'Delete it, and lxpod goes on with its copy, or pulls images anew.';
    throw new LxpodError('invalid', errorMessage(cause), { hint, cause });
  }
  throw cause;
}
