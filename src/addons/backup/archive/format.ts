// A backup is a plain tar archive, so that its data can be got at without lxpod:
//
//   backup.json                    the format's version, and what follows
//   objects.jsonl                  the API's objects, one a line
//   claims/CLAIM.tar.zst           a claim's files
//   roots/POD/CONTAINER.tar.zst    a kept root's files
//   SHA256SUMS                     of all the above, as sha256sum writes them
import { BLOCK_SIZE, emptyHeader, TYPE_FLAG } from '../../../base/tar/header.ts';
import { encodeHeader } from '../../../base/tar/writer.ts';

export const FORMAT = 2;
export const [CONTENTS_FILE, OBJECTS_FILE, CHECKSUMS_FILE] = ['backup.json', 'objects.jsonl', 'SHA256SUMS'] as const;
export const END_OF_ARCHIVE = Buffer.alloc(2 * BLOCK_SIZE);

export interface SavedRoot {
  readonly pod: string;
  readonly container: string;
  /** What cloud-init knows the root by. */
  readonly metaData: string;
  /** Its claim, and the name of the image that it came from. Format 1 has neither, and has the root's Pod instead. */
  readonly claim?: string;
  readonly image?: string;
  /** Its quota, in the engines' notation. */
  readonly size?: string;
}

export interface Contents {
  readonly format: number;
  /** The version that wrote it. */
  readonly lxpod: string;
  readonly createdAt: string;
  readonly namespace: string;
  /** Those whose files are in the archive. */
  readonly claims: readonly string[];
  readonly roots: readonly SavedRoot[];
}

export const claimMember = (name: string): string => `claims/${name}.tar.zst`;
export const rootMember = ({ pod, container }: Pick<SavedRoot, 'pod' | 'container'>): string =>
  `roots/${pod}/${container}.tar.zst`;

export function treeMembers({ claims, roots }: Contents): string[] {
  return [...claims.map(claimMember), ...roots.map(rootMember)];
}

/** With Kubernetes' limits on names, every header has this length, so it can be filled in once the size is known. */
export const HEADER_BYTES = 3 * BLOCK_SIZE;

export function memberHeader(name: string, size: number, mtime: number): Buffer {
  return encodeHeader({ ...emptyHeader(TYPE_FLAG.file, name, 0o600), size, mtime });
}
