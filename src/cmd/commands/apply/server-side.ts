import { ignoring } from '../../../base/errors.ts';
import type { Resource, WriteOptions } from '../../../client/client.ts';
import { hasReason } from '../../../client/status-error.ts';
import { upgradeManagedFields } from '../../../kube/machinery/managed-fields/last-applied.ts';
import { type KubeObject, withoutManagedFields } from '../../../kube/types/meta.ts';

export interface ServerSideOptions extends WriteOptions {
  readonly fieldManager: string;
  readonly forceConflicts?: boolean;
}

/** Has the server merge a manifest. What client-side apply had set, and the manifest no longer has, goes too. */
export async function applyServerSide(
  resource: Resource,
  manifest: KubeObject,
  { forceConflicts: force, ...options }: ServerSideOptions,
): Promise<{ object: KubeObject; isNew: boolean }> {
  const name = manifest.metadata?.name ?? '';
  const apply = (): Promise<KubeObject> =>
    resource.patch(name, withoutManagedFields(manifest), { ...options, type: 'apply', force });
  const before = await resource.get(name).catch(ignoring('not-found'));
  const applied = await apply();
  if (!before || options.dryRun) return { object: applied, isNew: !before };

  for (let object = applied; ; object = await resource.get(name)) {
    const managedFields = upgradeManagedFields(object, { to: options.fieldManager, before });
    if (!managedFields) return { object, isNew: false };
    try {
      await resource.patch(name, { metadata: { managedFields, resourceVersion: object.metadata?.resourceVersion } });
      break;
    } catch (error) {
      if (!hasReason(error, 'Conflict')) throw error;
    }
  }
  return { object: await apply(), isNew: false };
}
