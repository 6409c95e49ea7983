// What every backup, restore and snapshot command works with, and how it quiesces the namespace.
import type { Paths } from '../../base/host/paths.ts';
import { bootId } from '../../base/host/process.ts';
import type { Client } from '../../client/client.ts';
import { isPodTerminal, NAMESPACES, PODS } from '../../kube/types/core.ts';
import { HOLD_ANNOTATION } from '../../kube/types/lxpod.ts';
import type { ResourceType } from '../../kube/types/meta.ts';
import { getPvcNames } from '../../kube/types/storage.ts';
import type { StoredPod } from '../../node/pod/spec.ts';
import type { SnapshotService } from '../../runtime/snapshots.ts';
import type { Journal } from './journal.ts';

export interface NamespaceContext {
  readonly client: Client;
  readonly runtime: SnapshotService;
  readonly paths: Paths;
  readonly namespace: string;
}

/** One run of a backup, restore or snapshot command. It holds the namespace's lock. */
export interface Task extends NamespaceContext {
  /** The kinds that the API server can list and create. */
  readonly types: readonly ResourceType[];
  readonly journal: Journal;
  readonly signal: AbortSignal;
  /** Reports progress. */
  readonly note: (message: string) => void;
  readonly warn: (message: string) => void;
}

export async function listActivePods({ client, namespace }: Task): Promise<StoredPod[]> {
  const { items } = await client.resource(PODS, namespace).list();
  return (items as StoredPod[]).filter((pod) => !isPodTerminal(pod));
}

export function usesAnyPvc(pod: StoredPod, pvcs: readonly string[]): boolean {
  return getPvcNames(pod).some((name) => pvcs.includes(name));
}

/** Stops new Pods from starting in the namespace, until the journal's current scope ends. */
export async function holdNamespace({ client, journal, namespace }: Task, command: string): Promise<void> {
  await journal.add({ type: 'hold' });
  await client.resource(NAMESPACES).patch(namespace, { metadata: { annotations: { [HOLD_ANNOTATION]: command } } });
}

/** Freezes the Pods that `isWriter` selects, holds the namespace, and runs `work` with those Pods. */
export function quiesce<T>(
  task: Task,
  { command, isWriter }: { command: string; isWriter: (pod: StoredPod) => boolean },
  work: (pods: StoredPod[]) => Promise<T>,
): Promise<T> {
  return task.journal.scope(async () => {
    await holdNamespace(task, command);
    const pods = (await listActivePods(task)).filter(isWriter);
    const running = await task.runtime.pods.read();
    const cgroups = pods.flatMap(({ metadata }) => running.cgroupsOf(metadata.uid));
    await task.journal.add({ type: 'freeze', cgroups, bootId: bootId() });
    await task.runtime.pods.freeze(cgroups);
    return work(pods);
  });
}
