// A backup is a plain tar archive, so that its data can be extracted without lxpod:
//
//   backup.json                    the format's version, and the list of members
//   objects.jsonl                  the API objects, one per line
//   claims/CLAIM.tar.zst           a PVC's files
//   roots/POD/CONTAINER.tar.zst    a kept root's files
//   SHA256SUMS                     checksums of all the above, as sha256sum writes them
import { BLOCK_SIZE, emptyHeader, TYPE_FLAG } from '../../../base/tar/header.ts';
import { encodeHeader } from '../../../base/tar/writer.ts';

export const FORMAT = 2;
export const [CONTENTS_FILE, OBJECTS_FILE, CHECKSUMS_FILE] = ['backup.json', 'objects.jsonl', 'SHA256SUMS'] as const;
export const END_OF_ARCHIVE = Buffer.alloc(2 * BLOCK_SIZE);

export interface SavedRoot {
  readonly pod: string;
  readonly container: string;
  /** cloud-init's meta-data, which identifies the root to cloud-init. */
  readonly metaData: string;
  /** The root's PVC, and the name of the image that it came from. Format 1 has neither, and saves the Pod instead. */
  readonly claim?: string;
  readonly image?: string;
  /** The root's quota, in the engines' notation. */
  readonly size?: string;
}

/** The content of backup.json. */
export interface Contents {
  readonly format: number;
  /** The version of lxpod that wrote the backup. */
  readonly lxpod: string;
  readonly createdAt: string;
  readonly namespace: string;
  /** The PVCs whose files are in the archive. */
  readonly claims: readonly string[];
  readonly roots: readonly SavedRoot[];
}

export const claimMember = (name: string): string => `claims/${name}.tar.zst`;
export const rootMember = ({ pod, container }: Pick<SavedRoot, 'pod' | 'container'>): string =>
  `roots/${pod}/${container}.tar.zst`;

export function treeMembers({ claims, roots }: Contents): string[] {
  return [...claims.map(claimMember), ...roots.map(rootMember)];
}

/** Given Kubernetes' limits on names, every header has this length, so it can be written after its content. */
export const HEADER_BYTES = 3 * BLOCK_SIZE;

export function memberHeader(name: string, size: number, mtime: number): Buffer {
  return encodeHeader({ ...emptyHeader(TYPE_FLAG.file, name, 0o600), size, mtime });
}
