// Prepares a saved object to be created again, as Velero's restore item actions do.
import { gunzipSync, gzipSync } from 'node:zlib';

import { errorMessage, LxpodError } from '../../../base/errors.ts';
import { isObject, parseJson, stringifyJson } from '../../../base/json.ts';
import type { StatefulSet } from '../../../kube/types/apps.ts';
import type { Subject } from '../../../kube/types/auth.ts';
import { findFinishedCondition, type Job } from '../../../kube/types/batch.ts';
import { isPodTerminal, type PersistentVolume, type Pod, type Secret } from '../../../kube/types/core.ts';
import { RUN_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { controllerOf, type KubeObject, type Stored } from '../../../kube/types/meta.ts';
import { displayName, groupKindOf, isBinding, RELEASE_NAMESPACE, withAnnotations } from './kinds.ts';

/** Maps the saved UID of each object that has been created to its new UID. */
type UidMap = ReadonlyMap<string, string>;
type Saved = Stored & { status?: unknown };
type NamespaceMapping = { from: string; to: string };
type HelmRelease = { namespace?: string; manifest?: string; hooks?: { manifest?: string }[] };

const MAX_RELEASE_BYTES = 64 << 20;
const JOB_UID_LABELS = ['batch.kubernetes.io/controller-uid', 'controller-uid'];
const TOKEN_TYPE = 'kubernetes.io/service-account-token';

/** Returns the object without server-assigned fields, and without the owners that are not in `uids`. */
export function prepareForCreate(saved: Saved, uids: UidMap): KubeObject {
  // `lxpod run` deletes the objects that have its annotation.
  const { status: _, ...object } = withAnnotations(saved, { [RUN_ANNOTATION]: undefined });
  const { name, generateName, namespace, labels, annotations, finalizers, ownerReferences } = object.metadata;
  const owners = ownerReferences?.filter(({ uid }) => uids.has(uid));
  const metadata = { name, generateName, namespace, labels, annotations, finalizers, ownerReferences: owners };
  const fresh = remapUids({ ...object, metadata }, uids, (key) => /uid$/i.test(key)) as KubeObject;
  if (groupKindOf(saved) === 'Pod') resetPod(fresh);
  if (groupKindOf(saved) === 'Job.batch') resetJob(fresh as Job);
  if (groupKindOf(saved) === 'Secret' && (fresh as Secret).type === TOKEN_TYPE) delete (fresh as Secret).data;
  return fresh;
}

/** Returns the part of a status that records history, which no controller could compute again. */
export function statusToRestore(saved: Saved, uids: UidMap, { isCustom }: { isCustom: boolean }): unknown {
  const kind = groupKindOf(saved);
  const status = remapUids(saved.status, uids, () => true);
  if (!isObject(status)) return undefined;
  if (kind === 'Pod') return isPodTerminal({ status }) ? status : undefined;
  if (kind === 'StatefulSet.apps') return { currentRevision: (saved as StatefulSet).status?.currentRevision };
  if (kind === 'Deployment.apps') return status.collisionCount ? { collisionCount: status.collisionCount } : undefined;
  // The time spent in the archive must not count towards the Job's deadline.
  if (kind === 'Job.batch' && !findFinishedCondition(saved as Job)) return { ...status, startTime: undefined };
  if (kind !== 'Job.batch' && kind !== 'CronJob.batch' && !isCustom) return undefined;
  // A new object's generation is 1.
  const seen = status.observedGeneration;
  return { ...status, observedGeneration: seen === undefined ? seen : Number(seen === saved.metadata.generation) };
}

/** Returns a deep copy with old UIDs replaced under the keys that `isUid` accepts. Users' `data` is left alone. */
function remapUids(value: unknown, uids: UidMap, isUid: (key: string) => boolean, key = ''): unknown {
  if (typeof value === 'string') return (isUid(key) && uids.get(value)) || value;
  if (Array.isArray(value)) return value.map((item) => remapUids(item, uids, isUid, key));
  if (!isObject(value) || key === 'data') return value;
  return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, remapUids(item, uids, isUid, name)]));
}

