// Client-side apply. It uses kubectl's last-applied annotation, so the two programs can take turns on an object.
import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '../../../base/errors.ts';
import { isObject, type JsonObject, sortKeys, stringifyJson } from '../../../base/json.ts';
import type { Client, WriteOptions } from '../../../client/client.ts';
import { hasReason } from '../../../client/status-error.ts';
import { getLastApplied } from '../../../kube/machinery/managed-fields/last-applied.ts';
import { createThreeWayPatch } from '../../../kube/machinery/patch/three-way.ts';
import { findBuiltInResource } from '../../../kube/machinery/schema/catalog.ts';
import { type KubeObject, LAST_APPLIED_ANNOTATION, withoutManagedFields } from '../../../kube/types/meta.ts';
import { printWarning } from '../../cli/messages.ts';
import type { ResolvedManifest } from '../../cli/resource/manifests.ts';
import { deleteForReplacement, describeDataLoss } from './force.ts';

/** An object's annotations may total 256 KiB. */
const MAX_LAST_APPLIED_BYTES = 200 * 1024;
/** Longer than any name or path that serves as a list's merge key. */
const MAX_KEPT_STRING_LENGTH = 1024;

export interface ApplyResult {
  readonly object: KubeObject;
  readonly outcome: 'created' | 'configured' | 'unchanged' | 'serverside-applied';
  /** Whether the object didn't exist before. */
  readonly isNew: boolean;
}

/** Creates the object, or patches it with the three-way difference. With `force`, it may be deleted and created again. */
export async function applyClientSide(
  client: Client,
  target: ResolvedManifest,
  options: WriteOptions & { force?: boolean },
): Promise<ApplyResult> {
  const { resource, name } = target;
  const desired = withLastApplied(target.manifest.object, target.namespace);
  const create = (): Promise<KubeObject> =>
    resource.create({ ...desired, metadata: { ...desired.metadata, resourceVersion: undefined } }, options);

  const live = await resource.get(name).catch(ignoring('not-found'));
  if (!live) {
    // If another client creates it first, start again and patch it.
    const object = await create().catch(ignoring('exists'));
    return object ? { object, outcome: 'created', isNew: true } : applyClientSide(client, target, options);
  }
  if (live.metadata?.deletionTimestamp)
    printWarning(`Detected changes to resource ${name} which is currently being deleted.`);
  try {
    const { type, patch } = createPatch(live, desired);
    const object = await resource.patch(name, patch, { ...options, type });
    const isUnchanged = isDeepStrictEqual(withoutVolatileFields(object), withoutVolatileFields(live));
    return { object, outcome: isUnchanged ? 'unchanged' : 'configured', isNew: false };
  } catch (error) {
    if (!options.force || describeDataLoss(live) || !hasReason(error, 'Invalid')) throw error;
  }

  if (!options.dryRun) await deleteForReplacement(client, resource, live);
  // The API checks last whether the name is taken, so a dry run that gets `exists` has passed all other checks.
  const object = await (options.dryRun ? create().catch(ignoring('exists')) : create());
  return { object: object ?? desired, outcome: 'configured', isNew: false };
}

/** Removes the fields that other writers can change between our read and our patch. */
function withoutVolatileFields(object: KubeObject): object {
  const metadata = { ...object.metadata, resourceVersion: undefined, managedFields: undefined };
  return { ...object, metadata, status: undefined };
}

/** Returns the manifest in its namespace, with the last-applied annotation. */
export function withLastApplied(manifest: KubeObject, namespace: string | undefined): KubeObject {
  const { [LAST_APPLIED_ANNOTATION]: _earlier, ...annotations } = manifest.metadata?.annotations ?? {};
  // A manifest saved with `get -o yaml` must not overwrite the current managed fields.
  const metadata = { ...withoutManagedFields(manifest).metadata, annotations, namespace };
  const applied = sortKeys({ ...manifest, metadata });
  let record = stringifyJson(applied);
  // The next merge only needs to know which fields were set, so a large object's long strings can be left out.
  if (Buffer.byteLength(record) > MAX_LAST_APPLIED_BYTES) {
    record = stringifyJson(applied, (_, value: unknown) =>
      typeof value === 'string' && value.length > MAX_KEPT_STRING_LENGTH ? '' : value,
    );
  }
  return {
    ...manifest,
    metadata: { ...metadata, annotations: { ...annotations, [LAST_APPLIED_ANNOTATION]: `${record}\n` } },
  };
}

function createPatch(live: KubeObject, desired: KubeObject): { type: 'strategic' | 'merge'; patch: JsonObject } {
  const schema = findBuiltInResource(desired.apiVersion ?? '', desired.kind ?? '')?.schema;
  const patch = createThreeWayPatch(
    withEncodedStringData(getLastApplied(live)),
    withEncodedStringData({ ...desired }),
    schema,
  );
  return { type: schema ? 'strategic' : 'merge', patch };
}

/** The server stores a Secret's `stringData` in `data`, so a dropped key must be removed from `data`. */
function withEncodedStringData(object: JsonObject): JsonObject {
  const { stringData, ...rest } = object;
  if (object.apiVersion !== 'v1' || object.kind !== 'Secret' || !isObject(stringData)) return object;
  const encoded = Object.entries(stringData).map(
    ([key, text]) => [key, Buffer.from(typeof text === 'string' ? text : '').toString('base64')] as const,
  );
  return { ...rest, data: { ...(isObject(rest.data) && rest.data), ...Object.fromEntries(encoded) } };
}
