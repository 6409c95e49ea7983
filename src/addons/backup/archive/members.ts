// Finds an archive's members. Whatever lies between them must be just what lxpod writes, so no byte goes unchecked.
import type { FileHandle } from 'node:fs/promises';
import { Readable } from 'node:stream';
import { ignoring } from '../../../base/errors.ts';
import { type TarHeader, paddingSize } from '../../../base/tar/header.ts';
import { readTar } from '../../../base/tar/reader.ts';
import { END_OF_ARCHIVE, HEADER_BYTES, memberHeader, CHECKSUMS_FILE } from './format.ts';

export interface Member {
  readonly name: string;
  readonly start: number;
  readonly size: number;
  readonly mtime: number;
}

const CHUNK_BYTES = 1 << 20;
const TRUNCATED = 'it is cut short';

/** Nothing unless one of lxpod's headers is there. */
export async function memberAt(file: FileHandle, at: number): Promise<Member | undefined> {
  const header = await bytesAt(file, at, HEADER_BYTES);
  const first = await readTar(Readable.from([header]))
    .next()
    .catch(ignoring('invalid'));
  if (!first || first.done) return undefined;
  const { path: name, size, mtime } = first.value as TarHeader;
  return memberHeader(name, size, mtime).equals(header) ? { name, size, mtime, start: at + HEADER_BYTES } : undefined;
}

/** Throws what is wrong with the archive's frame. */
export async function listMembers(file: FileHandle): Promise<Member[]> {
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

export async function* readMember(file: FileHandle, { start, size }: Member): AsyncGenerator<Buffer> {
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
