import { ignoring } from '../../../base/errors.ts';
import type { WriteOptions } from '../../../client/client.ts';
import { hasReason } from '../../../client/status-error.ts';
import { upgradeManagedFields } from '../../../kube/machinery/managed-fields/last-applied.ts';
import { type KubeObject, withoutManagedFields } from '../../../kube/types/meta.ts';
import type { ResolvedManifest } from '../../cli/resource/manifests.ts';
import type { ApplyResult } from './client-side.ts';

export interface ServerSideOptions extends WriteOptions {
  readonly fieldManager: string;
  readonly forceConflicts?: boolean;
}

/** Server-side apply. Fields that client-side apply had set, and that the manifest now lacks, are removed too. */
export async function applyServerSide(
  { resource, name, namespace, manifest }: ResolvedManifest,
  { forceConflicts: force, ...options }: ServerSideOptions,
): Promise<ApplyResult> {
  const { metadata, ...rest } = withoutManagedFields<KubeObject>(manifest.object);
  const apply = (): Promise<KubeObject> =>
    resource.patch(name, { ...rest, metadata: { ...metadata, namespace } }, { ...options, type: 'apply', force });
  const before = await resource.get(name).catch(ignoring('not-found'));
  const toResult = (object: KubeObject): ApplyResult => ({ object, outcome: 'serverside-applied', isNew: !before });
  const applied = await apply();
  if (!before || options.dryRun) return toResult(applied);

  // Take over the fields that client-side apply owns, and apply again to remove those that the manifest lacks.
  for (let object = applied; ; object = await resource.get(name)) {
    const managedFields = upgradeManagedFields(object, { to: options.fieldManager, before });
    if (!managedFields) return toResult(object);
    try {
      await resource.patch(name, { metadata: { managedFields, resourceVersion: object.metadata?.resourceVersion } });
      break;
    } catch (error) {
      if (!hasReason(error, 'Conflict')) throw error;
    }
  }
  return toResult(await apply());
}
