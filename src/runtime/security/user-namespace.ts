// A Pod's user namespace, and its ID maps.
//
// A system container can configure a network only if its user namespace owns that network. So a Pod that may get a
// system container has a user namespace, which owns the network. The kernel gives the user who created a user namespace
// all capabilities in it, even from outside. Containers that run with the host's users must therefore never become that
// user.
import { LxpodError } from '../../base/errors.ts';
import type { IdMap, IdRange, SandboxConfig } from '../config.ts';
import type { Owner } from '../shim/steps.ts';

/** Far above any real UID. Each Pod gets its own, because the kernel charges some resources to a namespace's owner. */
const FIRST_OWNER_UID = 0x7000_0000;

export function hasUserNamespace({ idMap, hostNetwork, noSystemContainers }: SandboxConfig): boolean {
  return idMap !== undefined || !(hostNetwork || noSystemContainers);
}

/** Returns the UID that creates and owns the Pod's user namespace, if the Pod has one. */
export function networkOwnerUid({ id, config }: { id: string; config: SandboxConfig }): number | undefined {
  return hasUserNamespace(config) ? FIRST_OWNER_UID + Number.parseInt(id.slice(0, 6), 16) : undefined;
}

export const ROOT_OWNER: Owner = { uid: 0, gid: 0 };

/** Translates a container's user and group to the host's. */
export function toHostOwner(map: IdMap | undefined, { uid, gid }: Owner): Owner {
  return map ? { uid: toHostId(map.uids, uid, 'user'), gid: toHostId(map.gids, gid, 'group') } : { uid, gid };
}

function toHostId(ranges: readonly IdRange[], id: number, noun: string): number {
  const range = ranges.find(({ containerId, length }) => id >= containerId && id < containerId + length);
  if (!range) throw new LxpodError('invalid', `the ${noun} ID ${id} is outside the container's user namespace`);
  return range.hostId + id - range.containerId;
}

/** Formats ranges as in /proc/PID/uid_map. */
export function formatIdRanges(ranges: readonly IdRange[]): string {
  return ranges.map(({ containerId, hostId, length }) => `${containerId} ${hostId} ${length}\n`).join('');
}

type EngineIdRange = { Isuid: boolean; Isgid: boolean; Hostid: number; Nsid: number; Maprange: number };

/** Returns each range once. LXD lists one of `raw.idmap` twice if it is for both users and groups. */
export function parseEngineIdRanges(json: string): EngineIdRange[] {
  return [...new Map((JSON.parse(json) as EngineIdRange[]).map((each) => [JSON.stringify(each), each])).values()];
}

/** Parses an ID map from an instance's configuration, such as `volatile.idmap.next`. */
export function parseEngineIdMap(json: string): IdMap {
  const entries = parseEngineIdRanges(json);
  const ranges = (kind: 'Isuid' | 'Isgid'): IdRange[] =>
    entries
      .filter((entry) => entry[kind])
      .map(({ Nsid, Hostid, Maprange }) => ({ containerId: Nsid, hostId: Hostid, length: Maprange }));
  const map = { uids: ranges('Isuid'), gids: ranges('Isgid') };
  // Incus maps each of root's subordinate ranges starting at ID 0, and the kernel refuses overlapping ranges.
  for (const [file, mapped] of Object.entries({ '/etc/subuid': map.uids, '/etc/subgid': map.gids })) {
    if (mapped.filter(({ containerId }) => containerId === 0).length < 2) continue;
    const message = `${file} gives root more than one range of IDs, so the engine cannot start an unprivileged container`;
    const hint =
      "Keep only root's first line in /etc/subuid and /etc/subgid, and restart the engine. `lxpod doctor` prints the command.";
    throw new LxpodError('unavailable', message, { hint });
  }
  return map;
}
