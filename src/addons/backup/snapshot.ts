// `lxpod snapshot`: what the snapshots of a PVC and those of a system container's root have in common.
import { waitUntil } from '../../base/concurrency.ts';
import { LxpodError } from '../../base/errors.ts';
import { timestamp } from '../../kube/types/meta.ts';
import { containerStatuses, type StoredPod } from '../../node/pod/spec.ts';
import type { RecordedContainer } from '../../runtime/snapshots.ts';
import { listActivePods, type NamespaceTask } from './task.ts';

export interface Snapshot {
  readonly name: string;
  /** `pvc/NAME` or `pod/NAME`. */
  readonly source: string;
  readonly container?: string;
  /** Unknown for a snapshot that LXD 5.0's own client took. */
  readonly createdAt?: string;
}

/** Something that has snapshots: a PVC, or a system container's root. */
export interface SnapshotSource {
  readonly title: string;
  list(): Promise<Snapshot[]>;
  create(name: string, options: { freeze: boolean }): Promise<void>;
  /** Throws if the source is in use, unless `restart` allows killing its containers. */
  restore(name: string, options: { restart: boolean }): Promise<void>;
  delete(name: string): Promise<void>;
}

const STOP_TIMEOUT_MS = 30_000;

/** A time in UTC as part of a name, such as `20270104-030000`. */
export function timeInName(time: number): string {
  return timestamp(time).replace(/[-:Z]/g, '').replace('T', '-');
}

export function checkRestartable(
  users: readonly StoredPod[],
  { restart, title }: { restart: boolean; title: string },
): void {
  const names = (pods: readonly StoredPod[]): string => pods.map(({ metadata }) => `pod/${metadata.name}`).join(', ');
  const unrestartable = users.filter(({ spec }) => spec.restartPolicy === 'Never');
  if (unrestartable.length > 0) {
    const hint = 'Its restartPolicy is Never, so a restore would end it for good. Wait for it, or delete it.';
    throw new LxpodError('wrong-state', `${title} is in use by ${names(unrestartable)}`, { hint });
  }
  if (users.length === 0 || restart) return;
  const hint = 'With --restart, the containers that use it are killed, and start again on the restored files.';
  throw new LxpodError('wrong-state', `${title} is in use by ${names(users)}`, { hint });
}

/**
 * Waits for the Pods' status, so that a following `lxpod wait` or `lxpod exec` doesn't see a killed container as
 * running.
 */
export async function waitUntilStopped(task: NamespaceTask, killed: readonly RecordedContainer[]): Promise<void> {
  await waitUntil(async () => {
    const running = (await listActivePods(task))
      .flatMap(({ status }) => containerStatuses(status))
      .filter(({ state }) => state?.running);
    return !running.some(({ containerID }) => killed.some(({ id }) => containerID?.endsWith(id)));
  }, STOP_TIMEOUT_MS);
}
