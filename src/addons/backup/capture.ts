// Takes snapshots of several claims and roots as they are at one moment.
import type { StoredPod } from '../../node/pod/spec.ts';
import type { Settings } from '../../runtime/engine/instances.ts';
import type { PoolVolume } from '../../runtime/storage/pools.ts';
import { copyRoot } from '../../runtime/storage/root-copies.ts';
import { hasAtomicSnapshots, takeSnapshot } from '../../runtime/storage/volume-snapshots.ts';
import { getRootKind } from '../../runtime/store/records.ts';
import { listSeeds } from '../../runtime/store/seeds.ts';
import { listActivePods, quiesce, usesAnyPvc } from './quiesce.ts';
import { readRunning } from './running.ts';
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
  readonly roots: readonly (RootSource & { readonly copy: string; readonly settings?: Settings })[];
  /** Whether the roots' files will be read. */
  readonly toRead?: boolean;
}

/** Snapshots whose name starts with this last only as long as a command. */
export const TEMPORARY_SNAPSHOT_PREFIX = 'lxpod-';

/** The instances of the Pods' system containers. One that waits for its container to start counts, as it is the newest. */
export async function rootsOf(
  { paths }: Task,
  pods: readonly { metadata: { name: string; uid: string } }[],
): Promise<RootSource[]> {
  const [running, seeds] = await Promise.all([readRunning(paths), listSeeds(paths)]);
  return pods.flatMap(({ metadata: { name: pod, uid } }) => {
    const runs = running.runsOf(uid).filter((run) => ['instance', 'kept'].includes(getRootKind(run)));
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
  const { engine, journal, signal } = task;
  const { command, claims, snapshot, roots, toRead } = options;
  await journal.add(
    ...claims.map(({ volume }) => ({ type: 'snapshot' as const, volume, name: snapshot })),
    ...roots.map(({ copy }) => ({ type: 'root' as const, instance: copy })),
  );
  const take = async (): Promise<void> => {
    for (const { volume } of claims) await takeSnapshot(engine, volume, snapshot, signal);
    for (const { instance, copy, settings } of roots)
      await copyRoot(engine, { source: instance, name: copy, toRead, settings, signal });
  };

  const [only, ...others] = claims;
  if (roots.length + others.length === 0 && (!only || (await hasAtomicSnapshots(engine, only.volume)))) return take();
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
