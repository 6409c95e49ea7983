// What Pods and volumes show of the API's store, for when it is missing or has been replaced by an older copy.
import { join } from 'node:path';
import type { Traces } from '../api/store/examine.ts';
import type { Engine } from '../engine/engine.ts';
import { ignoring } from '../errors.ts';
import type { Paths } from '../host/paths.ts';
import type { StoredPod } from '../pod/spec.ts';
import { LOCAL_SCOPE, PodFiles, podsWithFiles, scopeFolder } from '../pod/worker/files.ts';
import { readPodRecord } from '../pod/worker/record.ts';
import { hasGuard } from '../storage/guard.ts';
import { listOwnVolumes } from '../storage/inventory.ts';
import { STATE_MARK } from '../storage/ownership.ts';

export function storeFolder(paths: Paths): string {
  return join(paths.state, 'api');
}

/** The local API's Pods as the machine last knew them, by UID. One whose record is lost has no value. */
export async function recordedPods(paths: Paths): Promise<Map<string, StoredPod | undefined>> {
  const pods = new Map<string, StoredPod | undefined>();
  for (const uid of await podsWithFiles(paths, LOCAL_SCOPE)) {
    const record = await readPodRecord(new PodFiles(paths, LOCAL_SCOPE, uid)).catch(ignoring('unsupported', 'ENOTDIR'));
    pods.set(uid, record?.pod);
  }
  return pods;
}

/** `engine` throws while there is none. */
export async function storeTraces(paths: Paths, engine: () => Engine): Promise<Traces> {
  const pods = [...(await recordedPods(paths)).values()];
  // The whole state folder may be missing, with its disk. A reset takes the guards off the volumes that it keeps.
  const guardedVolume = async (): Promise<string | undefined> => {
    for (const volume of await listOwnVolumes(engine())) {
      if (volume.config[STATE_MARK] === paths.state && (await hasGuard(engine(), volume)))
        return `${engine().title} has a claim's volume, ${volume.name}`;
    }
    return undefined;
  };
  return {
    revision: pods.reduce((latest, pod) => Math.max(latest, Number(pod?.metadata.resourceVersion ?? 0)), 0),
    sign: async () =>
      pods.length > 0 ? `${scopeFolder(paths, LOCAL_SCOPE)} has Pods` : guardedVolume().catch(ignoring('unavailable')),
  };
}
