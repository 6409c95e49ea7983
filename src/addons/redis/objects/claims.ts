// What may change in a cluster's storage, and how far its claims have come.
import type { PersistentVolumeClaim } from '../../../kube/manifest/kinds.ts';
import { compareQuantities } from '../../../kube/manifest/quantity.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import type { StatefulSet } from '../../../kube/types/workloads.ts';
import type { IgnoredField, RedisSpec, RedisStatus } from '../api/types.ts';
import { VOLUME_SIZE } from '../names.ts';
import { volumeSizeOf } from '../render/render.ts';
import { isPersistent } from '../render/target.ts';
import { nodesUseTls } from '../valkey/links.ts';

export type Claim = Stored<PersistentVolumeClaim>;

const requestOf = ({ spec }: PersistentVolumeClaim): string => spec?.resources?.requests?.['storage'] ?? '0';
const capacityOf = ({ status }: Claim): string => status?.capacity?.['storage'] ?? '0';
const isLess = (a: string, b: string): boolean => compareQuantities(a, b) < 0;

/** Why a running cluster can't be changed to `spec`. */
export function changeFault(spec: RedisSpec, set: StatefulSet, claims: readonly Claim[]): string | undefined {
  const [template] = set.spec.volumeClaimTemplates ?? [];
  if (isPersistent(spec) !== Boolean(template)) return 'spec.persistentSpec.enabled: cannot be changed';
  if (!template) {
    const isSame = nodesUseTls(set.spec.template) === Boolean(spec.dataInternodeEncryption);
    return isSame
      ? undefined
      : 'spec.dataInternodeEncryption: a change restarts all nodes at once, which loses the data without persistence';
  }
  const { storageClassName, volumeSize, enablePersistentVolumeResize } = spec.persistentSpec ?? {};
  // Naming the default class, which the claims have got, changes nothing.
  const isDefault =
    !template.spec?.storageClassName &&
    claims.length > 0 &&
    claims.every((each) => each.spec?.storageClassName === storageClassName);
  if ((storageClassName || undefined) !== template.spec?.storageClassName && !isDefault)
    return 'spec.persistentSpec.storageClassName: cannot be changed';

  const [size, before] = [volumeSizeOf(spec), set.metadata?.annotations?.[VOLUME_SIZE] ?? requestOf(template)];
  if (volumeSize === undefined) return undefined;
  const larger = claims.map(requestOf).find((request) => isLess(size, request));
  if (larger && isLess(size, before)) return `spec.persistentSpec.volumeSize: cannot shrink from ${larger} to ${size}`;
  const mustGrow = isLess(before, size) && claims.some((claim) => isLess(requestOf(claim), size));
  return mustGrow && !enablePersistentVolumeResize
    ? 'spec.persistentSpec.volumeSize: can grow only with enablePersistentVolumeResize'
    : undefined;
}

/** The fields that don't reach claims which an earlier cluster of this name has left. */
export function unmetFields({ persistentSpec = {} }: RedisSpec, claims: readonly Claim[]): IgnoredField[] {
  const { storageClassName, volumeSize, enablePersistentVolumeResize } = persistentSpec;
  const other = claims.find(({ spec }) => storageClassName && spec?.storageClassName !== storageClassName);
  const isFixed = volumeSize !== undefined && !enablePersistentVolumeResize;
  const small = claims.find((claim) => isFixed && isLess(requestOf(claim), String(volumeSize)));
  const unmet = (field: string, claim: Claim | undefined, fact: string): IgnoredField[] =>
    claim ? [{ field: `spec.persistentSpec.${field}`, reason: `the claim ${claim.metadata.name} ${fact}` }] : [];
  return [
    ...unmet('storageClassName', other, 'exists with another class'),
    ...unmet('volumeSize', small, 'is smaller, and grows only with enablePersistentVolumeResize'),
  ];
}

/** Only a bound claim can grow. */
export function claimsToGrow(spec: RedisSpec, claims: readonly Claim[]): Claim[] {
  if (!spec.persistentSpec?.enablePersistentVolumeResize) return [];
  return claims.filter((claim) => claim.status?.phase === 'Bound' && isLess(requestOf(claim), volumeSizeOf(spec)));
}

/** `refused` are the claims that the API would not let grow. */
export function persistenceStatus(
  claims: readonly Claim[],
  nodes: number,
  refused: readonly Claim[],
): RedisStatus['persistenceStatus'] {
  const bound = claims.filter(({ status }) => status?.phase === 'Bound');
  const hasFailed = (claim: Claim): boolean =>
    refused.includes(claim) || /Infeasible|Failed/.test(claim.status?.allocatedResourceStatuses?.['storage'] ?? '');
  const done = bound.filter((claim) => !hasFailed(claim) && !isLess(capacityOf(claim), requestOf(claim)));
  const status = bound.some(hasFailed)
    ? 'ResizeFailed'
    : done.length < bound.length
      ? 'Resizing'
      : done.length < nodes
        ? 'Provisioning'
        : 'Provisioned';
  return { status, succeeded: `${done.length}/${nodes}` };
}
