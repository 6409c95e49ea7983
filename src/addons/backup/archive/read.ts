// Reads and verifies a backup. Headers and padding must be exactly what lxpod writes, so no byte goes unchecked.
import { createHash } from 'node:crypto';
import { constants } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { Readable } from 'node:stream';

import { errorMessage, hasCode, ignoring, LxpodError } from '../../../base/errors.ts';
import { isObject, type JsonObject, repairInt64Limits, tryParseJson } from '../../../base/json.ts';
import { paddingSize, type TarHeader } from '../../../base/tar/header.ts';
import { readTar } from '../../../base/tar/reader.ts';
import { poolVolumeOf } from '../../../controllers/volume/context.ts';
import { dnsLabel, dnsSubdomain } from '../../../kube/machinery/formats.ts';
import { NAMESPACES, PERSISTENT_VOLUMES, PODS, PVCS } from '../../../kube/types/core.ts';
import { getRootInstance } from '../../../kube/types/kept-roots.ts';
import type { Stored } from '../../../kube/types/meta.ts';
import { displayName, filterByType, findNamed } from '../objects/kinds.ts';
import { validatePacked } from '../tree/pack.ts';
import {
  CHECKSUMS_FILE,
  type Contents,
  CONTENTS_FILE,
  END_OF_ARCHIVE,
  FORMAT,
  HEADER_BYTES,
  memberHeader,
  OBJECTS_FILE,
  treeMembers,
} from './format.ts';

export interface Archive {
  readonly contents: Contents;
  readonly objects: readonly Stored[];
  /** Streams a member's content. Throws at the end if the file has changed since it was verified. */
  read(member: string): AsyncGenerator<Buffer>;
  close(): Promise<void>;
}

interface Member {
  readonly name: string;
  readonly start: number;
  readonly size: number;
  readonly mtime: number;
}

const CHUNK_BYTES = 1 << 20;
const TRUNCATED = 'it is cut short';
/** The limit for members that are read into memory. The API server itself stores at most 256 MiB. */
const MAX_TEXT_MIB = 300;

/** Verifies the whole backup before returning it. Changes nothing on the host. */
export async function openArchive(path: string, signal?: AbortSignal): Promise<Archive> {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const file = await open(path, constants.O_RDONLY | constants.O_NONBLOCK).catch((cause: unknown) => {
    const why = hasCode(cause, 'ENOENT') ? 'there is no such file' : errorMessage(cause);
    throw new LxpodError('invalid', `cannot read ${path}: ${why}`, { cause });
  });
  try {
    await checkFormat(file, path);
    return await load(file, signal).catch((cause: unknown) => {
      signal?.throwIfAborted();
      if (hasCode(cause, 'unavailable')) throw cause;
      const hint = 'Nothing was changed.';
      throw new LxpodError('invalid', `${path} is damaged: ${errorMessage(cause)}`, { cause, hint });
    });
  } catch (error) {
    await file.close();
    throw error;
  }
}

/** Runs first, because a later format may differ in everything after its first member. */
async function checkFormat(file: FileHandle, path: string): Promise<void> {
  if (!(await file.stat()).isFile()) {
    throw new LxpodError('invalid', `${path} is not a plain file`, { hint: 'A backup is read twice: save it first.' });
  }
  const first = await memberAt(file, 0);
  if (first?.name !== CONTENTS_FILE) {
    const hint = 'If it has been compressed or encrypted since, undo that first.';
    throw new LxpodError('invalid', `${path} is not a backup of lxpod, or its start is damaged`, { hint });
  }
  const description = tryParseJson(await readText(first, readMember(file, first)).catch(() => ''));
  const format = isObject(description) ? description.format : undefined;
  if (typeof format === 'number' && format > FORMAT) {
    const hint = 'A newer lxpod wrote it. Upgrade this one.';
    throw new LxpodError('unsupported', `${path} has format ${format}; this lxpod reads ${FORMAT}`, { hint });
  }
}

