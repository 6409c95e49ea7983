import { measureDirectory } from '../../base/host/disk-usage.ts';
import type { Engine } from '../engine/engine.ts';
import { inspectInstallation, instancePath, poolPath, viaEngineNamespace } from '../engine/installation.ts';
import type { VolumeUsage } from '../snapshots.ts';
import type { PoolVolume } from '../volumes.ts';
import { isAlwaysMounted } from './pools.ts';
import { dataDirectoryIn } from './volume-api.ts';

/** Implements `SnapshotService.measure`. It walks the files, because a `dir` pool keeps no count. */
export async function measureVolume(engine: Engine, volume: PoolVolume): Promise<VolumeUsage | undefined> {
  const { pool, instance } = volume;
  if (!(await isAlwaysMounted(engine, pool))) return undefined;
  const installation = await inspectInstallation(engine);
  const path = instance ? instancePath(installation, pool, instance, 'rootfs') : dataDirectoryIn(installation, volume);
  const { bytes } = await measureDirectory(await viaEngineNamespace(installation, path));
  return { bytes, poolDirectory: await viaEngineNamespace(installation, poolPath(installation, pool)) };
}
