import { hasCode, ignoring, LxpodError, messageOf } from '../../../base/errors.ts';
import type { Engine } from '../../engine/engine.ts';
import { type Catalog, findByName, type SystemRecord, withImage } from '../catalog.ts';
import type { SystemName } from '../name.ts';
import type { Store } from '../store.ts';
import type { PullOptions, SystemImage } from '../types.ts';
import { downloadImage, type EngineImage, getAliased, getImage, listImages } from './engine-images.ts';

export function fingerprintOf({ id }: { id: string }): string {
  return id.replace('sha256:', '');
}

/** System images live in the engine. lxpod's catalog only remembers which it pulled, and under what names. */
export class SystemImages {
  readonly #store: Store;
  readonly #engine: Engine | undefined;

  constructor(store: Store, engine: Engine | undefined) {
    this.#store = store;
    this.#engine = engine;
  }

  async find(catalog: Catalog, { name, alias, remote }: SystemName): Promise<SystemImage | undefined> {
    if (!this.#engine) return undefined;
    if (!remote) return describe(catalog, await getAliased(this.#engine, alias));
    const record = findByName(catalog, name);
    return record && this.findByFingerprint(catalog, fingerprintOf(record));
  }

  async findByFingerprint(catalog: Catalog, fingerprint: string): Promise<SystemImage | undefined> {
    return this.#engine && describe(catalog, await getImage(this.#engine, fingerprint));
  }

  async listAliased(catalog: Catalog): Promise<SystemImage[]> {
    const images = this.#engine ? await listImages(this.#engine) : [];
    const usable = images.filter(({ aliases, type }) => aliases?.length && type !== 'virtual-machine');
    return usable.flatMap((image) => describe(catalog, image) ?? []);
  }

  /** Returns the image's ID. */
  async pull({ name, alias, remote }: SystemName, options: PullOptions): Promise<string> {
    const engine = this.#needEngine();
    if (!remote) {
      const image = await getAliased(engine, alias);
      if (image) return `sha256:${image.fingerprint}`;
      const client = engine.kind === 'lxd' ? 'lxc' : 'incus';
      throw new LxpodError('not-found', `${engine.title} has no image with the alias ${alias}`, {
        hint: `\`${client} image import FILE --alias ${alias}\` adds one.`,
      });
    }

    const before = await listImages(engine);
    const fingerprint = await downloadImage(engine, { remote, alias }, options).catch((cause: unknown) => {
      if (!hasCode(cause, 'failed', 'not-found')) throw cause;
      const code = /not found|couldn't be found/i.test(messageOf(cause)) ? 'not-found' : 'failed';
      const hint = `This name means a system image on ${remote.server}. For Docker Hub's, write docker.io/${name}.`;
      throw new LxpodError(code, messageOf(cause), { hint, cause });
    });
    const id = `sha256:${fingerprint}`;
    const bytes = (await getImage(engine, fingerprint))?.size ?? 0;
    const isNew = !before.some((image) => image.fingerprint === fingerprint);
    await this.#store.change(async (catalog, save) => {
      const known = catalog.find((image) => image.id === id);
      const broughtTo = [
        ...new Set([...(known?.kind === 'system' ? known.broughtTo : []), ...(isNew ? [engine.kind] : [])]),
      ];
      await save(withImage(catalog, { kind: 'system', id, tags: [name], digests: [], bytes, broughtTo }));
    });
    return id;
  }

  /** Deletes the engine's copy, unless it was there before lxpod pulled it, or the user has since given it an alias. */
  async discard(record: SystemRecord): Promise<void> {
    const engine = this.#needEngine();
    if (!record.broughtTo.includes(engine.kind)) return;
    const image = await getImage(engine, fingerprintOf(record));
    if (!image || image.aliases?.length) return;
    await engine.perform('DELETE', `/1.0/images/${image.fingerprint}`).catch(ignoring('not-found'));
  }

  #needEngine(): Engine {
    if (this.#engine) return this.#engine;
    throw new LxpodError('unavailable', 'a system image needs LXD or Incus, and neither is running', {
      hint: '`lxpod doctor` says how to install or start one.',
    });
  }
}

function describe(catalog: Catalog, image: EngineImage | undefined): SystemImage | undefined {
  if (!image) return undefined;
  const { fingerprint, size, aliases } = image;
  const id = `sha256:${fingerprint}`;
  const pulled = catalog.find((record) => record.id === id)?.tags ?? [];
  const tags = [...pulled, ...(aliases ?? []).map(({ name }) => `local/${name}:latest`)];
  return { kind: 'system', id, fingerprint, tags, digests: [], bytes: size };
}
