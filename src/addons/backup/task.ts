import type { Paths } from '../../base/host/paths.ts';
import type { Client } from '../../client/client.ts';
import type { ResourceType } from '../../kube/types/meta.ts';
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
