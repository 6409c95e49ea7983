// Without idmapped mounts, the engine shifts the owners of a container's files on disk. This reverses that shift.
import type { TarItems } from '../../../base/tar/header.ts';
import type { IdMap, IdRange } from '../../../runtime/config.ts';

const ACL = { headerBytes: 4, entryBytes: 8, userTag: 2, groupTag: 8 };
/** A version 3 file capability is version 2, followed by the UID that counts as root. */
const CAPABILITY = { versionAt: 3, version2Bytes: 20, version3Bytes: 24 };

/** Translates the IDs in owners, ACLs and capabilities to those that the container sees. */
export async function* unshiftIds(items: TarItems, map: IdMap): TarItems {
  for await (const item of items) {
    if (Buffer.isBuffer(item)) {
      yield item;
      continue;
    }
    const records = Object.entries(item.records).map(([key, value]) => {
      const convert = key.startsWith('SCHILY.xattr.system.')
        ? unshiftAcl
        : key === 'SCHILY.xattr.security.capability' && unshiftCapability;
      return [key, convert ? convert(Buffer.from(value, 'latin1'), map).toString('latin1') : value] as const;
    });
    yield {
      ...item,
      uid: toContainerId(map.uids, item.uid),
      gid: toContainerId(map.gids, item.gid),
      records: Object.fromEntries(records),
    };
  }
}

function toContainerId(ranges: readonly IdRange[], id: number): number {
  const range = ranges.find(({ hostId, length }) => id >= hostId && id < hostId + length);
  return range ? id - range.hostId + range.containerId : id;
}

function unshiftAcl(bytes: Buffer, { uids, gids }: IdMap): Buffer {
  for (let at = ACL.headerBytes; at + ACL.entryBytes <= bytes.length; at += ACL.entryBytes) {
    const ranges = { [ACL.userTag]: uids, [ACL.groupTag]: gids }[bytes.readUInt16LE(at)];
    if (ranges) bytes.writeUInt32LE(toContainerId(ranges, bytes.readUInt32LE(at + 4)), at + 4);
  }
  return bytes;
}

function unshiftCapability(bytes: Buffer, { uids }: IdMap): Buffer {
  if (bytes.length !== CAPABILITY.version3Bytes) return bytes;
  const root = toContainerId(uids, bytes.readUInt32LE(CAPABILITY.version2Bytes));
  bytes.writeUInt32LE(root, CAPABILITY.version2Bytes);
  if (root !== 0) return bytes;
  bytes[CAPABILITY.versionAt] = 2;
  return bytes.subarray(0, CAPABILITY.version2Bytes);
}
