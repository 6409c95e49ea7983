// What one ordinal of a StatefulSet consists of: a Pod with a stable identity, and its claims.
import { isDeepStrictEqual } from 'node:util';
import { normalEvent, warningEvent, type Write } from '../../client/controller/plan.ts';
import { getRevisionTemplate, REVISION_HASH_LABEL, type StatefulSet } from '../../kube/types/apps.ts';
import { type PersistentVolumeClaim, type Pod, PODS, PVCS } from '../../kube/types/core.ts';
import { keepsRoots } from '../../kube/types/kept-roots.ts';
import { KEEP_ROOT_ANNOTATION, RUN_ANNOTATION } from '../../kube/types/lxpod.ts';
import type { KubeObject } from '../../kube/types/meta.ts';
import {
  controllerOf,
  isDeleted,
  newControllerRef,
  type OwnerReference,
  type Stored,
} from '../../kube/types/object-meta.ts';
import type { Revision } from '../workload/history.ts';
import { podFromTemplate, type StoredPod } from '../workload/pods.ts';

type StoredSet = Stored<StatefulSet>;
export type FindPvc = (name: string) => Stored<PersistentVolumeClaim> | undefined;

/** NaN for a Pod whose name is none of the set's. */
export function ordinalOf(set: StoredSet, { metadata: { name } }: Stored): number {
  const [, parent, ordinal] = /^(.*)-(0|[1-9]\d*)$/.exec(name) ?? [];
  return parent === set.metadata.name ? Number(ordinal) : NaN;
}

export function isInRange({ spec: { ordinals, replicas = 1 } }: StoredSet, ordinal: number): boolean {
  const start = ordinals?.start ?? 0;
  return ordinal >= start && ordinal < start + replicas;
}

/** The next writes towards a missing Pod: its claims first. None while a claim of its name is on its way out. */
export function createStatefulPod(
  set: StoredSet,
  member: { ordinal: number; revision: Revision },
  findPvc: FindPvc,
): Write[] {
  const name = `${set.metadata.name}-${member.ordinal}`;
  const pvcs = pvcsOf(set, name).map(({ metadata }) => findPvc(metadata.name));
  if (pvcs.some((pvc) => pvc && (isDeleted(pvc) || referenceToPod(pvc, name)))) return [];
  if (pvcs.includes(undefined)) return createMissingPvcs(set, name, findPvc);

  const labels = {
    [REVISION_HASH_LABEL]: member.revision.metadata.name,
    'statefulset.kubernetes.io/pod-name': name,
    'apps.kubernetes.io/pod-index': String(member.ordinal),
  };
  const { metadata, spec = { containers: [] } } = podFromTemplate(set, getRevisionTemplate(member.revision), {
    name,
    labels,
  });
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
    .map(({ metadata, spec }) => ({
      verb: 'create',
      type: PVCS,
      object: { metadata: { ...metadata, ownerReferences }, spec },
      ...writeEvents(set, 'Create', `Claim ${metadata.name} Pod ${podName}`),
    }));
}

/** The retention policy works through owners: a claim goes with its set, with its surplus Pod, or with neither. */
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
    return [{ verb: 'update', type: PVCS, object: { ...pvc, metadata: { ...pvc.metadata, ownerReferences } } }];
  });
}

/** Whoever adds `keep-root` to the template wants to keep the machines that run now, and the rollout would replace them. */
export function propagateKeepRoot(set: StoredSet, pod: StoredPod): Write[] {
  const { annotations = {} } = pod.metadata;
  if (!keepsRoots(set.spec.template) || KEEP_ROOT_ANNOTATION in annotations || isDeleted(pod)) return [];
  const metadata = { ...pod.metadata, annotations: { ...annotations, [KEEP_ROOT_ANNOTATION]: 'true' } };
  return [{ verb: 'update', type: PODS, object: { ...pod, metadata } }];
}

function pvcsOf(
  set: StoredSet,
  podName: string,
): (PersistentVolumeClaim & { volume: string; metadata: { name: string } })[] {
  // By this, `lxpod run` tells the claims that its set has made from those that were there before.
  const mark =
    set.metadata.annotations?.[RUN_ANNOTATION] === undefined ? undefined : { [RUN_ANNOTATION]: set.metadata.uid };
  return (set.spec.volumeClaimTemplates ?? []).map(
    ({ metadata: { name = '', labels, annotations, finalizers } = {}, spec }) => ({
      volume: name,
      metadata: {
        name: `${name}-${podName}`,
        namespace: set.metadata.namespace,
        labels: { ...labels, ...set.spec.selector.matchLabels },
        annotations: mark ? { ...annotations, ...mark } : annotations,
        finalizers,
      },
      spec,
    }),
  );
}

function referenceToPod({ metadata }: KubeObject, podName: string): OwnerReference | undefined {
  return metadata?.ownerReferences?.find(({ kind, name }) => kind === 'Pod' && name === podName);
}

function writeEvents(
  set: StoredSet,
  verb: 'Create' | 'Delete',
  subject: string,
): Pick<Write, 'successEvent' | 'failureEvent'> {
  const text = `${verb.toLowerCase()} ${subject} in StatefulSet ${set.metadata.name}`;
  return {
    successEvent: () =>
      normalEvent(`Successful${verb}`, `${text} ${subject.startsWith('Claim') ? 'success' : 'successful'}`),
    failureEvent: (message) => warningEvent(`Failed${verb}`, `${text} failed error: ${message}`),
  };
}
