import { ignoring, LxpodError } from '../../base/errors.ts';
import { bootId } from '../../base/host/process.ts';
import { poolVolumeOf, type StoredPv, type StoredPvc } from '../../controllers/volume/context.ts';
import { PERSISTENT_VOLUMES, PVCS } from '../../kube/types/core.ts';
import { getPvcName } from '../../kube/types/storage.ts';
import { podContainers, type StoredPod } from '../../node/pod/spec.ts';
import type { RecordedContainer } from '../../runtime/snapshots.ts';
import type { PoolVolume } from '../../runtime/volumes.ts';
import { capture, TEMPORARY_SNAPSHOT_PREFIX } from './capture.ts';
import { listActivePods, quiesce, usesAnyPvc } from './quiesce.ts';
import { type KeptRoot, listKeptRoots } from './root-claims.ts';
import { keptRootSnapshotSource, listRootSnapshots } from './snapshot-root.ts';
import { checkRestartable, type Snapshot, type SnapshotSource, waitUntilStopped } from './snapshot.ts';
import type { NamespaceContext, Task } from './task.ts';

/** Those of one claim, or of all in the namespace. */
export async function listPvcSnapshots(place: NamespaceContext, name?: string): Promise<Snapshot[]> {
  const { items } = await place.client.resource(PVCS, place.namespace).list();
  const found: Snapshot[] = [];
  // A list of everything has a kept root's snapshots under its Pod.
  const root = name === undefined ? undefined : await findKeptRoot(place, name);
  if (root) {
    const all = await listRootSnapshots(place, root.pod);
    return all
      .filter(({ container }) => container === root.container)
      .map((each) => ({ ...each, source: `pvc/${name}` }));
  }
  for (const claim of (items as StoredPvc[]).filter(({ metadata }) => (name ?? metadata.name) === metadata.name)) {
    found.push(...(await listVolumeSnapshots(place, claim)));
  }
  return found;
}

/** Those that people have taken of a claim's volume, with lxpod or with the engine's client. */
export async function listVolumeSnapshots(
  place: Pick<NamespaceContext, 'client' | 'runtime'>,
  claim: StoredPvc,
): Promise<Snapshot[]> {
  const volume = await volumeOf(place, claim);
  const all = (volume && (await place.runtime.volumes.listSnapshots(volume).catch(ignoring('not-found')))) ?? [];
  const permanent = all.filter((each) => !each.name.startsWith(TEMPORARY_SNAPSHOT_PREFIX));
  return permanent.map((each) => ({ ...each, source: `pvc/${claim.metadata.name}` }));
}

export async function pvcSnapshotSource(task: Task, claim: string): Promise<SnapshotSource> {
  const { client, runtime, journal, namespace } = task;
  const root = await findKeptRoot(task, claim);
  if (root) return keptRootSnapshotSource(task, root);
  const volume = await volumeOf(task, (await client.resource(PVCS, namespace).get(claim)) as StoredPvc);
  if (!volume) {
    const hint = `Only a claim that is bound to a volume of lxpod's own making has snapshots.`;
    throw new LxpodError('unsupported', `the claim ${claim} has no volume on a pool of ${runtime.engineTitle()}`, {
      hint,
    });
  }
  return {
    title: `pvc/${claim}`,
    list: () => listPvcSnapshots(task, claim),
    async create(name, { freeze }) {
      await capture(task, {
        command: 'snapshot',
        freeze,
        claims: [{ name: claim, volume }],
        snapshot: name,
        roots: [],
      });
      await runtime.volumes.dateSnapshot(volume, name);
      await journal.commit('snapshot');
    },
    delete: (name) => runtime.volumes.deleteSnapshot(volume, name),
    async restore(name, options) {
      const isWriter = (pod: StoredPod): boolean => pod.spec.nodeName !== undefined && usesAnyPvc(pod, [claim]);
      const check = (pods: StoredPod[]): void => checkRestartable(pods, { ...options, title: `pvc/${claim}` });
      // Once before anything is frozen, and again for a Pod that has come since.
      check((await listActivePods(task)).filter(isWriter));
      const stopped = await quiesce(task, { command: 'snapshot', isWriter }, async (pods) => {
        check(pods);
        const running = await runtime.pods.read();
        const users = pods.flatMap((pod) =>
          running.containersOf(pod.metadata.uid).filter((run) => mountsPvc(pod, run, claim)),
        );
        task.signal.throwIfAborted();
        await journal.add({ type: 'outdate', cgroups: users.map(({ cgroup }) => cgroup), bootId: bootId() });
        await runtime.volumes.rollBack(volume, name);
        return users;
      });
      await waitUntilStopped(task, stopped);
    },
  };
}

async function volumeOf(
  { client }: Pick<NamespaceContext, 'client'>,
  { spec, status }: StoredPvc,
): Promise<PoolVolume | undefined> {
  if (!spec?.volumeName || status?.phase !== 'Bound') return undefined;
  const volume = await client.resource(PERSISTENT_VOLUMES).get(spec.volumeName).catch(ignoring('not-found'));
  const onPool = volume && poolVolumeOf(volume as StoredPv);
  return onPool?.instance ? undefined : onPool;
}

async function findKeptRoot(place: NamespaceContext, name: string): Promise<KeptRoot | undefined> {
  return (await listKeptRoots(place)).find(({ claim }) => claim === name);
}

function mountsPvc(pod: StoredPod, { config }: RecordedContainer, claim: string): boolean {
  const volumes = pod.spec.volumes?.filter((volume) => getPvcName(pod, volume) === claim).map(({ name }) => name);
  const member = podContainers(pod).find(({ name }) => name === config.name);
  return member?.spec.volumeMounts?.some(({ name }) => volumes?.includes(name)) === true;
}
