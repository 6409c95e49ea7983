import { LxpodError } from '../base/errors.ts';
import type { IdMap, IdRange } from './config.ts';
import type { Owner } from './shim/steps.ts';

export const ROOT_OWNER: Owner = { uid: 0, gid: 0 };

/** Who a container's user is on the host. */
export function toHostOwner(map: IdMap | undefined, { uid, gid }: Owner): Owner {
  return map ? { uid: toHostId(map.uids, uid, 'user'), gid: toHostId(map.gids, gid, 'group') } : { uid, gid };
}

function toHostId(ranges: readonly IdRange[], id: number, noun: string): number {
  const range = ranges.find(({ containerId, length }) => id >= containerId && id < containerId + length);
  if (!range) throw new LxpodError('invalid', `the ${noun} ID ${id} is outside the container's user namespace`);
  return range.hostId + id - range.containerId;
}

/** In the format of /proc/PID/uid_map. */
export function formatIdRanges(ranges: readonly IdRange[]): string {
  return ranges.map(({ containerId, hostId, length }) => `${containerId} ${hostId} ${length}\n`).join('');
}

/** Reads an instance's `volatile.idmap.next`. */
export function parseEngineIdMap(json: string): IdMap {
  const entries = JSON.parse(json) as {
    Isuid: boolean;
    Isgid: boolean;
    Hostid: number;
    Nsid: number;
    Maprange: number;
  }[];
  const ranges = (kind: 'Isuid' | 'Isgid'): IdRange[] =>
    entries
      .filter((entry) => entry[kind])
      .map(({ Nsid, Hostid, Maprange }) => ({ containerId: Nsid, hostId: Hostid, length: Maprange }));
  const map = { uids: ranges('Isuid'), gids: ranges('Isgid') };
  // Incus maps each of root's ranges from ID 0, which the kernel refuses.
  for (const [file, mapped] of Object.entries({ '/etc/subuid': map.uids, '/etc/subgid': map.gids })) {
    if (mapped.filter(({ containerId }) => containerId === 0).length < 2) continue;
    const message = `${file} gives root more than one range of IDs, so the engine cannot start an unprivileged container`;
    const hint =
      "Keep only root's first line in /etc/subuid and /etc/subgid, and restart the engine. `lxpod doctor` prints the command.";
    throw new LxpodError('unavailable', message, { hint });
  }
  return map;
}