/** Admission and the scheduler set these again, and the new node may have another name. */
function resetPod(pod: Pod): void {
  delete pod.spec?.nodeName;
  delete pod.spec?.ephemeralContainers;
  delete pod.spec?.priority;
  delete pod.spec?.preemptionPolicy;
  delete pod.spec?.overhead;
}

/** The API server adds these labels again, with the new UID. */
function resetJob({ metadata, spec }: Job): void {
  if (spec?.manualSelector) return;
  for (const labels of [metadata?.labels, spec?.selector?.matchLabels, spec?.template.metadata?.labels]) {
    for (const key of JOB_UID_LABELS) delete labels?.[key];
  }
}

/** A DaemonSet pins each Pod to a node by name, so a restored Pod gets this host's name. */
export function remapDaemonSetNode(node: string, saved: Stored): Stored {
  if (groupKindOf(saved) !== 'Pod' || controllerOf(saved)?.kind !== 'DaemonSet') return saved;
  const pod = structuredClone(saved) as Stored<Pod>;
  const [term] =
    pod.spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [];
  for (const field of term?.matchFields ?? []) field.values = [node];
  return pod;
}

/** Moves an object to another namespace. Free text that mentions the old namespace is not changed. */
export function remapNamespace(original: Stored, mapping: NamespaceMapping): Stored {
  const { from, to } = mapping;
  if (from === to) return original;
  const { name, namespace, annotations } = original.metadata;
  const place = groupKindOf(original) === 'Namespace' ? { name: to } : { name, namespace: namespace && to };
  let object: Stored = { ...original, metadata: { ...original.metadata, ...place } };
  if (annotations?.[RELEASE_NAMESPACE] === from) object = withAnnotations(object, { [RELEASE_NAMESPACE]: to });
  if (groupKindOf(object) === 'PersistentVolume') return remapClaimRef(object, mapping);
  if (isBinding(object)) object.subjects = object.subjects?.map((subject) => remapSubject(subject, mapping));
  return groupKindOf(object) === 'Secret' ? remapHelmRelease(object, mapping) : object;
}

function remapClaimRef(pv: Stored<PersistentVolume>, { from, to }: NamespaceMapping): Stored<PersistentVolume> {
  const { claimRef } = pv.spec ?? {};
  return claimRef?.namespace === from ? { ...pv, spec: { ...pv.spec, claimRef: { ...claimRef, namespace: to } } } : pv;
}

function remapSubject(subject: Subject, { from, to }: NamespaceMapping): Subject {
  if (subject.namespace === from) return { ...subject, namespace: to };
  const account = new RegExp(`^(system:serviceaccounts?:)${from}(?=:|$)`);
  return { ...subject, name: subject.name.replace(account, `$1${to}`) };
}

/** Helm acts on the objects that its release record lists. Unchanged, the copy's record would name the originals. */
function remapHelmRelease(secret: Stored<Secret>, { from, to }: NamespaceMapping): Stored<Secret> {
  const encoded = secret.type === 'helm.sh/release.v1' && secret.data?.release;
  if (!encoded) return secret;
  const line = new RegExp(`^([ \\t]*(?:- +)?namespace: +)(["']?)${from}\\2(?=[ \\t]*(#.*)?\\r?$)`, 'gm');
  const inText = (manifest: string | undefined): string | undefined => manifest?.replace(line, `$1"${to}"`);
  try {
    // Helm encodes the release in base64, inside the Secret's own base64.
    const packed = Buffer.from(Buffer.from(encoded, 'base64').toString(), 'base64');
    const release = parseJson(gunzipSync(packed, { maxOutputLength: MAX_RELEASE_BYTES }).toString()) as HelmRelease;
    const hooks = release.hooks?.map((hook) => ({ ...hook, manifest: inText(hook.manifest) }));
    const changed = gzipSync(stringifyJson({ ...release, namespace: to, manifest: inText(release.manifest), hooks }));
    return { ...secret, data: { ...secret.data, release: Buffer.from(changed.toString('base64')).toString('base64') } };
  } catch (cause) {
    const message = `cannot move Helm's record ${displayName(secret)} to ${to}: ${errorMessage(cause)}`;
    throw new LxpodError('invalid', message, { cause });
  }
}
