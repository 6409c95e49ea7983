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

/** One run of a backup, restore or snapshot command. It holds the lock of its namespace, or of the whole host. */
export interface Task extends Omit<NamespaceContext, 'namespace'> {
  /** Undefined for the whole host. */
  readonly namespace: string | undefined;
  /** The name of this host's Node. */
  readonly node: string;
  /** The kinds that the API server can list and create. */
  readonly types: readonly ResourceType[];
  readonly journal: Journal;
  readonly signal: AbortSignal;
  /** Reports progress. */
  readonly note: (message: string) => void;
  readonly warn: (message: string) => void;
}

export type NamespaceTask = Task & NamespaceContext;

export async function listActivePods({ client, namespace }: Task): Promise<StoredPod[]> {
  const { items } = await client.resource(PODS, namespace).list();
  return (items as StoredPod[]).filter((pod) => !isPodTerminal(pod));
}

export function usesPvc(pod: StoredPod, pvc: string | undefined): boolean {
  return getPvcNames(pod).some((name) => name === pvc);
}

/** Stops new Pods from starting in the namespace, until the journal's current scope ends. */
export async function holdNamespace({ client, journal }: Task, namespace: string, command: string): Promise<void> {
  await journal.add({ type: 'hold', namespace });
  await client.resource(NAMESPACES).patch(namespace, { metadata: { annotations: { [HOLD_ANNOTATION]: command } } });
}

/** Freezes the Pods that `isWriter` selects, holds the namespaces, and runs `work` with those Pods. */
export function quiesce<T>(
  task: Task,
  {
    command,
    namespaces,
    isWriter,
  }: { command: string; namespaces: Iterable<string>; isWriter: (pod: StoredPod) => boolean },
  work: (pods: StoredPod[]) => Promise<T>,
): Promise<T> {
  return task.journal.scope(async () => {
    for (const namespace of namespaces) await holdNamespace(task, namespace, command);
    const pods = (await listActivePods(task)).filter(isWriter);
    const running = await task.runtime.pods.read();
    const cgroups = pods.flatMap(({ metadata }) => running.cgroupsOf(metadata.uid));
    await task.journal.add({ type: 'freeze', cgroups, bootId: bootId() });
    await task.runtime.pods.freeze(cgroups);
    return work(pods);
  });
}
