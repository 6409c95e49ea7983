import { createHash } from 'node:crypto';
import type { FileHandle } from 'node:fs/promises';
import { stringifyJson } from '../../../base/json.ts';
import { paddingSize } from '../../../base/tar/header.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import {
  CHECKSUMS_FILE,
  type Contents,
  CONTENTS_FILE,
  END_OF_ARCHIVE,
  HEADER_BYTES,
  memberHeader,
  OBJECTS_FILE,
  treeMembers,
} from './format.ts';

type Chunks = AsyncIterable<Buffer> | Iterable<Buffer>;

interface Backup {
  readonly contents: Contents;
  readonly objects: readonly KubeObject[];
  /** Returns the packed files of a PVC or a root, given the member's name. */
  readonly pack: (member: string) => Chunks;
}

/** Writes to an empty file, and returns its size. */
export async function writeArchive(file: FileHandle, { contents, objects, pack }: Backup): Promise<number> {
  const mtime = Date.parse(contents.createdAt) / 1000;
  let end = 0;
  let sums = '';

  const writeAt = async (bytes: Buffer, at: number): Promise<number> => {
    for (let done = 0; done < bytes.length;) done += (await file.write(bytes, done, undefined, at + done)).bytesWritten;
    return bytes.length;
  };
  const addMember = async (name: string, chunks: Chunks): Promise<void> => {
    const hash = createHash('sha256');
    const start = end + HEADER_BYTES;
    let size = 0;
    for await (const chunk of chunks) {
      hash.update(chunk);
      size += await writeAt(chunk, start + size);
    }
    await writeAt(memberHeader(name, size, mtime), end);
    end = start + size + (await writeAt(Buffer.alloc(paddingSize(size)), start + size));
    sums += `${hash.digest('hex')}  ${name}\n`;
  };

  await addMember(CONTENTS_FILE, [Buffer.from(`${stringifyJson(contents, undefined, 2)}\n`)]);
  await addMember(OBJECTS_FILE, linesOf(objects));
  for (const member of treeMembers(contents)) await addMember(member, pack(member));
  await addMember(CHECKSUMS_FILE, [Buffer.from(sums)]);
  return end + (await writeAt(END_OF_ARCHIVE, end));
}

function* linesOf(objects: readonly KubeObject[]): Generator<Buffer> {
  for (const object of objects) yield Buffer.from(`${stringifyJson(object)}\n`);
}
