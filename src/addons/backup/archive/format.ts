// A backup is a plain tar archive, so that its data can be extracted without lxpod:
//
//   backup.json                    the format's version, and the list of members
//   objects.jsonl                  the API objects, one per line
//   claims/CLAIM.tar.zst           a PVC's files
//   roots/POD/CONTAINER.tar.zst    a kept root's files
//   volumes/PV.tar.zst             the files of a PV that no PVC uses
//   SHA256SUMS                     checksums of all the above, as sha256sum writes them
//
// A backup of the whole host has `claims/NAMESPACE/` and `roots/NAMESPACE/`.
import { BLOCK_SIZE, emptyHeader, TYPE_FLAG } from '../../../base/tar/header.ts';
import { encodeHeader } from '../../../base/tar/writer.ts';

export const FORMAT = 2;
export const [CONTENTS_FILE, OBJECTS_FILE, CHECKSUMS_FILE] = ['backup.json', 'objects.jsonl', 'SHA256SUMS'] as const;
export const END_OF_ARCHIVE = Buffer.alloc(2 * BLOCK_SIZE);

export interface SavedRoot {
  /** Set only in a backup of the whole host. */
  readonly namespace?: string;
  readonly pod: string;
  readonly container: string;
  /** cloud-init's meta-data, which identifies the root to cloud-init. */
  readonly metaData: string;
  /** The root's PVC, and the name of the image that it came from. Format 1 has neither, and saves the Pod instead. */
  readonly claim?: string;
  readonly image?: string;
  /** The root's PV, if no PVC uses it. */
  readonly volume?: string;
  /** The root's quota, in the engines' notation. */
  readonly size?: string;
}

/** The content of backup.json. */
export interface Contents {
  readonly format: number;
  /** The version of lxpod that wrote the backup. */
  readonly lxpod: string;
  readonly createdAt: string;
  /** Missing in a backup of the whole host. */
  readonly namespace?: string;
  /** The PVCs whose files are in the archive. In a backup of the whole host, each is `NAMESPACE/NAME`. */
  readonly claims: readonly string[];
  /** The PVs, other than roots, that no PVC uses and whose files are in the archive. */
  readonly volumes?: readonly string[];
  readonly roots: readonly SavedRoot[];
}

export const claimMember = (claim: string): string => `claims/${claim}.tar.zst`;
export const volumeMember = (volume: string): string => `volumes/${volume}.tar.zst`;

export function rootMember({ namespace, pod, container, volume }: SavedRoot): string {
  return volume ? volumeMember(volume) : `roots/${namespace ? `${namespace}/` : ''}${pod}/${container}.tar.zst`;
}

export function treeMembers({ claims, volumes = [], roots }: Contents): string[] {
  return [...claims.map(claimMember), ...volumes.map(volumeMember), ...roots.map(rootMember)];
}

/** A tar header holds the size of what follows, so a stream has a large member in parts: `NAME.000000` and so on. */
export const partName = (member: string, index: number): string => `${member}.${String(index).padStart(6, '0')}`;
export const withoutPartNumber = (name: string): string => name.replace(/\.\d{6,}$/, '');

/** Given Kubernetes' limits on names, every header has this length, so it can be written after its content. */
export const HEADER_BYTES = 3 * BLOCK_SIZE;

export function memberHeader(name: string, size: number, mtime: number): Buffer {
  return encodeHeader({ ...emptyHeader(TYPE_FLAG.file, name, 0o600), size, mtime });
}
