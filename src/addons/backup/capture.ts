// Takes snapshots of several claims and roots as they are at one moment.
import type { StoredPod } from '../../node/pod/spec.ts';
import type { PoolVolume } from '../../runtime/volumes.ts';
import { listActivePods, quiesce, usesAnyPvc } from './quiesce.ts';
import type { Task } from './task.ts';

export interface PvcSource {
  readonly name: string;
  readonly volume: PoolVolume;
}

export interface RootSource {
  readonly pod: string;
  readonly container: string;
  /** The one that has the root now. */
  readonly instance: string;
  /** Set if the root is kept. */
  readonly claim?: string;
}

export interface CaptureOptions {
  readonly command: string;
  /** Whether writers are frozen where consistency needs it. */
  readonly freeze: boolean;
  readonly claims: readonly PvcSource[];
  /** The name of each claim's snapshot. */
  readonly snapshot: string;
  readonly roots: readonly (RootSource & { readonly copy: string; readonly snapshotKey?: string })[];
  /** Whether the roots' files will be read. */
  readonly readable?: boolean;
}

/** Snapshots whose name starts with this last only as long as a command. */
export const TEMPORARY_SNAPSHOT_PREFIX = 'lxpod-';

/** The instances of the Pods' system containers. One that waits for its container to start counts, as it is the newest. */
export async function rootsOf(
  { runtime }: Task,
  pods: readonly { metadata: { name: string; uid: string } }[],
): Promise<RootSource[]> {
  const [running, seeds] = await Promise.all([runtime.pods.read(), runtime.roots.listSeeds()]);
  return pods.flatMap(({ metadata: { name: pod, uid } }) => {
    const runs = running.containersOf(uid).filter((run) => ['instance', 'kept'].includes(run.root));
    const isPast = ({ container, attempt }: { container: string; attempt: number }): boolean =>
      runs.some(
        ({ config, state }) => config.name === container && state !== 'creating' && (config.attempt ?? 0) >= attempt,
      );
    const instances = new Map([
      ...runs.map(({ config, instance }) => [config.name, instance] as const),
      ...seeds
        .filter((seed) => seed.uid === uid && !isPast(seed))
        .map(({ container, instance }) => [container, instance] as const),
    ]);
    return [...instances].map(([container, instance]) => ({ pod, container, instance }));
  });
}

/** The snapshots and copies go again when the command ends, unless it keeps them. */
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
