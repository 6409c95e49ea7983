// Collects evidence about the API's store from the Pods and volumes on the host. With it, the API server notices that
// its store is missing or has been replaced by an older copy.
import { join } from 'node:path';
import type { StoreEvidence } from '../../apiserver/storage/inspect.ts';
import { ignoring } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import {
  listPodDirectories,
  LOCAL_SCOPE,
  PodFiles,
  readPodRecord,
  scopeDirectory,
} from '../../node/kubelet/host/pod-files.ts';
import type { StoredPod } from '../../node/pod/spec.ts';
import type { Engine } from '../../runtime/engine/engine.ts';
import { STATE_KEY } from '../../runtime/engine/keys.ts';
import { hasGuard } from '../../runtime/storage/guard.ts';
import { listOwnVolumes } from '../../runtime/storage/ownership.ts';

export function storeDirectory(paths: Paths): string {
  return join(paths.state, 'api');
}

/** The kubelet's records of the local API's Pods, by UID. The value is undefined if a Pod's record is lost. */
export async function readRecordedPods(paths: Paths): Promise<Map<string, StoredPod | undefined>> {
  const pods = new Map<string, StoredPod | undefined>();
  for (const uid of await listPodDirectories(paths, LOCAL_SCOPE)) {
    const record = await readPodRecord(new PodFiles(paths, LOCAL_SCOPE, uid)).catch(ignoring('unsupported', 'ENOTDIR'));
    pods.set(uid, record?.pod);
  }
  return pods;
}

/** `engine` throws while no engine has been found. */
export async function collectStoreEvidence(paths: Paths, engine: () => Engine): Promise<StoreEvidence> {
  const pods = [...(await readRecordedPods(paths)).values()];
  // Ask the engine too, as the whole state directory may be missing with its disk. Volumes that `lxpod reset` kept
  // don't count, because it removes their guards.
  const guardedVolume = async (): Promise<string | undefined> => {
    for (const volume of await listOwnVolumes(engine())) {
      if (volume.config[STATE_KEY] === paths.state && (await hasGuard(engine(), volume)))
        return `${engine().title} has a claim's volume, ${volume.name}`;
    }
    return undefined;
  };
  return {
    revision: pods.reduce((latest, pod) => Math.max(latest, Number(pod?.metadata.resourceVersion ?? 0)), 0),
    whyStoreMustExist: async () =>
      pods.length > 0
        ? `${scopeDirectory(paths, LOCAL_SCOPE)} has Pods`
        : guardedVolume().catch(ignoring('unavailable')),
  };
}
