// The writes for one ordinal of a StatefulSet: its Pod, which has a stable identity, and its PVCs.
import { isDeepStrictEqual } from 'node:util';
import { normalEvent, updateWrite, warningEvent, type Write } from '../../client/controller/plan.ts';
import { getRevisionTemplate, REVISION_HASH_LABEL, type StatefulSet } from '../../kube/types/apps.ts';
import { type PersistentVolumeClaim, type Pod, PODS, PVCS } from '../../kube/types/core.ts';
import { keepsRoots } from '../../kube/types/kept-roots.ts';
import { KEEP_ROOT_ANNOTATION, RUN_ANNOTATION } from '../../kube/types/lxpod.ts';
import { controllerOf, isDeleted, newControllerRef, type OwnerReference, type Stored } from '../../kube/types/meta.ts';
import type { Revision } from '../workload/history.ts';
import { podFromTemplate, type StoredPod } from '../workload/pods.ts';

type StoredSet = Stored<StatefulSet>;
/** A PVC made from a template, with the name of the Pod's volume that it backs. */
type TemplatePvc = PersistentVolumeClaim & { volume: string; metadata: { name: string } };
export type FindPvc = (name: string) => Stored<PersistentVolumeClaim> | undefined;

/** The number at the end of the Pod's name, or NaN if the name doesn't belong to the set. */
export function ordinalOf(set: StoredSet, { metadata: { name } }: Stored): number {
  const [, parent, ordinal] = /^(.*)-(0|[1-9]\d*)$/.exec(name) ?? [];
  return parent === set.metadata.name ? Number(ordinal) : NaN;
}

export function isInRange({ spec: { ordinals, replicas = 1 } }: StoredSet, ordinal: number): boolean {
  const start = ordinals?.start ?? 0;
  return ordinal >= start && ordinal < start + replicas;
}

/** Creates a missing Pod's PVCs or, once they exist, the Pod. Waits while one of those PVCs is about to be deleted. */
export function createStatefulPod(set: StoredSet, ordinal: number, revision: Revision, findPvc: FindPvc): Write[] {
  const name = `${set.metadata.name}-${ordinal}`;
  const pvcs = pvcsOf(set, name).map(({ metadata }) => findPvc(metadata.name));
  if (pvcs.some((pvc) => pvc && (isDeleted(pvc) || isOwnedByPod(pvc, name)))) return [];
  if (pvcs.includes(undefined)) return createMissingPvcs(set, name, findPvc);

  const labels = {
    [REVISION_HASH_LABEL]: revision.metadata.name,
    'statefulset.kubernetes.io/pod-name': name,
    'apps.kubernetes.io/pod-index': String(ordinal),
  };
  const { metadata, spec = { containers: [] } } = podFromTemplate(set, getRevisionTemplate(revision), { name, labels });
  const pvcVolumes = pvcsOf(set, name).map((pvc) => ({
    name: pvc.volume,
    persistentVolumeClaim: { claimName: pvc.metadata.name },
  }));
  const others = (spec.volumes ?? []).filter((volume) => !pvcVolumes.some((each) => each.name === volume.name));
  const pod: Pod = {
    metadata,
    spec: { ...spec, hostname: name, subdomain: set.spec.serviceName, volumes: [...pvcVolumes, ...others] },
  };
  return [{ verb: 'create', type: PODS, object: pod, ...writeEvents(set, 'Create', `Pod ${name}`) }];
}

export function deleteStatefulPod(set: StoredSet, pod: StoredPod): Write {
  return { verb: 'delete', type: PODS, object: pod, ...writeEvents(set, 'Delete', `Pod ${pod.metadata.name}`) };
}

export function createMissingPvcs(set: StoredSet, podName: string, findPvc: FindPvc): Write[] {
  const ownerReferences =
    set.spec.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete' ? [newControllerRef(set)] : [];
  return pvcsOf(set, podName)
    .filter(({ metadata }) => !findPvc(metadata.name))
    .map(({ metadata, spec }) => {
      const object = { metadata: { ...metadata, ownerReferences }, spec };
      const events = writeEvents(set, 'Create', `Claim ${metadata.name} Pod ${podName}`);
      return { verb: 'create', type: PVCS, object, ...events };
    });
}

/** Applies the retention policy by giving each PVC an owner: the set, the Pod if that is surplus, or neither. */
export function applyRetentionPolicy(set: StoredSet, pod: StoredPod, findPvc: FindPvc): Write[] {
  const { whenDeleted, whenScaled } = set.spec.persistentVolumeClaimRetentionPolicy ?? {};
  const goesWithPod = whenScaled === 'Delete' && !isInRange(set, ordinalOf(set, pod));
  const wanted = (goesWithPod ? [pod] : whenDeleted === 'Delete' ? [set] : []).map(newControllerRef);
  const isOurs = ({ uid }: OwnerReference): boolean => uid === set.metadata.uid || uid === pod.metadata.uid;
  return pvcsOf(set, pod.metadata.name).flatMap(({ metadata: { name } }): Write[] => {
    const pvc = findPvc(name);
    const controller = pvc && controllerOf(pvc);
    if (!pvc || isDeleted(pvc) || (controller && !isOurs(controller))) return [];
    const references = pvc.metadata.ownerReferences ?? [];
    if (isDeepStrictEqual(references.filter(isOurs), wanted)) return [];
    const ownerReferences = [...references.filter((reference) => !isOurs(reference)), ...wanted];
    return [updateWrite(PVCS, pvc, { ownerReferences })];
  });
}

/**
 * Copies `keep-root` from the template to a running Pod. Otherwise the rollout that adding the annotation starts would
 * delete the very roots that the user wants to keep.
 */
export function propagateKeepRoot(set: StoredSet, pod: StoredPod): Write[] {
  const { annotations = {} } = pod.metadata;
  if (!keepsRoots(set.spec.template) || KEEP_ROOT_ANNOTATION in annotations || isDeleted(pod)) return [];
  return [updateWrite(PODS, pod, { annotations: { ...annotations, [KEEP_ROOT_ANNOTATION]: 'true' } })];
}

function pvcsOf(set: StoredSet, podName: string): TemplatePvc[] {
  // `lxpod run` uses the annotation to tell the PVCs that its own set created from those that existed before.
  const isRun = set.metadata.annotations?.[RUN_ANNOTATION] !== undefined;
  return (set.spec.volumeClaimTemplates ?? []).map(
    ({ metadata: { name = '', labels, annotations, finalizers } = {}, spec }) => ({
      volume: name,
      metadata: {
        name: `${name}-${podName}`,
        namespace: set.metadata.namespace,
        labels: { ...labels, ...set.spec.selector.matchLabels },
        annotations: isRun ? { ...annotations, [RUN_ANNOTATION]: set.metadata.uid } : annotations,
        finalizers,
      },
      spec,
    }),
  );
}

function isOwnedByPod({ metadata }: Stored, podName: string): boolean {
  return (metadata.ownerReferences ?? []).some(({ kind, name }) => kind === 'Pod' && name === podName);
}

/** The Events for a write, in upstream's wording. */
function writeEvents(set: StoredSet, verb: 'Create' | 'Delete', subject: string): Partial<Write> {
  const text = `${verb.toLowerCase()} ${subject} in StatefulSet ${set.metadata.name}`;
  const result = subject.startsWith('Claim') ? 'success' : 'successful';
  return {
    successEvent: () => normalEvent(`Successful${verb}`, `${text} ${result}`),
    failureEvent: (message) => warningEvent(`Failed${verb}`, `${text} failed error: ${message}`),
  };
}
