// Copies an instance's root and its volumes out of the engine. The originals are only read.
import { randomUUID } from 'node:crypto';
import { LxpodError } from '../../../base/errors.ts';
import type { IdMap } from '../../../runtime/config.ts';
import { onThisMember } from '../../../runtime/engine/cluster.ts';
import { type Engine, postAndWait } from '../../../runtime/engine/engine.ts';
import {
  inspectInstallation,
  poolPath,
  viaEngineNamespace,
  volumeDirectoryName,
} from '../../../runtime/engine/installation.ts';
import { getRootDisk, instanceUrl, type Settings } from '../../../runtime/engine/instance-api.ts';
import { keptMarks } from '../../../runtime/engine/kept-instance.ts';
import { CLAIM_KEY, META_DATA_KEY, NEXT_ID_MAP_KEY } from '../../../runtime/engine/keys.ts';
import { ensureOwnPool } from '../../../runtime/engine/own-pool.ts';
import { isTrue, volumeProject } from '../../../runtime/engine/project.ts';
import { parseEngineIdMap } from '../../../runtime/security/user-namespace.ts';
import { isAlwaysMounted } from '../../../runtime/storage/pools.ts';
import { rootCopySettings } from '../../../runtime/storage/root-copies.ts';
import { type VolumeRef, volumesPath } from '../../../runtime/storage/volume-api.ts';
import type { Task } from '../../backup/task.ts';
import type { DataClaim } from '../plan/draft.ts';
import type { FullInstance } from './original.ts';

/** The engine in lxpod's project, and in the original's. */
export interface Engines {
  readonly own: Engine;
  readonly source: Engine;
}

/** Names the templates that the engine renders at the next start. Those of a copy would reset files in /etc. */
const PENDING_TEMPLATES_KEY = 'volatile.apply_template';

/** Copies the root to a kept instance on the same pool. If its owners are shifted, the copy's keys say how. */
export async function copyRoot(
  { journal, signal }: Task,
  { own, source }: Engines,
  original: FullInstance,
  { name, image, metaData }: { name: string; image: string; metaData: string },
): Promise<void> {
  await journal.add({ type: 'root', instance: name });
  const [diskName, { readonly: _, ...disk }] = getRootDisk(original);
  // A copy inherits the devices that it doesn't override, and the engine refuses a second card with the same address.
  const masked = Object.fromEntries(Object.keys(original.devices).map((key) => [key, { type: 'none' }]));
  const body = {
    name,
    type: 'container',
    source: { type: 'copy', source: original.name, project: source.project, instance_only: true },
    profiles: [],
    config: rootCopySettings(name),
    devices: { ...masked, [diskName]: disk },
  };
  await postAndWait(own, await onThisMember(own, '/1.0/instances'), { body, signal });

  const copy = await own.call<FullInstance>('GET', instanceUrl(name));
  const config = {
    ...Object.fromEntries(Object.entries(copy.config).filter(([key]) => /^(volatile|image)\./.test(key))),
    [PENDING_TEMPLATES_KEY]: original.config[PENDING_TEMPLATES_KEY],
    [META_DATA_KEY]: metaData,
    ...rootCopySettings(name),
    ...keptMarks(copy, image),
  };
  await own.callAndWait('PUT', instanceUrl(name), { body: { ...copy, config, devices: { root: disk } } });

  const now = await source.call<FullInstance>('GET', instanceUrl(original.name));
  if (now.status !== 'Stopped' || now.last_used_at !== original.last_used_at)
    throw new LxpodError('wrong-state', `${original.name} was started while it was being copied`);
}

interface OpenVolume {
  readonly directory: string;
  /** How the owners on disk are shifted. */
  readonly idMap: IdMap;
  readonly close?: () => Promise<void>;
}

/** Says where the files of a custom volume, or of a directory of the host, can be read. */
export async function openVolume(
  { runtime, journal, signal }: Task,
  { own, source }: Engines,
  { config: original }: FullInstance,
  volume: DataClaim['from'],
): Promise<OpenVolume> {
  // What the engine neither shifts nor maps, the machine sees through its own ID map.
  const asMounted = parseEngineIdMap(original['volatile.idmap.current'] ?? original[NEXT_ID_MAP_KEY] ?? '[]');
  if (typeof volume === 'string') return { directory: volume, idMap: asMounted };
  const isUnmapped = isTrue(volume.config['security.unmapped']);
  const idMap = isUnmapped ? asMounted : parseEngineIdMap(volume.config['volatile.idmap.last'] || '[]');
  if (await isAlwaysMounted(source, volume.pool)) return { directory: await locateVolume(source, volume), idMap };

  // The host can't read a ZFS or LVM volume, so the engine copies it to a pool that it can read.
  const claim = randomUUID();
  const staged = { pool: await ensureOwnPool(own), name: `pvc-${claim}`, claim };
  await journal.add({ type: 'volume', volume: staged });
  const from = { type: 'copy', pool: volume.pool, name: volume.name, project: await volumeProject(source) };
  const config: Settings = { [CLAIM_KEY]: claim };
  const body = { name: staged.name, config, source: { ...from, volume_only: true } };
  await postAndWait(own, await onThisMember(own, volumesPath(staged.pool)), { body, signal });
  return { directory: await locateVolume(own, staged), idMap, close: () => runtime.volumes.remove(staged) };
}

async function locateVolume(engine: Engine, { pool, name }: VolumeRef): Promise<string> {
  const installation = await inspectInstallation(engine);
  const path = poolPath(installation, pool, 'custom', volumeDirectoryName(installation, name));
  return viaEngineNamespace(installation, path);
}
