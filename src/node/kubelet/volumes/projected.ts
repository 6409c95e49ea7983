// Computes and writes the files of a `configMap`, `secret`, `downwardAPI` or `projected` volume.
import * as fs from 'node:fs/promises';
import { basename, dirname, join, posix, relative } from 'node:path';
import type * as k8s from '@kubernetes/client-node';
import { ignoring, LxpodError } from '../../../base/errors.ts';
import type { Volume } from '../../../kube/types/core.ts';
import { SET_GROUP_ID } from './safe-access.ts';
import type { VolumeContext } from './types.ts';

type Sources = k8s.V1ProjectedVolumeSource;
/** A file of the volume. Without an `owner`, it belongs to root. */
type Item = { path: string; mode?: number; owner?: number; content: Buffer };
/** The volume's files, by their normalized path. */
type Payload = ReadonlyMap<string, Omit<Item, 'path'> & { mode: number }>;

/** Expresses any of the four kinds as a projected volume. Returns undefined for other kinds. */
export function toProjectedSources({ configMap, secret, downwardAPI, projected }: Volume): Sources | undefined {
  if (configMap) return { defaultMode: configMap.defaultMode, sources: [{ configMap }] };
  if (secret) return { defaultMode: secret.defaultMode, sources: [{ secret: { ...secret, name: secret.secretName } }] };
  if (downwardAPI) return { defaultMode: downwardAPI.defaultMode, sources: [{ downwardAPI }] };
  return projected;
}

/** If two files have the same path, the later one wins. */
export async function collectPayload(volume: Sources, context: VolumeContext): Promise<Payload> {
  const { sources = [], defaultMode = 0o644 } = volume;
  const items = (await Promise.all(sources.map((source) => collectItems(source, context)))).flat();
  const normalize = (path: string): string => posix.normalize(path).replace(/\/$/, '');
  return new Map(items.map(({ path, mode = defaultMode, ...file }) => [normalize(path), { ...file, mode }]));
}

async function collectItems(
  { configMap, secret, downwardAPI, serviceAccountToken }: k8s.V1VolumeProjection,
  { objects, resolveDownward, getToken, user, fsGroup }: VolumeContext,
): Promise<Item[]> {
  if (serviceAccountToken) {
    // As under kubelet, the token gets mode 0600 if the user or the group that must read it is known.
    const mode = user === undefined && fsGroup === undefined ? undefined : 0o600;
    const content = Buffer.from(await getToken(serviceAccountToken));
    return [{ path: serviceAccountToken.path, mode, owner: user, content }];
  }
  if (configMap) {
    const found = await objects.configMap(configMap.name ?? '');
    const values = found && new Map([...decodeData(found.data, 'utf8'), ...decodeData(found.binaryData, 'base64')]);
    return selectKeys(configMap, values, { kind: 'configmap', noKey: 'configmap references non-existent config key' });
  }
  if (secret) {
    const found = await objects.secret(secret.name ?? '');
    const values = found && new Map(decodeData(found.data, 'base64'));
    return selectKeys(secret, values, { kind: 'secret', noKey: 'references non-existent secret key' });
  }
  const items = downwardAPI?.items ?? [];
  return items.map((item) => ({ path: item.path, mode: item.mode, content: Buffer.from(resolveDownward(item)) }));
}

function decodeData(data: Record<string, string> | undefined, encoding: BufferEncoding): [string, Buffer][] {
  return Object.entries(data ?? {}).map(([key, value]) => [key, Buffer.from(value, encoding)]);
}

function selectKeys(
  { name, items, optional }: k8s.V1ConfigMapProjection,
  values: ReadonlyMap<string, Buffer> | undefined,
  messages: { kind: string; noKey: string },
): Item[] {
  if (!values && !optional) throw new LxpodError('not-found', `${messages.kind} "${name}" not found`);
  if (!items?.length) return [...(values ?? [])].map(([path, content]) => ({ path, content }));
  return items.flatMap(({ key, path, mode }) => {
    const content = values?.get(key);
    if (!content && !optional) throw new LxpodError('not-found', `${messages.noKey}: ${key}`);
    return content ? [{ path, mode, content }] : [];
  });
}

// Writes a volume's files in the layout of kubelet's AtomicWriter, which programs that watch their configuration rely
// on. Each top-level name is a symlink through `..data`, and `..data` is a symlink to the current version's directory.
// Renaming `..data` therefore updates every file at once.

const DATA_LINK = '..data';
const NEW_DATA_LINK = '..data_tmp';
const GROUP_READ_MODE = 0o440;

export async function writeAtomically(directory: string, files: Payload, fsGroup: number | undefined): Promise<void> {
  const version = (await findCurrentVersion(directory, files)) ?? (await writeNewVersion(directory, files, fsGroup));
  const names = new Set([...files.keys()].map((path) => path.split('/')[0] ?? path));
  const present = await fs.readdir(directory);
  for (const name of names)
    if (!present.includes(name)) await fs.symlink(`${DATA_LINK}/${name}`, join(directory, name));
  for (const name of present) {
    if (!names.has(name) && name !== DATA_LINK && name !== version)
      await fs.rm(join(directory, name), { recursive: true });
  }
}

/** Returns the name of the current version's directory if it already holds exactly these files. */
async function findCurrentVersion(directory: string, files: Payload): Promise<string | undefined> {
  const current = await fs.realpath(join(directory, DATA_LINK)).catch(ignoring('ENOENT'));
  if (!current) return undefined;
  const entries = (await fs.readdir(current, { recursive: true, withFileTypes: true })).filter((entry) =>
    entry.isFile(),
  );
  if (entries.length !== files.size) return undefined;
  for (const entry of entries) {
    const path = join(entry.parentPath, entry.name);
    if (!files.get(relative(current, path))?.content.equals(await fs.readFile(path))) return undefined;
  }
  return basename(current);
}

async function writeNewVersion(directory: string, files: Payload, fsGroup: number | undefined): Promise<string> {
  const stamp = new Date().toISOString().slice(0, 19).replace(/\D/g, '_');
  const version = await fs.mkdtemp(join(directory, `..${stamp}.`));
  const setAccess = async (path: string, mode: number, groupBits: number): Promise<void> => {
    if (fsGroup !== undefined) await fs.chown(path, -1, fsGroup);
    await fs.chmod(path, fsGroup === undefined ? mode : mode | groupBits);
  };
  try {
    const directories = new Set([version]);
    for (const [name, { content, mode, owner }] of files) {
      const path = join(version, name);
      if (!directories.has(dirname(path))) await fs.mkdir(dirname(path), { recursive: true });
      for (let parent = dirname(path); !directories.has(parent); parent = dirname(parent)) directories.add(parent);
      await fs.writeFile(path, content, { mode: 0o600 });
      if (owner !== undefined) await fs.chown(path, owner, -1);
      await setAccess(path, mode, GROUP_READ_MODE);
    }
    for (const path of directories) await setAccess(path, 0o755, SET_GROUP_ID);
    await fs.rm(join(directory, NEW_DATA_LINK), { force: true });
    await fs.symlink(basename(version), join(directory, NEW_DATA_LINK));
    await fs.rename(join(directory, NEW_DATA_LINK), join(directory, DATA_LINK));
  } catch (error) {
    await fs.rm(version, { recursive: true, force: true });
    throw error;
  }
  return basename(version);
}
