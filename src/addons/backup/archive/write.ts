import { createHash } from 'node:crypto';
import { type FileHandle, writeFile } from 'node:fs/promises';
import { stringifyJson } from '../../../base/json.ts';
import { paddingSize } from '../../../base/tar/header.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import type { Cipher } from './encryption.ts';
import {
  CHECKSUMS_FILE,
  type Contents,
  CONTENTS_FILE,
  END_OF_ARCHIVE,
  HEADER_BYTES,
  memberHeader,
  OBJECTS_FILE,
  partName,
  treeMembers,
} from './format.ts';

type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

interface Backup {
  readonly contents: Contents;
  readonly objects: readonly KubeObject[];
  /** Returns the packed files of a volume or a root, given the member's name. */
  readonly pack: (member: string) => Chunks;
}

/** The parts of an encrypted backup's trees have about this size. One at a time is in memory. */
const PART_BYTES = 32 << 20;

/**
 * Writes to an empty file. A tree's size is known only at its end, so its header is written last. An encrypted file
 * can't be changed afterwards, so there a large tree is split into parts instead.
 */
export async function writeArchive(file: FileHandle, backup: Backup, encrypt?: Cipher): Promise<void> {
  const { contents, objects, pack } = backup;
  const mtime = Date.parse(contents.createdAt) / 1000;
  const lateHeaders = new Map<number, Buffer>();
  let position = 0;
  let sums = '';

  async function* member(name: string, chunks: Chunks): AsyncGenerator<Buffer> {
    const knownSize = Array.isArray(chunks) ? sizeOf(chunks as Buffer[]) : undefined;
    yield memberHeader(name, knownSize ?? 0, mtime);
    const hash = createHash('sha256');
    let size = 0;
    for await (const chunk of chunks) {
      hash.update(chunk);
      size += chunk.length;
      yield chunk;
    }
    yield Buffer.alloc(paddingSize(size));
    if (knownSize === undefined) lateHeaders.set(position, memberHeader(name, size, mtime));
    position += HEADER_BYTES + size + paddingSize(size);
    sums += `${hash.digest('hex')}  ${name}\n`;
  }

  async function* inParts(name: string, chunks: Chunks): AsyncGenerator<Buffer> {
    let [part, size, index] = [[] as Buffer[], 0, 0];
    for await (const chunk of chunks) {
      if (size >= PART_BYTES) {
        yield* member(partName(name, index++), part);
        [part, size] = [[], 0];
      }
      part.push(chunk);
      size += chunk.length;
    }
    yield* member(index > 0 ? partName(name, index) : name, part);
  }

  async function* archive(): AsyncGenerator<Buffer> {
    yield* member(CONTENTS_FILE, [Buffer.from(`${stringifyJson(contents, undefined, 2)}\n`)]);
    yield* member(OBJECTS_FILE, [Buffer.from(objects.map((object) => `${stringifyJson(object)}\n`).join(''))]);
    for (const name of treeMembers(contents)) yield* (encrypt ? inParts : member)(name, pack(name));
    yield* member(CHECKSUMS_FILE, [Buffer.from(sums)]);
    yield END_OF_ARCHIVE;
  }

  const bytes = archive();
  // Ending the generator ends the programs that pack a tree, before their snapshot is deleted.
  await writeFile(file, encrypt?.(bytes) ?? bytes).finally(() => bytes.return(undefined));
  for (const [at, header] of lateHeaders) await file.write(header, 0, header.length, at);
}

function sizeOf(chunks: readonly Buffer[]): number {
  return chunks.reduce((sum, { length }) => sum + length, 0);
}
