// Root volumes: volumes that are mounted at `/`. The volume's top directory is the container's root, with owners as the
// container sees them, so it boots with any ID map and on either engine. lxpod's own files are in `.lxpod`, which is masked:
//
//   lock        held by the container's shim, or by the process that fills the volume
//   root.json   the image that the volume was filled from
//   draft-ID/   a copy of the image that is in progress
//   complete/   a finished copy, whose entries are being moved to the top
import { statSync } from 'node:fs';
import { chmod, chown, mkdir, rename, rm, rmdir, stat } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { settleAll } from '../../base/concurrency.ts';
import { errorMessage, hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import { listDirectory } from '../../base/host/files.ts';
import { runProgram } from '../../base/host/program.ts';
import { decodeRecord, writeRecord } from '../../base/state/record.ts';
import { type ContainerConfig, isAtRoot, type Mount, ROOT_METADATA_DIRECTORY } from '../config.ts';
import { idleLxc } from '../engine/lxc-config.ts';
import type { Image, SystemImage } from '../images.ts';
import type { RootOrigin } from '../runtime.ts';
import type { HelperProcess } from '../shim/helper.ts';
import { decodeFileContent, step } from '../shim/steps.ts';
import { containerPaths } from '../store/container-paths.ts';
import type { ContainerRecord, SandboxRecord } from '../store/records.ts';
import type { Context } from './context.ts';
import { templateSettings } from './instance-plan.ts';

type RootMount = Mount & { readonly source: string };

const [LOCK, RECORD, DRAFT, COMPLETE] = ['lock', 'root.json', 'draft-', 'complete'];
const FORMAT = 1;
/** A volume that has only these entries counts as empty. */
const IGNORED_ENTRIES = [ROOT_METADATA_DIRECTORY, 'lost+found'];
/** Where cloud-init stores the instance ID that it last ran for. */
const CLOUD_INIT_ID = 'var/lib/cloud/data/instance-id';

/** Returns the mount at `/`, if there is one. Throws if that mount can't hold a root. */
export function findRootMount({ mounts = [] }: Pick<ContainerConfig, 'mounts'>): RootMount | undefined {
  const [mount, second] = mounts.filter(isAtRoot);
  if (!mount) return undefined;
  const { source, readOnly, propagation = 'private' } = mount;
  if (second) throw invalidRootVolume('another volume is mounted there too');
  if (typeof source !== 'string' || readOnly)
    throw invalidRootVolume('it is read-only. readOnlyRootFilesystem keeps a container from writing to its root');
  if (propagation !== 'private') throw invalidRootVolume('a root takes no mountPropagation');
  return { ...mount, source };
}

export async function readVolumeOrigin(context: Context, mount: RootMount): Promise<RootOrigin | undefined> {
  const found = await stat(mount.source).catch(ignoring('ENOENT'));
  if (!found) return undefined;
  if (!found.isDirectory()) throw invalidRootVolume(`${mount.source} is not a directory`);
  const path = pathIn(mount, ROOT_METADATA_DIRECTORY, RECORD);
  const [value] = await context.spawner.runSteps([step.root(mount.source), step.read(path)]);
  return decodeOrigin(decodeFileContent(value), join(mount.source, path));
}

/** Has the helper lock the root until it exits. It is a file lock, so it holds on every host that shares the volume. */
export async function lockRootVolume(helper: HelperProcess, mount: RootMount): Promise<void> {
  const path = pathIn(mount, ROOT_METADATA_DIRECTORY, LOCK);
  const [lock] = await helper.run([step.root(mount.source), step.lock(path), step.root('/')]);
  if (lock !== 'taken') throw rootInUseError();
}

export function rootInUseError(): LxpodError {
  const message = 'the volume at / is the root of another container, and this one starts when that has stopped';
  return new LxpodError('unavailable', message, { hint: 'A Deployment with such a root needs the strategy Recreate.' });
}

/** Fills the container's root volume, if it has an empty one. Returns its cloud-init ID, if cloud-init has run. */
export async function prepareRootVolume(
  context: Context,
  sandbox: SandboxRecord,
  container: ContainerRecord,
  image: Image,
): Promise<string | undefined> {
  const { config } = container;
  const mount = findRootMount(config);
  if (!mount || image.kind !== 'system') return undefined;
  const staging = join(containerPaths(context, container.id).staging, 'volume');
  await mkdir(mount.source, { recursive: true });
  const helper = await context.spawner.start('helper');
  try {
    // Other containers may share the volume, and must not be able to redirect these writes with a link.
    await helper.run([step.bind(mount.source, staging, { subPath: mount.subPath, nodev: true, nosymfollow: true })]);
    const hasOrigin = (await readVolumeOrigin(context, mount)) !== undefined;
    if (!hasOrigin) await checkEmptyOrSystemRoot(staging);
    await lockRootVolume(helper, mount);
    await populate(staging, {
      hasOrigin,
      origin: { image: config.imageName ?? config.image, imageId: image.id },
      copy: (directory) => copyImage(context, { sandbox, container, image, directory }),
    });
    const [id] = await helper.run([step.root(mount.source), step.read(pathIn(mount, CLOUD_INIT_ID))]);
    return /^[\w.:-]{1,512}$/.exec(decodeFileContent(id).trim())?.[0];
  } finally {
    helper.close();
    await context.spawner.runSteps([step.tryUnmount([staging])]);
  }
}

/** Keeps a system from scattering its files among the data of a volume that was mounted at `/` by mistake. */
async function checkEmptyOrSystemRoot(top: string): Promise<void> {
  const [own, host] = [statSync(top), statSync('/')];
  if (own.dev === host.dev && own.ino === host.ino) throw invalidRootVolume("it is the host's own root");
  const names = await listContent(top);
  const isSystem = names.includes('etc') && (names.includes('usr') || names.includes('bin'));
  const isInterrupted = (await listDirectory(join(top, ROOT_METADATA_DIRECTORY))).includes(COMPLETE);
  if (names.length === 0 || isSystem || isInterrupted) return;
  const example = JSON.stringify(names[0]);
  throw invalidRootVolume(`it is neither empty nor a system's root, as it has ${example} but no /etc and /usr`);
}

/** One rename commits the copy. Before it, the volume counts as empty. After it, the next attempt finishes the move. */
async function populate(
  top: string,
  { hasOrigin, origin, copy }: { hasOrigin: boolean; origin: RootOrigin; copy: (directory: string) => Promise<void> },
): Promise<void> {
  const own = join(top, ROOT_METADATA_DIRECTORY);
  const complete = join(own, COMPLETE);
  const leftovers = await listDirectory(own);
  for (const name of leftovers.filter((each) => each.startsWith(DRAFT)))
    await rm(join(own, name), { recursive: true, force: true, maxRetries: 5 });

  const isInterrupted = leftovers.includes(COMPLETE);
  const isEmpty = !isInterrupted && (await listContent(top)).length === 0;
  if (isEmpty && hasOrigin) {
    // Because of the record, the caller has assumed the old image, which may be gone or no longer the one wanted.
    await rm(join(own, RECORD));
    const message = 'the volume at / has been emptied, so the next attempt fills it from the image';
    throw new LxpodError('unavailable', message);
  }
  if (isEmpty) {
    // The name is unique, because a killed daemon's `cp` may still be writing to an earlier draft.
    const draft = join(own, DRAFT + crypto.randomUUID());
    try {
      await mkdir(draft);
      await copy(draft);
      await runProgram('sync', ['--file-system', draft]);
    } catch (cause) {
      // At its quota, btrfs can refuse even a removal. The next attempt repeats it.
      await rm(draft, { recursive: true, force: true }).catch(ignoring('EDQUOT', 'ENOSPC'));
      const reason = errorMessage(cause).split('\n')[0]?.replaceAll(`${draft}/.`, '');
      throw new LxpodError('failed', `cannot fill the volume at / from ${origin.image}: ${reason}`, { cause });
    }
    await rename(draft, complete);
  }
  if (!hasOrigin) await writeRecord(join(own, RECORD), FORMAT, origin, { durable: true });
  if (!isEmpty && !isInterrupted) return;

  for (const name of await listContent(complete)) await rename(join(complete, name), join(top, name));
  const { uid, gid, mode } = await stat(complete);
  await chown(top, uid, gid);
  await chmod(top, mode);
  for (const name of IGNORED_ENTRIES) await rm(join(complete, name), { recursive: true, force: true });
  await rmdir(complete);
}

/**
 * Copies a system image's files out of the engine, from a temporary instance. The engine renders an image's templates,
 * which carry cloud-init's data, only when an instance starts, and mounts a ZFS or LVM volume only while one runs.
 *
 * The instance runs nothing from the image: its first process is the native helper, which only sleeps. It has the
 * container's name and ID, so after a crash it is removed with the unfinished container.
 */
async function copyImage(
  context: Context,
  options: { sandbox: SandboxRecord; container: ContainerRecord; image: SystemImage; directory: string },
): Promise<void> {
  const { sandbox, container, image, directory } = options;
  const settings = await templateSettings(context, sandbox, container);
  const { instances, spawner } = context;
  const [engine, pool] = await settleAll(instances.installation(), instances.pool());
  const instance = {
    name: container.instance,
    source: { type: 'image', fingerprint: image.fingerprint },
    profiles: [],
    // Without a user namespace, the files keep the owners that they have in the image.
    config: {
      ...settings,
      'security.privileged': 'true',
      'boot.autostart': 'false',
      'raw.lxc': idleLxc({ engine, helperPath: spawner.helperPath }),
    },
    devices: { root: { type: 'disk', path: '/', pool } },
  };
  try {
    await instances.create(container.id, instance, { unpacks: true });
    await instances.start(container);
    const { pid } = await instances.state(container);
    await runProgram('cp', ['--archive', '--one-file-system', `/proc/${pid}/root/.`, directory]);
  } finally {
    await instances.remove(container);
  }
}

/** Any writer of the volume can forge the record, so an invalid one counts as missing. */
function decodeOrigin(text: string, path: string): RootOrigin | undefined {
  try {
    const { image, imageId } = decodeRecord<Record<string, unknown>>(text, path, FORMAT);
    const isValid = typeof image === 'string' && /^[!-~]{1,1024}$/.test(image) && typeof imageId === 'string';
    return isValid && /^sha256:[0-9a-f]{64}$/.test(imageId) ? { image, imageId } : undefined;
  } catch (error) {
    if (hasCode(error, 'invalid')) return undefined;
    throw error;
  }
}

function pathIn({ subPath = '' }: RootMount, ...names: string[]): string {
  return posix.join('/', subPath, ...names);
}

async function listContent(directory: string): Promise<string[]> {
  return (await listDirectory(directory)).filter((name) => !IGNORED_ENTRIES.includes(name));
}

function invalidRootVolume(reason: string): LxpodError {
  return new LxpodError('invalid', `the volume at / cannot be a root: ${reason}`);
}
