// The BackupSchedule kind as types. schema.ts describes each field.
import { namespacedType, type ObjectMeta, type Stored } from '../../../kube/types/meta.ts';

export const GROUP = 'lxpod.io';
export const BACKUP_SCHEDULES = namespacedType<BackupSchedule>(`${GROUP}/v1`, 'BackupSchedule');

export interface BackupSchedule {
  apiVersion?: string;
  kind?: string;
  metadata?: ObjectMeta;
  spec: {
    schedule: string;
    timeZone?: string;
    suspend?: boolean;
    trigger?: string;
    claimName?: string;
    method: 'Snapshot' | 'File';
    recipients?: string[];
    freeze: boolean;
    retention: Retention;
  };
  status?: ScheduleStatus;
}

export type StoredSchedule = Stored<BackupSchedule>;

export interface Retention {
  count?: number;
  maxAge?: string;
}

export interface ScheduleStatus {
  observedGeneration?: number;
  lastScheduleTime?: string;
  nextScheduleTime?: string;
  lastSuccessfulTime?: string;
  lastFailureTime?: string;
  lastTrigger?: string;
  consecutiveFailures?: number;
  backupCount?: number;
  backups?: Backup[];
  conditions?: { type: string; status: string; reason?: string; message?: string; lastTransitionTime?: string }[];
}

/** What one run has left: a file, or snapshots that share a name. */
export interface Backup {
  name: string;
  time: string;
  sizeBytes?: number;
  path?: string;
  sources?: string[];
}
