// What `apply` sends for a manifest. The annotation is kubectl's, so either program can go on where the other stopped.
import { isObject, type JsonObject, sortKeys, stringifyJson } from '../../../base/json.ts';
import { getLastApplied } from '../../../kube/machinery/managed-fields/last-applied.ts';
import { createThreeWayPatch } from '../../../kube/machinery/patch/three-way.ts';
import { findBuiltInResource } from '../../../kube/machinery/schema/catalog.ts';
import { type KubeObject, LAST_APPLIED_ANNOTATION, withoutManagedFields } from '../../../kube/types/meta.ts';

/** All of an object's annotations may take 256 KiB. */
const MAX_RECORD_BYTES = 200 * 1024;
/** Longer than any name or path that tells a list's items apart. */
const LONG_TEXT = 1024;

/** The manifest in its namespace, with the record of what it holds. */
export function withRecord(manifest: KubeObject, namespace: string | undefined): KubeObject {
  const { [LAST_APPLIED_ANNOTATION]: _earlier, ...annotations } = manifest.metadata?.annotations ?? {};
  // A saved copy of an object must not overwrite the record of who owns its fields now.
  const metadata = { ...withoutManagedFields(manifest).metadata, annotations, namespace };
  const applied = sortKeys({ ...manifest, metadata });
  let record = stringifyJson(applied);
  // The next merge needs only to know which fields there were, so a large object's record can do without their text.
  if (Buffer.byteLength(record) > MAX_RECORD_BYTES) {
    record = stringifyJson(applied, (_, value: unknown) =>
      typeof value === 'string' && value.length > LONG_TEXT ? '' : value,
    );
  }
  return {
    ...manifest,
    metadata: { ...metadata, annotations: { ...annotations, [LAST_APPLIED_ANNOTATION]: `${record}\n` } },
  };
}

export function patchFor(live: KubeObject, wanted: KubeObject): { type: 'strategic' | 'merge'; patch: JsonObject } {
  const schema = findBuiltInResource(wanted.apiVersion ?? '', wanted.kind ?? '')?.schema;
  const patch = createThreeWayPatch(withData(getLastApplied(live)), withData({ ...wanted }), schema);
  return { type: schema ? 'strategic' : 'merge', patch };
}

/** The server keeps a Secret's `stringData` in `data`, so that is where a key that was dropped must be removed. */
function withData(object: JsonObject): JsonObject {
  const { stringData, ...rest } = object;
  if (object.apiVersion !== 'v1' || object.kind !== 'Secret' || !isObject(stringData)) return object;
  const encoded = Object.entries(stringData).map(
    ([key, text]) => [key, Buffer.from(typeof text === 'string' ? text : '').toString('base64')] as const,
  );
  return { ...rest, data: { ...(isObject(rest.data) && rest.data), ...Object.fromEntries(encoded) } };
}
