// The Pod's links are made before its user namespace has an ID map, so their files in /sys belong to the host's root.
import { closeSync, constants, lchownSync, openSync, readdirSync, statfsSync } from 'node:fs';
import { hasCode } from '../../base/errors.ts';
import type { Owner } from '../shim/steps.ts';

const SYSFS_MAGIC = 0x6265_6572;

/** Lets a system announce its links to udev, without which `netplan apply` fails. Its volumes must not be mounted yet. */
export function giveLinkEventsTo({ uid, gid }: Owner, initPid: number): void {
  // Whoever shares the root's volume could have replaced /sys.
  const sys = openSync(`/proc/${initPid}/root/sys`, constants.O_DIRECTORY | constants.O_NOFOLLOW);
  try {
    if (statfsSync(`/proc/self/fd/${sys}`).type !== SYSFS_MAGIC) return;
    const links = `/proc/self/fd/${sys}/devices/virtual/net`;
    for (const name of readdirSync(links)) lchownSync(`${links}/${name}/uevent`, uid, gid);
  } catch (error) {
    if (!hasCode(error, 'ENOENT', 'EROFS')) throw error;
  } finally {
    closeSync(sys);
  }
}
