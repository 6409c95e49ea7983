// Records are lxpod's state files: JSON with a format version, replaced atomically.
import { randomBytes } from 'node:crypto';
import { renameSync, writeFileSync } from 'node:fs';
import { rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { LxpodError } from '../errors.ts';
import { listDirectory, readSmallFile } from '../host/files.ts';
import { stringifyJson, tryParseJson } from '../json.ts';

interface WriteOptions {
  readonly mode?: number;
  /** Flushes the file to disk. Set it only for data that must survive a power failure. */
  readonly durable?: boolean;
}

/** Replaces a file by a rename, so that a reader sees either the old content or the new. */
export async function writeAtomically(
  path: string,
  content: string | Uint8Array,
  options: WriteOptions = {},
): Promise<void> {
  const tempFile = `${path}.${randomBytes(4).toString('hex')}.draft`;
  try {
    const mode = options.mode ?? 0o600;
    // Without a flush, the synchronous calls take less time than a trip to the thread pool.
    if (options.durable) await writeFile(tempFile, content, { mode, flush: true });
    else writeFileSync(tempFile, content, { mode });
    renameSync(tempFile, path);
  } catch (error) {
    await rm(tempFile, { force: true });
    throw error;
  }
}

/** Removes a file, and the temporary files of writers that were killed. No other process may be writing the file. */
export async function removeWithTempFiles(path: string): Promise<void> {
  const names = await listDirectory(dirname(path));
  const tempFiles = names.filter((name) => name.replace(/\.[0-9a-f]{8}\.draft$/, '/') === `${basename(path)}/`);
  for (const name of [...tempFiles, basename(path)]) await rm(join(dirname(path), name), { force: true });
}

/** Stores `value` as JSON, with the version of its format. */
export function writeRecord(path: string, format: number, value: object, options?: WriteOptions): Promise<void> {
  return writeAtomically(path, `${stringifyJson({ format, value })}\n`, options);
}

/**
 * Reads a record, or returns `undefined` if the file is missing. Throws `invalid` if it is damaged, and `unsupported`
 * if its format is newer. An older format is returned as it is, so a new format may only add optional fields.
 */
export async function readRecord<T extends object>(path: string, format: number): Promise<T | undefined> {
  const text = readSmallFile(path);
  return text === undefined ? undefined : decodeRecord<T>(text, path, format);
}

/** Like `readRecord`, for the text of the file at `path`. */
export function decodeRecord<T extends object>(text: string, path: string, format: number): T {
  const record = tryParseJson(text) as { format?: number; value?: T } | null | undefined;
  if (!record?.value)
    throw new LxpodError('invalid', `the record ${path} is damaged`, {
      hint: 'Put a copy back. Or delete it, and lxpod makes a new one.',
    });
  if (!record.format || record.format > format) {
    throw new LxpodError('unsupported', `the record ${path} has format ${record.format}; this lxpod reads ${format}`, {
      hint: 'A newer lxpod wrote it. Upgrade this one.',
    });
  }
  return record.value;
}