async function load(file: FileHandle, signal: AbortSignal | undefined): Promise<Archive> {
  const members = await listMembers(file);
  const find = (name: string): Member => {
    const member = members.find((each) => each.name === name);
    if (!member) throw new Error(`it has no ${name}`);
    return member;
  };
  const listed = await readText(find(CHECKSUMS_FILE), readMember(file, find(CHECKSUMS_FILE)));
  const sums = new Map([...listed.matchAll(/^([0-9a-f]{64}) {2}(.+)$/gm)].map(([, sum, name]) => [name, sum]));
  const names = members.slice(0, -1).map(({ name }) => name);
  if (listed !== names.map((name) => `${sums.get(name)}  ${name}\n`).join('')) {
    throw new Error(`${CHECKSUMS_FILE} does not list its members`);
  }

  async function* read(name: string): AsyncGenerator<Buffer> {
    const hash = createHash('sha256');
    for await (const chunk of readMember(file, find(name))) {
      signal?.throwIfAborted();
      hash.update(chunk);
      yield chunk;
    }
    if (hash.digest('hex') !== sums.get(name)) throw new Error(`${name} does not match its checksum`);
  }

  const description = parseObject(await readText(find(CONTENTS_FILE), read(CONTENTS_FILE)), CONTENTS_FILE);
  const lines = (await readText(find(OBJECTS_FILE), read(OBJECTS_FILE))).split('\n').filter(Boolean);
  const parsed = lines.map((line, at) =>
    parseObject(description.format === 1 ? repairInt64Limits(line) : line, `line ${at + 1} of ${OBJECTS_FILE}`),
  );
  const { contents, objects } = validateContents(description, parsed);
  if (!isDeepStrictEqual(names, [CONTENTS_FILE, OBJECTS_FILE, ...treeMembers(contents)]) || sums.size < names.length) {
    throw new Error(`its members are not those that ${CONTENTS_FILE} names`);
  }
  for (const name of treeMembers(contents)) {
    await validatePacked(read(name)).catch(async (cause: unknown) => {
      // Prefer to report a wrong checksum, which is detected only at the member's end.
      for await (const _ of read(name));
      throw hasCode(cause, 'unavailable') ? cause : new Error(`${name}: ${errorMessage(cause)}`, { cause });
    });
  }
  return { contents, objects, read, close: () => file.close() };
}

async function readText({ name, size }: Member, chunks: AsyncIterable<Buffer>): Promise<string> {
  if (size > MAX_TEXT_MIB << 20) throw new Error(`${name} is over ${MAX_TEXT_MIB} MiB`);
  return text(chunks);
}

function parseObject(json: string, where: string): Record<string, unknown> {
  // A parser's error message would quote the text, which may be a Secret.
  const value = tryParseJson(json);
  if (isObject(value)) return value;
  throw new Error(`${where} is not a JSON object`);
}

/** Returns the member whose header is at this offset, or `undefined` unless lxpod wrote that header. */
async function memberAt(file: FileHandle, at: number): Promise<Member | undefined> {
  const header = await bytesAt(file, at, HEADER_BYTES);
  const first = await readTar(Readable.from([header]))
    .next()
    .catch(ignoring('invalid'));
  if (!first || first.done) return undefined;
  const { path: name, size, mtime } = first.value as TarHeader;
  return memberHeader(name, size, mtime).equals(header) ? { name, size, mtime, start: at + HEADER_BYTES } : undefined;
}

/** Throws if the archive's headers, padding or end marker are wrong. */
async function listMembers(file: FileHandle): Promise<Member[]> {
  const { size: total } = await file.stat();
  const members: Member[] = [];
  let at = 0;
  while (members.at(-1)?.name !== CHECKSUMS_FILE) {
    if (at + HEADER_BYTES > total) throw new Error(TRUNCATED);
    const member = await memberAt(file, at);
    if (!member || member.mtime !== (members[0] ?? member).mtime) throw new Error(`the header at byte ${at} is wrong`);
    const end = member.start + member.size;
    at = end + paddingSize(member.size);
    if (at > total) throw new Error(`${TRUNCATED}, inside ${member.name}`);
    if ((await bytesAt(file, end, at - end)).some(Boolean))
      throw new Error(`the padding after ${member.name} is wrong`);
    members.push(member);
  }
  if (at + END_OF_ARCHIVE.length > total) throw new Error(TRUNCATED);
  if (!(await bytesAt(file, at, END_OF_ARCHIVE.length + 1)).equals(END_OF_ARCHIVE))
    throw new Error('there is data after its end');
  return members;
}

