// Takes crash-consistent snapshots of several PVCs and roots, quiescing the Pods that write to them if needed.
import type { StoredPod } from '../../node/pod/spec.ts';
import type { PoolVolume } from '../../runtime/volumes.ts';
import { listActivePods, quiesce, type Task, usesAnyPvc } from './task.ts';

export interface PvcSource {
  readonly name: string;
  readonly volume: PoolVolume;
}

export interface RootSource {
  readonly pod: string;
  readonly container: string;
  /** The instance that currently holds the root. */
  readonly instance: string;
  /** The root's PVC, if it is a kept root. */
  readonly claim?: string;
}

interface CaptureOptions {
  /** The value of the namespace's hold annotation. */
  readonly command: string;
  /** Whether to freeze the writing Pods when consistency requires it. */
  readonly freeze: boolean;
  readonly claims: readonly PvcSource[];
  /** The name of each PVC's snapshot. */
  readonly snapshot: string;
  readonly roots: readonly (RootSource & { readonly copy: string; readonly snapshotKey?: string })[];
  /** Whether the roots' files will be read. */
  readonly readable?: boolean;
}

/** Snapshots with this prefix exist only while a command runs. */
export const TEMPORARY_SNAPSHOT_PREFIX = 'lxpod-';

/** The instances of the Pods' system containers. A seed that no container has started from yet is newer, so it wins. */
export async function rootsOf(
  { runtime }: Task,
  pods: readonly { metadata: { name: string; uid: string } }[],
): Promise<RootSource[]> {
  const [running, seeds] = await Promise.all([runtime.pods.read(), runtime.roots.listSeeds()]);
  return pods.flatMap(({ metadata: { name: pod, uid } }) => {
    const containers = running.containersOf(uid).filter(({ root }) => root === 'instance' || root === 'kept');
    const isUsed = ({ container, attempt }: { container: string; attempt: number }): boolean =>
      containers.some(
        ({ config, state }) => config.name === container && state !== 'creating' && (config.attempt ?? 0) >= attempt,
      );
    const instances = new Map([
      ...containers.map(({ config, instance }) => [config.name, instance] as const),
      ...seeds
        .filter((seed) => seed.uid === uid && !isUsed(seed))
        .map(({ container, instance }) => [container, instance] as const),
    ]);
    return [...instances].map(([container, instance]) => ({ pod, container, instance }));
  });
}

/** The snapshots and copies are deleted when the command ends, unless it commits them in the journal. */
export async function capture(task: Task, options: CaptureOptions): Promise<void> {
  const { runtime, journal, signal } = task;
  const { command, claims, snapshot, roots, readable } = options;
  await journal.add(
    ...claims.map(({ volume }) => ({ type: 'snapshot' as const, volume, name: snapshot })),
    ...roots.map(({ copy }) => ({ type: 'root' as const, instance: copy })),
  );
  const take = async (): Promise<void> => {
    for (const { volume } of claims) await runtime.volumes.takeSnapshot(volume, snapshot, signal);
    for (const { instance, copy, snapshotKey } of roots)
      await runtime.roots.copy({ source: instance, name: copy, readable, snapshotKey, signal });
  };

  // A single atomic snapshot is consistent without quiescing.
  const [only, ...others] = claims;
  if (roots.length + others.length === 0 && (!only || (await runtime.volumes.isAtomic(only.volume)))) return take();
  const names = [...claims.map(({ name }) => name), ...roots.flatMap(({ claim }) => claim ?? [])];
  const isWriter = (pod: StoredPod): boolean =>
    usesAnyPvc(pod, names) || roots.some((root) => root.pod === pod.metadata.name);
  if (!options.freeze) {
    if ((await listActivePods(task)).some(isWriter))
      task.warn('Pods run on meanwhile, so files may be saved as they were at different moments');
    return take();
  }
  await quiesce(task, { command, isWriter }, (pods) => {
    if (pods.length > 0)
      task.note(`Pausing ${pods.map(({ metadata }) => `pod/${metadata.name}`).join(', ')} for the snapshots`);
    return take();
  });
}
