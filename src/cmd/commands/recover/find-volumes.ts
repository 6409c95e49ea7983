// What the engine knows of claims: the volumes and the kept roots of this lxpod, each with the objects that it had.
import { posix } from 'node:path';
import { LxpodError } from '../../../base/errors.ts';
import { parseJson } from '../../../base/json.ts';
import { newPersistentVolume } from '../../../controllers/volume/context.ts';
import { RECORD_FORMAT, type VolumeRecord } from '../../../controllers/volume/label.ts';
import { formatQuantity, mustParseQuantity } from '../../../kube/machinery/quantity.ts';
import { getRootInstance } from '../../../kube/types/kept-roots.ts';
import { controllerOf } from '../../../kube/types/object-meta.ts';
import { getPvcName } from '../../../kube/types/storage.ts';
import { podContainers, type StoredPod } from '../../../node/pod/spec.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { RECORD_KEY } from '../../../runtime/engine/keys.ts';
import type { RecordedContainer } from '../../../runtime/snapshots.ts';
import { filterOwn, listOwnVolumes, type Located } from '../../../runtime/storage/ownership.ts';
import { dataDirectory } from '../../../runtime/storage/pools.ts';

export interface FoundVolume extends Omit<VolumeRecord, 'format'> {
  /** Otherwise it was made by version 0.2.0 or earlier, and the objects are a guess. */
  readonly hasRecord: boolean;
}

export interface ListedInstance extends Located {
  readonly name: string;
  readonly status: string;
}

export interface PodRuns {
  readonly pod: StoredPod;
  readonly runs: readonly RecordedContainer[];
}

/** The class of a volume whose claim is unknown. No claim gets it without asking for it. */
const RECOVERED_CLASS = 'recovered';
/** All that one volume may have together. */
const ALL_MODES = ['ReadWriteOnce', 'ReadWriteMany', 'ReadOnlyMany'];
const UNKNOWN_SIZE = '1Gi';

export async function findVolumes(
  engine: Engine,
  { instances, pods }: { instances: readonly ListedInstance[]; pods: readonly PodRuns[] },
): Promise<FoundVolume[]> {
  const found: FoundVolume[] = [];
  const claims = claimsByPath(pods);
  for (const marked of await listOwnVolumes(engine)) {
    const record = recordOf(marked);
    if (record?.volume.metadata?.name === marked.name) {
      found.push({ ...record, hasRecord: true });
      continue;
    }
    const path = await dataDirectory(engine, marked);
    const { claimRef, isFromTemplate } = claims.get(path) ?? {};
    const capacity = { storage: quantityOf(marked.config['size']) };
    const volume = newPersistentVolume(marked, path, {
      accessModes: ALL_MODES,
      capacity,
      claimRef,
      persistentVolumeReclaimPolicy: 'Retain',
      storageClassName: RECOVERED_CLASS,
      volumeMode: 'Filesystem',
    });
    // Any other claim is in a manifest, which could not be applied over a guess.
    const { name, namespace, ...type } = claimRef ?? {};
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: capacity }, volumeMode: 'Filesystem' };
    const claim = isFromTemplate ? { ...type, metadata: { name, namespace }, spec } : undefined;
    found.push({ volume, claim, hasRecord: false });
  }
  for (const instance of await filterOwn(engine, instances)) {
    const record = recordOf(instance);
    // A copy of the instance has the record too.
    if (record && getRootInstance(record.volume) === instance.name) found.push({ ...record, hasRecord: true });
  }
  return found;
}

/** One that someone has garbled counts as missing. */
function recordOf({ name, config }: Located & { name: string }): VolumeRecord | undefined {
  let record: Partial<VolumeRecord> | null;
  try {
    record = parseJson(config[RECORD_KEY] ?? 'null') as Partial<VolumeRecord> | null;
  } catch {
    return undefined;
  }
  if (Number(record?.format) > RECORD_FORMAT) {
    const message = `the record on ${name} has format ${record?.format}; this lxpod reads ${RECORD_FORMAT}`;
    throw new LxpodError('unsupported', message, { hint: 'A newer lxpod wrote it. Upgrade this one.' });
  }
  return record?.volume?.metadata?.name ? (record as VolumeRecord) : undefined;
}

interface MountedClaim {
  readonly claimRef: { apiVersion: string; kind: string; namespace: string; name: string };
  /** Whether a StatefulSet made it for the Pod. */
  readonly isFromTemplate: boolean;
}

/** A container's record has the folder that it mounted, and its Pod has the name of the claim at that place. */
function claimsByPath(pods: readonly PodRuns[]): Map<unknown, MountedClaim> {
  const claims = new Map<unknown, MountedClaim>();
  for (const { pod, runs } of pods) {
    for (const { config } of runs) {
      const member = podContainers(pod).find(({ name }) => name === config.name);
      for (const { name: volumeName, mountPath } of member?.spec.volumeMounts ?? []) {
        const volume = pod.spec.volumes?.find((each) => each.name === volumeName);
        const name = volume && getPvcName(pod, volume);
        const mount = config.mounts?.find(({ target }) => target === posix.resolve('/', mountPath));
        if (!name || !mount) continue;
        claims.set(mount.source, {
          claimRef: { apiVersion: 'v1', kind: 'PersistentVolumeClaim', namespace: pod.metadata.namespace, name },
          isFromTemplate: controllerOf(pod)?.kind === 'StatefulSet' && name.endsWith(`-${pod.metadata.name}`),
        });
      }
    }
  }
  return claims;
}

function quantityOf(size: string | undefined): string {
  return /^[1-9]\d*$/.test(size ?? '')
    ? formatQuantity({ ...mustParseQuantity(size ?? ''), notation: 'binary' })
    : UNKNOWN_SIZE;
}