async function* readMember(file: FileHandle, { start, size }: Member): AsyncGenerator<Buffer> {
  for (let done = 0; done < size;) {
    const chunk = await bytesAt(file, start + done, Math.min(size - done, CHUNK_BYTES));
    if (chunk.length === 0) throw new Error(TRUNCATED);
    done += chunk.length;
    yield chunk;
  }
}

async function bytesAt(file: FileHandle, position: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read({ buffer: Buffer.allocUnsafe(length), position });
  return buffer.subarray(0, bytesRead);
}

const isNonEmptyString = (value: unknown): value is string => typeof value === 'string' && value !== '';
const fits = (format: typeof dnsLabel, value: unknown): boolean =>
  isNonEmptyString(value) && format(value) === undefined;
const isListOf = (value: unknown, test: (item: unknown) => boolean): boolean =>
  Array.isArray(value) && value.every(test);

/**
 * Checks that backup.json agrees with the objects, and that they stay within its namespace. The API server validates
 * the objects' fields when they are restored.
 */
function validateContents(
  description: JsonObject,
  parsed: readonly JsonObject[],
): { contents: Contents; objects: Stored[] } {
  if (!isContents(description)) throw new Error(`${CONTENTS_FILE} does not describe a backup`);
  const objects = parsed.map((object, at) => {
    if (isStored(object)) return object;
    throw new Error(`line ${at + 1} of ${OBJECTS_FILE} is not an object of the API`);
  });
  const { namespace, claims, roots } = description;
  const stray = objects.find(({ apiVersion, kind, metadata }) =>
    apiVersion === 'v1' && kind === 'Namespace'
      ? metadata.name !== namespace
      : (metadata.namespace ?? namespace) !== namespace,
  );
  if (stray) throw new Error(`${displayName(stray)} is outside the namespace ${namespace}`);
  if (!findNamed(objects, NAMESPACES, namespace)) throw new Error(`it lacks the Namespace ${namespace}`);

  const rootClaims = roots.flatMap(({ claim }) => claim ?? []);
  const savedVolumes = [...claims, ...rootClaims].map((name) => {
    const volume = findNamed(objects, PERSISTENT_VOLUMES, findNamed(objects, PVCS, name)?.spec?.volumeName);
    const onPool = volume && poolVolumeOf(volume);
    if (!onPool || Boolean(onPool.instance) !== rootClaims.includes(name))
      throw new Error(`it has files of the claim ${name}, but not its objects`);
    return volume;
  });
  // A PV without files could name an existing volume on this host, and so cause its deletion.
  const empty = filterByType(objects, PERSISTENT_VOLUMES).find(
    (volume) => (poolVolumeOf(volume) ?? getRootInstance(volume)) && !savedVolumes.includes(volume),
  );
  if (empty) throw new Error(`it has ${displayName(empty)}, but not its files`);
  const orphan = roots.find(({ pod, claim }) => claim === undefined && !findNamed(objects, PODS, pod));
  if (orphan) throw new Error(`it has a root of the Pod ${orphan.pod}, but not the Pod`);
  return { contents: description, objects };
}

function isContents(value: JsonObject): value is JsonObject & Contents {
  const isRoot = (root: unknown): boolean =>
    isObject(root) &&
    fits(dnsSubdomain, root.pod) &&
    fits(dnsLabel, root.container) &&
    typeof root.metaData === 'string' &&
    [root.claim, root.image, root.size].every((each) => each === undefined || typeof each === 'string');
  return (
    (value.format === 1 || value.format === FORMAT) &&
    isNonEmptyString(value.createdAt) &&
    fits(dnsLabel, value.namespace) &&
    isListOf(value.claims, (name) => fits(dnsSubdomain, name)) &&
    isListOf(value.roots, isRoot)
  );
}

function isStored(value: JsonObject): value is JsonObject & Stored {
  const { apiVersion, kind, metadata } = value;
  return (
    isObject(metadata) &&
    [apiVersion, kind, metadata.name, metadata.uid].every(isNonEmptyString) &&
    isListOf(metadata.ownerReferences ?? [], isObject)
  );
}
