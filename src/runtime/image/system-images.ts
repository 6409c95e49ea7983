import { readFile } from 'node:fs/promises';
import { errorMessage, hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import type { Engine, Operation } from '../engine/engine.ts';
import { inspectInstallation } from '../engine/installation.ts';
import type { Settings } from '../engine/instance-api.ts';
import { pruneUnpackedImages } from '../engine/unpacked-images.ts';
import type { PullOptions, SystemImage } from '../images.ts';
import { type Catalog, findByName, type SystemRecord, withImage } from './catalog.ts';
import type { SystemName } from './name.ts';
import { parseIdPrefix } from './reference.ts';
import type { Remote } from './remotes.ts';
import type { ImageStore } from './store.ts';

export function toFingerprint({ id }: { id: string }): string {
  return id.replace('sha256:', '');
}

/** System images are stored in the engine. lxpod's catalog only records which ones it pulled, and under what names. */
export class SystemImages {
  readonly #store: ImageStore;
  readonly #engine: Engine | undefined;

  constructor(store: ImageStore, engine: Engine | undefined) {
    this.#store = store;
    this.#engine = engine;
  }

  async find(catalog: Catalog, { name, alias, remote }: SystemName): Promise<SystemImage | undefined> {
    if (!this.#engine) return undefined;
    if (!remote) return toSystemImage(catalog, await getImageByAlias(this.#engine, alias));
    const record = findByName(catalog, name);
    return record && this.findByFingerprint(catalog, toFingerprint(record));
  }

  async findByFingerprint(catalog: Catalog, fingerprint: string): Promise<SystemImage | undefined> {
    return this.#engine && toSystemImage(catalog, await getEngineImage(this.#engine, fingerprint));
  }

  async listAliased(catalog: Catalog): Promise<SystemImage[]> {
    const images = this.#engine ? await listEngineImages(this.#engine) : [];
    const usable = images.filter(({ aliases, type }) => aliases?.length && type !== 'virtual-machine');
    return usable.flatMap((image) => toSystemImage(catalog, image) ?? []);
  }

  /** Returns the image's ID. */
  async pull({ name, alias, remote }: SystemName, options: PullOptions): Promise<string> {
    const engine = this.#requireEngine();
    if (!remote) {
      const image = await getImageByAlias(engine, alias);
      if (image) return `sha256:${image.fingerprint}`;
      const client = engine.kind === 'lxd' ? 'lxc' : 'incus';
      throw new LxpodError('not-found', `${engine.title} has no image with the alias ${alias}`, {
        hint: `\`${client} image import FILE --alias ${alias}\` adds one.`,
      });
    }

    const before = await listEngineImages(engine);
    const fingerprint = await downloadImage(engine, { remote, alias }, options).catch((cause: unknown) => {
      if (!hasCode(cause, 'failed', 'not-found')) throw cause;
      const code = /not found|couldn't be found/i.test(errorMessage(cause)) ? 'not-found' : 'failed';
      const hint = `This name means a system image on ${remote.server}. For Docker Hub's, write docker.io/${name}.`;
      throw new LxpodError(code, errorMessage(cause), { hint, cause });
    });
    const id = `sha256:${fingerprint}`;
    const bytes = (await getEngineImage(engine, fingerprint))?.size ?? 0;
    const isNew = !before.some((image) => image.fingerprint === fingerprint);
    await this.#store.update(async (catalog, save) => {
      const known = catalog.find((image) => image.id === id);
      const earlier = known?.kind === 'system' ? known.broughtTo : [];
      const broughtTo = isNew ? [...new Set([...earlier, engine.kind])] : earlier;
      await save(withImage(catalog, { kind: 'system', id, tags: [name], digests: [], bytes, broughtTo }));
    });
    return id;
  }

  /** Deletes the engine's copy, unless the engine had it before lxpod pulled it, or the user has given it an alias. */
  async deleteFromEngine(record: SystemRecord): Promise<void> {
    const engine = this.#requireEngine();
    if (!record.broughtTo.includes(engine.kind)) return;
    const image = await getEngineImage(engine, toFingerprint(record));
    if (!image || image.aliases?.length) return;
    await engine.callAndWait('DELETE', `/1.0/images/${image.fingerprint}`).catch(ignoring('not-found'));
    await pruneUnpackedImages(engine, await inspectInstallation(engine));
  }

  #requireEngine(): Engine {
    if (this.#engine) return this.#engine;
    throw new LxpodError('unavailable', 'a system image needs LXD or Incus, and neither is running', {
      hint: '`lxpod doctor` says how to install or start one.',
    });
  }
}

function toSystemImage(catalog: Catalog, image: EngineImage | undefined): SystemImage | undefined {
  if (!image) return undefined;
  const { fingerprint, size, aliases } = image;
  const id = `sha256:${fingerprint}`;
  const pulled = catalog.find((record) => record.id === id)?.tags ?? [];
  const tags = [...pulled, ...(aliases ?? []).map(({ name }) => `local/${name}:latest`)];
  return { kind: 'system', id, fingerprint, tags, digests: [], bytes: size };
}

/** The part of `GET /1.0/images/FINGERPRINT` that lxpod reads. */
interface EngineImage {
  readonly fingerprint: string;
  readonly size: number;
  readonly type: string;
  readonly architecture: string;
  readonly properties: Settings | null;
  readonly aliases: readonly { readonly name: string }[] | null;
}

const REPORT_MS = 250;

export function getEngineImage(engine: Engine, fingerprint: string): Promise<EngineImage | undefined> {
  return engine.find<EngineImage>(`/1.0/images/${fingerprint}`);
}

export function listEngineImages(engine: Engine): Promise<EngineImage[]> {
  return engine.call<EngineImage[]>('GET', '/1.0/images?recursion=1');
}

/** Looks up an alias, or else a fingerprint, as the engine's client does. */
async function getImageByAlias(engine: Engine, alias: string): Promise<EngineImage | undefined> {
  const entry = await engine.find<{ target: string }>(`/1.0/images/aliases/${encodeURIComponent(alias)}`);
  const fingerprint = entry?.target ?? parseIdPrefix(alias);
  const image = fingerprint ? await getEngineImage(engine, fingerprint) : undefined;
  if (image?.type !== 'virtual-machine') return image;
  throw new LxpodError('unsupported', `${alias} is an image for virtual machines, not for containers`);
}

/** Has the engine download an image, and returns its fingerprint. */
async function downloadImage(
  engine: Engine,
  { remote, alias }: { remote: Remote; alias: string },
  { signal, onProgress }: PullOptions,
): Promise<string> {
  const { server, certificateFile, translate } = remote;
  const source = {
    type: 'image',
    mode: 'pull',
    image_type: 'container',
    server,
    protocol: remote.protocol === 'simplestreams' ? remote.protocol : engine.kind,
    certificate: certificateFile && (await readFile(certificateFile, 'utf8').catch(ignoring('ENOENT'))),
    alias: translate?.(alias) ?? alias,
  };
  signal?.throwIfAborted();
  const { id } = await engine.call<Operation<unknown>>('POST', '/1.0/images', { body: { source } });
  const path = `/1.0/operations/${id}`;
  // Errors in reporting progress and in cancelling are ignored, because the wait below reports any real failure.
  const report = (): void => {
    engine.call<Operation<{ download_progress?: string } | null>>('GET', path).then(
      ({ metadata }) => {
        const percent = /(\d+)%/.exec(metadata?.download_progress ?? '')?.[1];
        if (percent) onProgress?.({ stage: 'download', doneBytes: 0, totalBytes: 0, fraction: Number(percent) / 100 });
      },
      () => {},
    );
  };
  const timer = onProgress && setInterval(report, REPORT_MS);
  try {
    return (await engine.wait<{ fingerprint: string }>(id, signal)).fingerprint;
  } finally {
    clearInterval(timer);
    if (signal?.aborted) await engine.call('DELETE', path).catch(() => {});
  }
}
