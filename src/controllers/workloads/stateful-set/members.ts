// What one ordinal of a StatefulSet consists of: a Pod with a stable identity, and its claims.
import { isDeepStrictEqual } from 'node:util';
import { normalEvent, warningEvent, type Write } from '../../../client/controller/plan.ts';
import { KEEP_ROOT } from '../../../kube/manifest/annotations.ts';
import type { KubeObject, PersistentVolumeClaim, Pod } from '../../../kube/manifest/kinds.ts';
import {
  controllerOf,
  isDeleted,
  type OwnerReference,
  newControllerRef,
  type Stored,
} from '../../../kube/types/object-meta.ts';
import { keepsRoots } from '../../../kube/types/root-claims.ts';
import { RUN } from '../../../kube/types/run-mark.ts';
import { PODS } from '../../../kube/types/types.ts';
import { CLAIMS, REVISION_HASH, revisionTemplateOf, type StatefulSet } from '../../../kube/types/workloads.ts';
import type { Revision } from '../history.ts';
import { podFrom, type StoredPod } from '../pods.ts';

type StoredSet = Stored<StatefulSet>;
export type FindClaim = (name: string) => Stored<PersistentVolumeClaim> | undefined;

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
export function createMember(
  set: StoredSet,
  member: { ordinal: number; revision: Revision },
  findClaim: FindClaim,
): Write[] {
  const name = `${set.metadata.name}-${member.ordinal}`;
  const claims = claimsOf(set, name).map(({ metadata }) => findClaim(metadata.name));
  if (claims.some((claim) => claim && (isDeleted(claim) || referenceToPod(claim, name)))) return [];
  if (claims.includes(undefined)) return createClaims(set, name, findClaim);

  const labels = {
    [REVISION_HASH]: member.revision.metadata.name,
    'statefulset.kubernetes.io/pod-name': name,
    'apps.kubernetes.io/pod-index': String(member.ordinal),
  };
  const { metadata, spec = { containers: [] } } = podFrom(set, revisionTemplateOf(member.revision), { name, labels });
  const claimed = claimsOf(set, name).map((claim) => ({
    name: claim.volume,
    persistentVolumeClaim: { claimName: claim.metadata.name },
  }));
  const others = (spec.volumes ?? []).filter((volume) => !claimed.some((each) => each.name === volume.name));
  const pod: Pod = {
    metadata,
    spec: { ...spec, hostname: name, subdomain: set.spec.serviceName, volumes: [...claimed, ...others] },
  };
  return [{ verb: 'create', type: PODS, object: pod, ...reports(set, 'Create', `Pod ${name}`) }];
}

export function deleteMember(set: StoredSet, pod: StoredPod): Write {
  return { verb: 'delete', type: PODS, object: pod, ...reports(set, 'Delete', `Pod ${pod.metadata.name}`) };
}

export function createClaims(set: StoredSet, podName: string, findClaim: FindClaim): Write[] {
  const ownerReferences =
    set.spec.persistentVolumeClaimRetentionPolicy?.whenDeleted === 'Delete' ? [newControllerRef(set)] : [];
  return claimsOf(set, podName)
    .filter(({ metadata }) => !findClaim(metadata.name))
    .map(({ metadata, spec }) => ({
      verb: 'create',
      type: CLAIMS,
      object: { metadata: { ...metadata, ownerReferences }, spec },
      ...reports(set, 'Create', `Claim ${metadata.name} Pod ${podName}`),
    }));
}

/** The retention policy works through owners: a claim goes with its set, with its surplus Pod, or with neither. */
export function retainClaims(set: StoredSet, pod: StoredPod, findClaim: FindClaim): Write[] {
  const { whenDeleted, whenScaled } = set.spec.persistentVolumeClaimRetentionPolicy ?? {};
  const goesWithPod = whenScaled === 'Delete' && !isInRange(set, ordinalOf(set, pod));
  const wanted = (goesWithPod ? [pod] : whenDeleted === 'Delete' ? [set] : []).map(newControllerRef);
  const isOurs = ({ uid }: OwnerReference): boolean => uid === set.metadata.uid || uid === pod.metadata.uid;
  return claimsOf(set, pod.metadata.name).flatMap(({ metadata: { name } }): Write[] => {
    const claim = findClaim(name);
    const controller = claim && controllerOf(claim);
    if (!claim || isDeleted(claim) || (controller && !isOurs(controller))) return [];
    const references = claim.metadata.ownerReferences ?? [];
    if (isDeepStrictEqual(references.filter(isOurs), wanted)) return [];
    const ownerReferences = [...references.filter((reference) => !isOurs(reference)), ...wanted];
    return [{ verb: 'update', type: CLAIMS, object: { ...claim, metadata: { ...claim.metadata, ownerReferences } } }];
  });
}

/** Whoever adds `keep-root` to the template wants to keep the machines that run now, and the rollout would replace them. */
export function retainRoots(set: StoredSet, pod: StoredPod): Write[] {
  const { annotations = {} } = pod.metadata;
  if (!keepsRoots(set.spec.template) || KEEP_ROOT in annotations || isDeleted(pod)) return [];
  const metadata = { ...pod.metadata, annotations: { ...annotations, [KEEP_ROOT]: 'true' } };
  return [{ verb: 'update', type: PODS, object: { ...pod, metadata } }];
}

function claimsOf(
  set: StoredSet,
  podName: string,
): (PersistentVolumeClaim & { volume: string; metadata: { name: string } })[] {
  // By this, `lxpod run` tells the claims that its set has made from those that were there before.
  const mark = set.metadata.annotations?.[RUN] === undefined ? undefined : { [RUN]: set.metadata.uid };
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

function reports(set: StoredSet, verb: 'Create' | 'Delete', subject: string): Pick<Write, 'done' | 'refused'> {
  const text = `${verb.toLowerCase()} ${subject} in StatefulSet ${set.metadata.name}`;
  return {
    done: () => normalEvent(`Successful${verb}`, `${text} ${subject.startsWith('Claim') ? 'success' : 'successful'}`),
    refused: (message) => warningEvent(`Failed${verb}`, `${text} failed error: ${message}`),
  };
}
