// Reserves host ports and user ID ranges. The daemon and every `lxpod run` on the host compete for them, so the
// reservations are files under a lock.
import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { LxpodError } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { withLock } from '../../../base/state/lock.ts';
import { readRecord, removeWithTempFiles, writeRecord } from '../../../base/state/record.ts';
import type { IdMap, PortMapping } from '../../../runtime/config.ts';
import { findPortConflict, getHostPorts } from '../../pod/resources.ts';
import type { StoredPod } from '../../pod/spec.ts';

interface Reservation {
  readonly pod: string;
  readonly ports: readonly PortMapping[];
  readonly firstId?: number;
}

const FORMAT = 1;
const IDS_PER_POD = 65_536;
/**
 * This range lies above the engines' default maps and systemd's range for containers. It stays below 2^31, as some
 * programs mishandle larger IDs.
 */
const ID_RANGE = { first: 0x7000_0000, end: 0x7ffe_0000 };

function reservationDirectory(paths: Paths): string {
  return join(paths.run, 'reservations');
}

/** Reserves the Pod's host ports. For `hostUsers: false`, it also reserves user IDs and returns their mapping. */
export async function reserveHostResources(paths: Paths, pod: StoredPod): Promise<IdMap | undefined> {
  const ports = getHostPorts(pod);
  const needsUserNamespace = pod.spec.hostUsers === false;
  if (ports.length === 0 && !needsUserNamespace) return undefined;
  const directory = reservationDirectory(paths);
  const { uid, namespace, name } = pod.metadata;
  return withLock(join(directory, 'lock'), {}, async () => {
    const names = (await readdir(directory)).filter((file) => file.endsWith('.json') && file !== `${uid}.json`);
    const records = await Promise.all(names.map((file) => readRecord<Reservation>(join(directory, file), FORMAT)));
    const others = records.flatMap((record) => record ?? []);
    for (const other of others) {
      const port = findPortConflict(ports, other.ports);
      if (!port) continue;
      const message = `the host port ${port.hostPort}/${port.protocol} is taken by the Pod ${other.pod}`;
      throw new LxpodError('exists', message);
    }
    const firstId = needsUserNamespace ? findFreeIdRange(others) : undefined;
    await writeRecord(join(directory, `${uid}.json`), FORMAT, { pod: `${namespace}/${name}`, ports, firstId });
    if (firstId === undefined) return undefined;
    const ranges = [{ containerId: 0, hostId: firstId, length: IDS_PER_POD }];
    return { uids: ranges, gids: ranges };
  });
}

export function releaseHostResources(paths: Paths, uid: string): Promise<void> {
  return removeWithTempFiles(join(reservationDirectory(paths), `${uid}.json`));
}

function findFreeIdRange(others: readonly Reservation[]): number {
  const taken = new Set(others.map(({ firstId }) => firstId));
  for (let id = ID_RANGE.first; id < ID_RANGE.end; id += IDS_PER_POD) if (!taken.has(id)) return id;
  throw new LxpodError('unavailable', 'every range of user IDs is taken by another Pod');
}
