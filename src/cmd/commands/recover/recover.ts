// Rebuilds the API's store from what can still be read of it, from the Pods' records, and from the engine's volumes.
import { randomUUID } from 'node:crypto';
import { existsSync } from 'node:fs';
import { link } from 'node:fs/promises';
import { join } from 'node:path';
import { displayName } from '../../../apiserver/storage/contents.ts';
import { lockStore, replaceStore } from '../../../apiserver/storage/disk.ts';
import { inspectStore, type StoreInspection } from '../../../apiserver/storage/inspect.ts';
import type { StoredRecord } from '../../../apiserver/storage/store.ts';
import { LxpodError } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { parseJson, stringifyJson } from '../../../base/json.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { inspectNode } from '../../../node/kubelet/host/local-node.ts';
import { LOCAL_SCOPE } from '../../../node/kubelet/host/pod-files.ts';
import type { Engine } from '../../../runtime/engine/engine.ts';
import { CONTAINER_ID_KEY } from '../../../runtime/engine/keys.ts';
import { readPods } from '../../../runtime/service/snapshots.ts';
import { filterOwn } from '../../../runtime/storage/ownership.ts';
import { listScopes } from '../../../runtime/store/scopes.ts';
import { readRecordedPods, storeDirectory, collectStoreEvidence } from '../../daemon/store-evidence.ts';
import { findVolumes, type FoundVolume, type ListedInstance } from './find-volumes.ts';
import { planRecovery } from './plan.ts';

export interface RecoveryReport {
  /** What was wrong with the store, if anything. */
  readonly problem: string | undefined;
  /** How many objects could be read. */
  readonly salvaged: number;
  /** The objects that were recreated, or changed so that no controller deletes them. */
  readonly recovered: readonly string[];
  /** The objects that the store is known to have had, and that are gone. */
  readonly lost: readonly string[];
  readonly warnings: readonly string[];
  /** Where the store's old file is kept. */
  readonly keptAt?: string;
}

/** The caller must hold the daemon's lock. */
export async function recoverStore(
  paths: Paths,
  { engines, dryRun }: { engines: readonly [Engine, ...Engine[]]; dryRun: boolean },
): Promise<RecoveryReport> {
  const directory = storeDirectory(paths);
  const lock = await lockStore(directory);
  try {
    const store = await inspectStore(directory, await collectStoreEvidence(paths, () => engines[0]), { salvage: true });
    const [recorded, running] = await Promise.all([readRecordedPods(paths), readPods(paths, LOCAL_SCOPE)]);
    const { name: nodeName } = inspectNode(paths.state);
    // A Pod's first record is written before the Pod is bound to the node.
    const pods = [...recorded.values()].flatMap((pod) => (pod ? { ...pod, spec: { nodeName, ...pod.spec } } : []));
    const volumes: FoundVolume[] = [];
    for (const engine of engines) {
      const instances = await engine.call<ListedInstance[]>('GET', '/1.0/instances?recursion=1');
      await assertAllContainersRecorded(paths, engine, instances);
      const withRuns = pods.map((pod) => ({ pod, runs: running.containersOf(pod.metadata.uid) }));
      volumes.push(...(await findVolumes(engine, { instances, pods: withRuns })));
    }

    const salvaged = new Map<string, KubeObject>();
    for (const [id, text] of store.contents?.objects ?? [])
      salvaged.set(id, (parseJson(text.toString()) as StoredRecord).object);
    const state = store.isOutdated ? 'outdated' : store.error ? 'damaged' : 'sound';
    const { writes, warnings } = planRecovery({ salvaged, state, pods, volumes });

    const uids = new Set([...new Map([...salvaged, ...writes]).values()].map(({ metadata }) => metadata?.uid));
    const unknown = state === 'sound' ? [] : [...recorded].filter(([uid, pod]) => !pod && !uids.has(uid));
    const unknownWarnings = unknown.map(
      ([uid]) => `the Pod with the UID ${uid} has lost its own record too, so the daemon will remove it`,
    );
    const report = {
      problem: store.error?.message,
      salvaged: salvaged.size,
      recovered: [...writes.keys()].map(displayName).sort(),
      lost: (store.contents?.lost ?? []).filter((id) => !writes.has(id)).map(displayName),
      warnings: [...warnings, ...unknownWarnings],
    };
    if (dryRun || (!store.error && writes.size === 0)) return report;
    return { ...report, keptAt: await rewriteStore(directory, store, writes) };
  } finally {
    await lock.release();
  }
}

/**
 * Writes the new store, and returns where the old file is kept. The old file stays in place until the new one is
 * complete.
 */
async function rewriteStore(
  directory: string,
  { path, contents, lastWrite, revision: last }: StoreInspection,
  writes: ReadonlyMap<string, KubeObject>,
): Promise<string | undefined> {
  const objects = new Map<string, string | Buffer>(contents?.objects);
  // The store's revision may be lost too, so the objects' versions count as well.
  const versions = [...objects.values()].map(
    (text) => (parseJson(text.toString()) as StoredRecord).object.metadata?.resourceVersion,
  );
  let revision = versions.reduce((latest, each) => Math.max(latest, Number(each) || 0), last);
  for (const [id, { metadata, ...rest }] of writes) {
    const object = { ...rest, metadata: { ...metadata, resourceVersion: String(++revision) } };
    objects.set(id, stringifyJson({ writtenAt: Date.now(), object } satisfies StoredRecord));
  }
  const keptAt = contents && `${path}.${new Date().toISOString().replace(/[-:.]/g, '')}.old`;
  if (keptAt) await link(path, keptAt);
  await replaceStore(directory, { id: lastWrite?.id ?? contents?.id ?? randomUUID(), revision }, objects);
  return keptAt;
}

/** The daemon can't take over a container whose record is gone, and would start a second one on the same volumes. */
async function assertAllContainersRecorded(
  paths: Paths,
  engine: Engine,
  instances: readonly ListedInstance[],
): Promise<void> {
  const scopes = await listScopes(paths);
  const names = (await filterOwn(engine, instances)).flatMap(({ name, status, config }) => {
    const id = config[CONTAINER_ID_KEY];
    const isOurs = id && config['raw.lxc']?.includes(`${paths.state}/bin/lxpod-`);
    const hasDirectory = scopes.some((scope) =>
      existsSync(join(paths.state, 'runtime', scope, 'containers', id ?? '')),
    );
    return isOurs && status !== 'Stopped' && !hasDirectory ? [name] : [];
  });
  if (names.length === 0) return;
  const hint =
    'If its disk is not mounted, mount it. If it is lost, reboot or run `lxpod reset --keep-volumes`, ' +
    'and then recover again.';
  const message = `${paths.state} has no record of containers that still run: ${names.join(', ')}`;
  throw new LxpodError('wrong-state', message, { hint });
}
