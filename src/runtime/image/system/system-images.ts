import { hasCode, ignoring, LxpodError, errorMessage } from '../../../base/errors.ts';
import type { Engine } from '../../engine/engine.ts';
import { type Catalog, findByName, type SystemRecord, withImage } from '../catalog.ts';
import type { SystemName } from '../name.ts';
import type { ImageStore } from '../store.ts';
import type { PullOptions, SystemImage } from '../types.ts';
import { downloadImage, type EngineImage, getImageByAlias, getEngineImage, listEngineImages } from './engine-images.ts';

export function toFingerprint({ id }: { id: string }): string {
  return id.replace('sha256:', '');
}

/** System images live in the engine. lxpod's catalog only remembers which it pulled, and under what names. */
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
      const broughtTo = [
        ...new Set([...(known?.kind === 'system' ? known.broughtTo : []), ...(isNew ? [engine.kind] : [])]),
      ];
      await save(withImage(catalog, { kind: 'system', id, tags: [name], digests: [], bytes, broughtTo }));
    });
    return id;
  }

  /** Deletes the engine's copy, unless it was there before lxpod pulled it, or the user has since given it an alias. */
  async deleteFromEngine(record: SystemRecord): Promise<void> {
    const engine = this.#requireEngine();
    if (!record.broughtTo.includes(engine.kind)) return;
    const image = await getEngineImage(engine, toFingerprint(record));
    if (!image || image.aliases?.length) return;
    await engine.runOperation('DELETE', `/1.0/images/${image.fingerprint}`).catch(ignoring('not-found'));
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
