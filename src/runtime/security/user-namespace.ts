// A system container can configure only a network that its own user namespace owns. So the network of a Pod that may get
// one belongs to a user namespace. The kernel gives the user who made that namespace all capabilities in it, also from
// outside, so the containers that have the host's users must be kept from becoming that user.
import { LxpodError } from '../../base/errors.ts';
import type { IdMap, IdRange, SandboxConfig } from '../config.ts';
import type { Owner } from '../shim/steps.ts';

/** Far above any real user. Each Pod gets its own, as the kernel counts some resources for a namespace's owner. */
const FIRST_OWNER_UID = 0x7000_0000;

export function hasUserNamespace({ idMap, hostNetwork, noSystemContainers }: SandboxConfig): boolean {
  return idMap !== undefined || !(hostNetwork || noSystemContainers);
}

/** The user who makes the Pod's user namespace, if it has one. */
export function networkOwnerUid({ id, config }: { id: string; config: SandboxConfig }): number | undefined {
  return hasUserNamespace(config) ? FIRST_OWNER_UID + Number.parseInt(id.slice(0, 6), 16) : undefined;
}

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
