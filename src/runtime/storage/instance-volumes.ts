// The operations of `Pools` for a kept root's PVC, which has an instance where other PVCs have a volume.
import { lstat } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import type { Engine } from '../engine/engine.ts';
import { inspectInstallation, instanceDirectoryName } from '../engine/installation.ts';
import { findInstance, getRootDisk, patchInstance, type Settings, withInstanceLock } from '../engine/instance-api.ts';
import { hasContainer } from '../engine/instances.ts';
import { deleteKeptInstance, findKeptInstance, getImageName, isKept, keptMarks } from '../engine/kept-instance.ts';
import { CREATED_KEY, DELETE_PROTECTION_KEY, KEPT_KEY, RECORD_KEY } from '../engine/keys.ts';
import type { VolumeLabel } from '../volumes.ts';

export class InstanceVolumes {
  readonly #engine: () => Engine;
  /** The search for a renamed instance reads all instances, so it is made only once for each of these. */
  readonly #vanished = new Set<string>();
  #directory: string | undefined;

  constructor(engine: () => Engine) {
    this.#engine = engine;
  }

  async resize(name: string, bytes: number): Promise<void> {
    const instance = await findInstance(this.#engine(), name);
    if (!instance) throw new LxpodError('not-found', `the instance ${name} is gone`);
    const [device, disk] = getRootDisk(instance);
    await this.#patch(name, { devices: { [device]: { ...disk, size: String(bytes) } } });
  }

  async label(name: string, { description, record }: VolumeLabel): Promise<void> {
    const instance = await findInstance(this.#engine(), name);
    if (instance && instance.config[RECORD_KEY] !== record)
      await this.#patch(name, { description, config: { [RECORD_KEY]: record } });
  }

  async guard(name: string): Promise<void> {
    const instance = await findInstance(this.#engine(), name);
    if (!instance) return;
    const marks = keptMarks(instance);
    if ([KEPT_KEY, CREATED_KEY, DELETE_PROTECTION_KEY].every((key) => instance.config[key] === marks[key])) return;
    // An instance with neither key is not lxpod's, and only happens to have this name.
    if (!getImageName(instance) && !hasContainer(instance)) return;
    await this.#patch(name, { config: marks });
  }

  async unguard(name: string): Promise<void> {
    await this.#patch(name, { config: { [DELETE_PROTECTION_KEY]: 'false' } }).catch(ignoring('not-found'));
  }

  /** The engine keeps a link for each instance, on any pool, so the API is called only if that link is missing. */
  async hasVanished(name: string): Promise<boolean> {
    this.#directory ??= (await inspectInstallation(this.#engine())).directory;
    const link = join(this.#directory, 'containers', instanceDirectoryName(this.#engine(), name));
    const find = this.#vanished.has(name) ? findInstance : findKeptInstance;
    const isThere = (await lstat(link).catch(ignoring('ENOENT'))) ?? (await find(this.#engine(), name));
    if (isThere) this.#vanished.delete(name);
    else this.#vanished.add(name);
    return !isThere;
  }

  async remove(name: string): Promise<void> {
    const instance = await findKeptInstance(this.#engine(), name);
    // The runtime marks a new root just after it gets its PVC. Removing the volume now would leave the root behind.
    if (instance && !isKept(instance) && hasContainer(instance))
      throw new LxpodError('wrong-state', `the instance ${name} still belongs to a container`);
    await deleteKeptInstance(this.#engine(), name);
  }

  #patch(name: string, body: { description?: string; config?: Settings; devices?: object }): Promise<void> {
    return withInstanceLock(name, () => patchInstance(this.#engine(), name, body));
  }
}
