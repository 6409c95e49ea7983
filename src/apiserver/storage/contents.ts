// Reads objects.mdb and checks that it is complete. Each object's checksum is stored under a second key, which sorts
// into other pages. If a page is lost, the surviving key reveals the loss and names the object.
import { readFile } from 'node:fs/promises';
import { crc32 } from 'node:zlib';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { parseJson, repairInt64Limits, stringifyJson, tryParseJson } from '../../base/json.ts';
import { type CertificateSigningRequest, CSRS } from '../../kube/types/certificates.ts';
import { omitEmpty } from '../../kube/types/meta.ts';
import { readLmdbFile } from './lmdb-file.ts';

/** The version of the layout of keys and values. A change that an older lxpod would misread needs a new number. */
export const FORMAT = '2';
/** The format of version 0.2.0. It has no checksums and no ID, and its large integers are rounded. */
const FIRST_FORMAT = '1';
export const OBJECT_PREFIX = 'objects/';
export const DIGEST_PREFIX = 'digests/';

export interface StoreContents {
  /** Distinguishes this store and its copies from any other store. */
  readonly id: string | undefined;
  readonly revision: number;
  /** The text of each intact object, by storage key. */
  readonly objects: ReadonlyMap<string, Buffer>;
  /** The storage keys of the objects that are known to be missing or corrupt. */
  readonly lost: readonly string[];
  /** Why the file can't be used as it is. Empty if it is intact. */
  readonly problems: readonly string[];
}

const MAX_LISTED = 5;

export function checksum(text: string | Buffer): string {
  return crc32(text).toString(16);
}

/**
 * Returns `undefined` if the file is missing. With `salvage`, it also searches unused pages for copies of lost objects.
 */
export async function readContents(path: string, { salvage = false } = {}): Promise<StoreContents | undefined> {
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
  const withPrefix = (prefix: string): Map<string, Buffer> =>
    new Map(
      [...records].flatMap(([key, value]) => (key.startsWith(prefix) ? [[key.slice(prefix.length), value]] : [])),
    );
  const [texts, digests] = [withPrefix(OBJECT_PREFIX), withPrefix(DIGEST_PREFIX)];
  const matches = (key: string, text: Buffer): boolean => digests.get(key)?.toString() === checksum(text);
  const objects = new Map(
    [...texts].filter(([key, text]) => (digests.has(key) ? matches(key, text) : holdsObject(text))),
  );
  const all = [...new Set([...texts.keys(), ...digests.keys()])];

  const problems = [...new Set(file.problems)].slice(0, MAX_LISTED);
  const suspect = all.filter(
    (key) => !objects.has(key) || (format === FORMAT && problems.length === 0 && !digests.has(key)),
  );
  if (suspect.length > 0) problems.push(`${abbreviate(suspect)} cannot be read`);
  const metaRecords = records.size - texts.size - digests.size;
  const hasValidLayout =
    (format === FORMAT ? metaRecords === 3 && id && records.has('revision') : format === FIRST_FORMAT && !id) &&
    /^\d+$/.test(revision);
  if (problems.length === 0 && !hasValidLayout) problems.push('its format or its revision is lost');

  if (format === FIRST_FORMAT) {
    for (const [key, text] of objects) objects.set(key, Buffer.from(upgradeRecord(key, text.toString())));
  }
  if (salvage) {
    for (const { key, value } of file.staleRecords()) {
      const name = key.toString().slice(OBJECT_PREFIX.length);
      if (!objects.has(name) && matches(name, value)) objects.set(name, value);
    }
  }
  return { id, revision: Number(revision) || 1, objects, lost: all.filter((key) => !objects.has(key)), problems };
}

/**
 * Converts a record of the first format. There, a client could write any requester and any approval into a
 * CertificateSigningRequest, so one that has no certificate yet loses both, and waits for a real approval.
 */
function upgradeRecord(key: string, stored: string): string {
  const text = repairInt64Limits(stored);
  if (!key.startsWith(`${CSRS}/`)) return text;
  const record = parseJson(text) as { object: CertificateSigningRequest };
  const { spec, status } = record.object;
  if (status?.certificate) return text;
  const conditions = omitEmpty(status?.conditions?.filter(({ type }) => type !== 'Approved') ?? []);
  const noRequester = { username: undefined, uid: undefined, groups: undefined, extra: undefined };
  return stringifyJson({
    ...record,
    object: { ...record.object, spec: { ...spec, ...noRequester }, status: { conditions } },
  });
}

/** Formats a storage key for messages, without the empty namespace of a cluster-scoped object. */
export function displayName(key: string): string {
  return key.replace('//', '/');
}

function abbreviate(keys: readonly string[]): string {
  const more = keys.length - MAX_LISTED;
  return keys.slice(0, MAX_LISTED).map(displayName).join(', ') + (more > 0 ? ` and ${more} more` : '');
}

function holdsObject(text: Buffer): boolean {
  return typeof (tryParseJson(text.toString()) as { object?: unknown } | undefined)?.object === 'object';
}
