// What objects.mdb holds, and whether all of it is there. Each object has a checksum under a second key, which sorts
// into other pages, so the loss of either is noticed and the object can be named.
import { readFile } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { mendInt64Limits } from '../../kube/manifest/json-text.ts';
import { readLmdbFile } from './lmdb-file.ts';

/** The layout of keys and values. A change that an older lxpod would misread needs a new number. */
export const FORMAT = '2';
/** It has no checksums and no ID, and its large integers are rounded. */
export const FIRST_FORMAT = '1';
export const OBJECTS = 'objects/';
export const DIGESTS = 'digests/';

export interface Contents {
  /** Tells this store, and its copies, from any other. */
  readonly id: string | undefined;
  readonly revision: number;
  /** The text of each object that is whole, by `idOf`. */
  readonly objects: ReadonlyMap<string, Buffer>;
  /** The objects that are known to be missing or changed. */
  readonly lost: readonly string[];
  /** Why the file can't be used as it is. */
  readonly faults: readonly string[];
}

const NAMED_OBJECTS = 5;

export function digestOf(text: string | Buffer): string {
  return crc32(text).toString(16);
}

/** Returns nothing if the file is missing. With `salvage`, it also searches unused pages for copies of lost objects. */
export async function readContents(path: string, { salvage = false } = {}): Promise<Contents | undefined> {
  const bytes = await readFile(path).catch(ignoring('ENOENT'));
  if (!bytes) return undefined;
  const file = readLmdbFile(bytes);
  const records = new Map(file.records.map(({ key, value }) => [key.toString(), value]));
  const [format, id, revision = '1'] = ['format', 'id', 'revision'].map((key) => records.get(key)?.toString());
  if (format !== undefined && Number(format) > Number(FORMAT)) {
    throw new LxpodError('unsupported', `the API's store ${path} has format ${format}; this lxpod reads ${FORMAT}`, {
      hint: 'A newer lxpod wrote it. Upgrade this one.',
    });
  }
  const under = (prefix: string): Map<string, Buffer> =>
    new Map(
      [...records].flatMap(([key, value]) => (key.startsWith(prefix) ? [[key.slice(prefix.length), value]] : [])),
    );
  const [texts, digests] = [under(OBJECTS), under(DIGESTS)];
  const matches = (key: string, text: Buffer): boolean => digests.get(key)?.toString() === digestOf(text);
  const objects = new Map([...texts].filter(([key, text]) => (digests.has(key) ? matches(key, text) : isObject(text))));
  const all = [...new Set([...texts.keys(), ...digests.keys()])];

  const faults = [...new Set(file.faults)].slice(0, NAMED_OBJECTS);
  const suspect = all.filter(
    (key) => !objects.has(key) || (format === FORMAT && faults.length === 0 && !digests.has(key)),
  );
  if (suspect.length > 0) faults.push(`${listed(suspect)} cannot be read`);
  const ownRecords = records.size - texts.size - digests.size;
  const isLaidOut =
    (format === FORMAT ? ownRecords === 3 && id && records.has('revision') : format === FIRST_FORMAT && !id) &&
    /^\d+$/.test(revision);
  if (faults.length === 0 && !isLaidOut) faults.push('its format or its revision is lost');

  if (format === FIRST_FORMAT) {
    for (const [key, text] of objects) objects.set(key, Buffer.from(mendInt64Limits(text.toString())));
  }
  if (salvage) {
    for (const { key, value } of file.remains()) {
      const name = key.toString().slice(OBJECTS.length);
      if (!objects.has(name) && matches(name, value)) objects.set(name, value);
    }
  }
  return { id, revision: Number(revision) || 1, objects, lost: all.filter((key) => !objects.has(key)), faults };
}

/** `idOf` has two slashes in a row for an object with no namespace. */
export function objectTitle(key: string): string {
  return key.replace('//', '/');
}

function listed(keys: readonly string[]): string {
  const more = keys.length - NAMED_OBJECTS;
  return keys.slice(0, NAMED_OBJECTS).map(objectTitle).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

function isObject(text: Buffer): boolean {
  try {
    return typeof (JSON.parse(text.toString()) as { object?: unknown }).object === 'object';
  } catch {
    return false;
  }
}
