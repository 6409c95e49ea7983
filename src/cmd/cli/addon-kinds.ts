import { BACKUP_SCHEDULE_KIND } from '../../addons/backup/schedule/kind.ts';
import { REDIS_CLUSTER_KIND } from '../../addons/redis/api/kind.ts';
import type { AddonKind } from '../../kube/machinery/schema/catalog.ts';

/** The custom kinds that every command and the local API know without a CRD. Register a new add-on's kind here. */
export const ADDON_KINDS: readonly AddonKind[] = [BACKUP_SCHEDULE_KIND, REDIS_CLUSTER_KIND];
