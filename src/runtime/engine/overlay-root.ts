// Overlay roots. On a `dir` pool, the engine unpacks the whole image for each instance. An overlay root shares one
// unpacked image (unpacked-images.ts) instead.
//
// The overlay is mounted on the instance's `rootfs`, and hides its own directories there, so the engine and its commands
// see an ordinary root. Its owners are the host's IDs, as in a root that the engine has shifted. A kept root must
// outlast the image and the mount, so one that is kept later is flattened when its container has stopped.
import { existsSync } from 'node:fs';
import { chmod, chown, lstat, mkdir, rename, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import { listDirectory } from '../../base/host/files.ts';
import { parseMountTable } from '../../base/host/mounts.ts';
import { readProcessFile } from '../../base/host/process.ts';
import { runProgram } from '../../base/host/program.ts';
import type { IdMap } from '../config.ts';
import { formatIdRanges, parseEngineIdMap, ROOT_OWNER, toHostOwner } from '../security/user-namespace.ts';
import { BUILT_HELPER, type HelperProcess, spawnHelper } from '../shim/helper.ts';
import { step, type Step } from '../shim/steps.ts';
import type { Engine } from './engine.ts';
import { inspectInstallation, type Installation, instancePath, viaEngineNamespace } from './installation.ts';
import {
  findInstance,
  getRootDisk,
  type Instance,
  type InstanceState,
  instanceUrl,
  patchInstance,
  type Settings,
} from './instance-api.ts';
import { DELETE_PROTECTION_KEY, DISK_ID_MAP_KEY, NEXT_ID_MAP_KEY, OVERLAY_KEY } from './keys.ts';
import { engineHasImage, saveUnpackedImage, unpackedImagePath } from './unpacked-images.ts';

const [LOWER, UPPER, WORK] = ['.lxpod-lower', '.lxpod-upper', '.lxpod-work'];
/** The plain root that is being made, beside `rootfs`. */
const FLAT = 'rootfs.flat';
/** Without `redirect_dir`, a program can't rename a directory that comes from the image. */
const MOUNT_OPTIONS = `lowerdir=${LOWER},upperdir=${UPPER},workdir=${WORK},redirect_dir=on,index=off,metacopy=off`;

/** Returns undefined unless the instance has `OVERLAY_KEY`. */
export async function findOverlayRoot(
  engine: Engine,
  name: string,
  inspect: () => Promise<Installation> = () => inspectInstallation(engine),
): Promise<OverlayRoot | undefined> {
  const instance = await findInstance(engine, name);
  if (!instance || !/^[0-9a-f]{64}$/.test(instance.config[OVERLAY_KEY] ?? '')) return undefined;
  const installation = await inspect();
  return new OverlayRoot(engine, installation, instance, await viaEngineNamespace(installation, '/'));
}

/**
 * The root of an instance that has `OVERLAY_KEY`. A copy of the instance inherits that key with a plain root, so each
 * operation goes by the files that it finds. The caller keeps other changes away from the instance.
 */
export class OverlayRoot {
  readonly #engine: Engine;
  readonly #installation: Installation;
  readonly #instance: Instance;
  /** Leads to the engine's root directory. The two paths below are as the engine sees them. */
  readonly #prefix: string;
  readonly #directory: string;
  readonly #image: string;

  constructor(engine: Engine, installation: Installation, instance: Instance, prefix: string) {
    const [, { pool = '' }] = getRootDisk(instance);
    this.#engine = engine;
    this.#installation = installation;
    this.#instance = instance;
    this.#prefix = prefix;
    this.#directory = instancePath(installation, pool, instance.name);
    this.#image = unpackedImagePath(installation, pool, this.#fingerprint);
  }

  get #fingerprint(): string {
    return this.#instance.config[OVERLAY_KEY] ?? '';
  }

  get #rootfs(): string {
    return join(this.#directory, 'rootfs');
  }

  /** Returns the path by which this process reaches a file in the instance's directory. */
  #own(...names: string[]): string {
    return join(this.#prefix, this.#directory, ...names);
  }

  /** Makes the root that the engine has just unpacked the pool's copy of the image. */
  saveAsImage(): Promise<void> {
    return saveUnpackedImage(this.#own(), join(this.#prefix, this.#image));
  }

  /** Gives an empty instance its root. Where no such overlay can be mounted, it gets a copy of the image's files. */
  async create(): Promise<void> {
    const image = join(this.#prefix, this.#image);
    if (!(await engineHasImage(this.#installation, this.#fingerprint)))
      throw new LxpodError('unavailable', `the image ${this.#fingerprint} has just been deleted`);
    // The engine renders the image's templates into the root at the start.
    const metadata = (await listDirectory(image)).filter((name) => name !== 'rootfs').map((name) => join(image, name));
    await runProgram('cp', ['--archive', ...metadata, this.#own()]);

    const idMap = this.#instance.config[NEXT_ID_MAP_KEY] ?? '[]';
    const config = { 'volatile.apply_template': 'create' };
    try {
      await this.#makeDirectories(parseEngineIdMap(idMap));
      await this.#mount(NEXT_ID_MAP_KEY);
    } catch (error) {
      if (!hasCode(error, 'failed')) throw error;
      await removeDirectory(this.#own('rootfs'));
      await copyMissingFiles(join(image, 'rootfs'), this.#own('rootfs'));
      return this.#configure({ ...config, [OVERLAY_KEY]: '' });
    }
    // The engine can't delete an instance with a mount in it, and would fail halfway.
    await this.#configure({ ...config, [DISK_ID_MAP_KEY]: idMap, [DELETE_PROTECTION_KEY]: 'true' });
  }

  /** Runs `read`, which needs no lock, with the whole root in place. Throws if the root was taken apart meanwhile. */
  async whileMounted(read: () => Promise<void>): Promise<void> {
    await this.#ensureMounted();
    const wasMounted = this.#countMounts() > 0;
    await read();
    if (existsSync(this.#own(FLAT)) || (wasMounted && this.#countMounts() === 0)) {
      const message = `the container in ${this.#instance.name} was replaced while its root was being read`;
      throw new LxpodError('unavailable', message, { hint: 'Try again.' });
    }
  }

  /** Mounts the overlay again if it is gone, as after the host has restarted. */
  async #ensureMounted(): Promise<void> {
    if (!(await this.#showsLayers())) return;
    // The kernel allows an upper directory only one overlay, and a running container still has the first.
    const { pid } = await this.#engine.call<InstanceState>('GET', `${instanceUrl(this.#instance.name)}/state`);
    if (pid > 0) {
      const message = `${this.#engine.title} has lost sight of the root of ${this.#instance.name} until that restarts`;
      throw new LxpodError('unavailable', message);
    }
    await this.#mount(DISK_ID_MAP_KEY);
  }

  /**
   * LXD 5 begins each start by detaching one mount from `rootfs`, for shiftfs's sake. This gives it one to spare, and
   * another for the start in a user's `restart`.
   */
  async prepareStart(): Promise<void> {
    await this.#ensureMounted();
    const mounts = this.#engine.kind === 'lxd' ? this.#countMounts() : 0;
    if (mounts === 1 || mounts === 2)
      await this.#inEngineNamespace(Array.from({ length: 3 - mounts }, () => step.bind(this.#rootfs, this.#rootfs)));
  }

  async unmount(): Promise<void> {
    const steps = Array.from({ length: this.#countMounts() }, () => step.unmount(this.#rootfs));
    if (steps.length > 0) await this.#inEngineNamespace(steps);
  }

  /**
   * Turns the root of a stopped instance into a plain directory. The container's own files are linked, and only the
   * image's are copied. If this is interrupted, the next call finishes it.
   */
  async flatten(): Promise<void> {
    const [rootfs, flat, layers] = [this.#own('rootfs'), this.#own(FLAT), this.#own('rootfs.layers')];
    await this.unmount();
    if (await this.#showsLayers()) {
      await removeDirectory(flat);
      await runProgram('cp', ['--recursive', '--link', '--no-dereference', join(rootfs, UPPER), flat]);
      // These are the whiteouts, which stand for deleted files.
      await runProgram('find', [flat, '-type', 'c', '-delete']);
      await this.#mount(DISK_ID_MAP_KEY);
      await copyMissingFiles(rootfs, flat);
      await runProgram('sync', ['--file-system', flat]);
      await this.unmount();
      await rename(rootfs, layers);
    }
    if (existsSync(flat) && !existsSync(rootfs)) await rename(flat, rootfs);
    await runProgram('sync', [this.#own()]);
    await removeDirectory(layers);
    await this.#configure({ [OVERLAY_KEY]: '' });
  }

  #configure(config: Settings): Promise<void> {
    return patchInstance(this.#engine, this.#instance.name, { config });
  }

  #countMounts(): number {
    const { daemon, directory } = this.#installation;
    const table = readProcessFile(daemon.pid, 'mountinfo');
    if (!table) throw new LxpodError('unavailable', `${this.#engine.title} has stopped`);
    // The table has real paths, and the engine's directory may be a link.
    return parseMountTable(table).filter(({ point }) => point.endsWith(this.#rootfs.slice(directory.length))).length;
  }

  /** Whether `rootfs` holds the directories of an overlay that is not mounted. */
  async #showsLayers(): Promise<boolean> {
    const found = [LOWER, UPPER, WORK].map((name) => lstat(this.#own('rootfs', name)).catch(ignoring('ENOENT')));
    return (await Promise.all(found)).every((each) => each?.isDirectory()) && this.#countMounts() === 0;
  }

  async #makeDirectories(idMap: IdMap): Promise<void> {
    for (const name of [LOWER, UPPER, WORK]) await mkdir(this.#own('rootfs', name), { recursive: true });
    // overlayfs takes the root's owner and mode from the upper directory.
    const { uid, gid } = toHostOwner(idMap, ROOT_OWNER);
    await chown(this.#own('rootfs', UPPER), uid, gid);
    await chmod(this.#own('rootfs', UPPER), (await stat(join(this.#prefix, this.#image, 'rootfs'))).mode);
  }

  /** The image is ID-mapped, which takes a user namespace with the map. That is needed only until the mount is made. */
  #mount(idMapKey: string): Promise<void> {
    const { uids, gids } = parseEngineIdMap(this.#instance.config[idMapKey] ?? '[]');
    const [rootfs, lower] = [this.#rootfs, join(this.#rootfs, LOWER)];
    return withHelper(async (mapper) => {
      const [pid] = await mapper.run([step.detach({}), step.newUserNamespace(0)]);
      const chooseMap = [
        step.write(`/proc/${pid}/uid_map`, formatIdRanges(uids)),
        step.write(`/proc/${pid}/gid_map`, formatIdRanges(gids)),
        step.userNamespace(Number(pid)),
      ];
      const mount = [
        step.chdir(rootfs),
        step.bind(join(this.#image, 'rootfs'), lower, { idmap: true, ro: true }),
        step.overlay(rootfs, MOUNT_OPTIONS),
        // The working directory is still the one that the overlay hides.
        step.unmount(LOWER),
      ];
      await this.#inEngineNamespace(mount, chooseMap).catch(async (error: unknown) => {
        await this.#inEngineNamespace([step.unmount(lower)]).catch(ignoring('failed'));
        throw error;
      });
    });
  }

  /** Under LXD's snap, the pools are mounted only in the engine's mount namespace. */
  #inEngineNamespace(steps: readonly Step[], onHost: readonly Step[] = []): Promise<void> {
    const enter = this.#prefix === '/' ? [] : [step.target(this.#installation.daemon), step.enter('mnt')];
    return withHelper((helper) => helper.run([...onHost, ...enter, ...steps]));
  }
}

async function withHelper(use: (helper: HelperProcess) => Promise<unknown>): Promise<void> {
  const helper = spawnHelper([BUILT_HELPER, 'helper']);
  await use(helper).finally(() => helper.close());
}

function copyMissingFiles(source: string, target: string): Promise<unknown> {
  return runProgram('cp', ['--archive', '--update', '--reflink=auto', '--no-target-directory', source, target]);
}

function removeDirectory(path: string): Promise<unknown> {
  return runProgram('rm', ['-rf', '--one-file-system', path]);
}
