// Checks that backup.json agrees with the backup's objects, and that they stay within its namespace. The API server
// validates the objects' fields when they are restored.
import { isObject, type JsonObject } from '../../../base/json.ts';
import { poolVolumeOf } from '../../../controllers/volume/context.ts';
import { dnsLabel, dnsSubdomain } from '../../../kube/machinery/formats.ts';
import { NAMESPACES, PERSISTENT_VOLUMES, PODS, PVCS } from '../../../kube/types/core.ts';
import { getRootInstance } from '../../../kube/types/kept-roots.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import { displayName, filterByType, findNamed } from '../objects/kinds.ts';
import { type Contents, CONTENTS_FILE, FORMAT, OBJECTS_FILE } from './format.ts';

const isNonEmptyString = (value: unknown): value is string => typeof value === 'string' && value !== '';
const fits = (format: typeof dnsLabel, value: unknown): boolean =>
  isNonEmptyString(value) && format(value) === undefined;
const isListOf = (value: unknown, test: (item: unknown) => boolean): boolean =>
  Array.isArray(value) && value.every(test);

export function validateContents(
  description: JsonObject,
  parsed: readonly JsonObject[],
): { contents: Contents; objects: Stored[] } {
  if (!isContents(description)) throw new Error(`${CONTENTS_FILE} does not describe a backup`);
  const objects = parsed.map((object, at) => {
    if (isStored(object)) return object;
    throw new Error(`line ${at + 1} of ${OBJECTS_FILE} is not an object of the API`);
  });
  const { namespace, claims, roots } = description;
  const stray = objects.find(({ apiVersion, kind, metadata }) =>
    apiVersion === 'v1' && kind === 'Namespace'
      ? metadata.name !== namespace
      : (metadata.namespace ?? namespace) !== namespace,
  );
  if (stray) throw new Error(`${displayName(stray)} is outside the namespace ${namespace}`);
  if (!findNamed(objects, NAMESPACES, namespace)) throw new Error(`it lacks the Namespace ${namespace}`);

  const rootClaims = roots.flatMap(({ claim }) => claim ?? []);
  const savedVolumes = [...claims, ...rootClaims].map((name) => {
    const volume = findNamed(objects, PERSISTENT_VOLUMES, findNamed(objects, PVCS, name)?.spec?.volumeName);
    const onPool = volume && poolVolumeOf(volume);
    if (!onPool || Boolean(onPool.instance) !== rootClaims.includes(name))
      throw new Error(`it has files of the claim ${name}, but not its objects`);
    return volume;
  });
  // A PV without files could name an existing volume on this host, and so cause its deletion.
  const empty = filterByType(objects, PERSISTENT_VOLUMES).find(
    (volume) => (poolVolumeOf(volume) ?? getRootInstance(volume)) && !savedVolumes.includes(volume),
  );
  if (empty) throw new Error(`it has ${displayName(empty)}, but not its files`);
  const orphan = roots.find(({ pod, claim }) => claim === undefined && !findNamed(objects, PODS, pod));
  if (orphan) throw new Error(`it has a root of the Pod ${orphan.pod}, but not the Pod`);
  return { contents: description, objects };
}

function isContents(value: JsonObject): value is JsonObject & Contents {
  const isRoot = (root: unknown): boolean =>
    isObject(root) &&
    fits(dnsSubdomain, root.pod) &&
    fits(dnsLabel, root.container) &&
    typeof root.metaData === 'string' &&
    [root.claim, root.image, root.size].every((each) => each === undefined || typeof each === 'string');
  return (
    (value.format === 1 || value.format === FORMAT) &&
    isNonEmptyString(value.createdAt) &&
    fits(dnsLabel, value.namespace) &&
    isListOf(value.claims, (name) => fits(dnsSubdomain, name)) &&
    isListOf(value.roots, isRoot)
  );
}

function isStored(value: JsonObject): value is JsonObject & Stored {
  const { apiVersion, kind, metadata } = value;
  return (
    isObject(metadata) &&
    [apiVersion, kind, metadata.name, metadata.uid].every(isNonEmptyString) &&
    isListOf(metadata.ownerReferences ?? [], isObject)
  );
}
