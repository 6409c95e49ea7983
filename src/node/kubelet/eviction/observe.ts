// Measures the signals of node-pressure eviction. Each takes a few system calls.
import { join } from 'node:path';
import { readFilesystem } from '../../../base/host/disk-usage.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { nearestExistingPath, readNodeSettings } from '../host/local-node.ts';
import { readAvailableMemory, readPids } from '../stats/host.ts';
import { getPressure, NO_PRESSURE, nextPressureState, type Observation } from './plan.ts';
import { parseEvictionFlags, type PressureType, type Signal } from './thresholds.ts';

/** The state directory holds the writable layers and the volumes that eviction frees. The engine's pools aren't watched. */
export function observeSignal(signal: Signal, stateDirectory: string): Observation {
  if (signal === 'memory.available') return readAvailableMemory();
  if (signal === 'pid.available') {
    const { maxpid, curproc } = readPids();
    return { available: maxpid - curproc, capacity: maxpid };
  }
  const directory = signal.startsWith('imagefs') ? join(stateDirectory, 'images') : stateDirectory;
  const { availableBytes, usedBytes, inodesFree, inodes } = readFilesystem(nearestExistingPath(directory));
  // As in df(1), the blocks that the file system reserves count as neither used nor free.
  return signal.endsWith('available')
    ? { available: availableBytes, capacity: availableBytes + usedBytes }
    : { available: inodesFree, capacity: inodes };
}

/**
 * Measures the pressure at this moment, for a command that runs without the daemon. The thresholds are those in the
 * environment, or else those that the daemon last had, or else `fallback`.
 */
export async function measurePressure(paths: Paths, fallback: string): Promise<Map<PressureType, string>> {
  const evictionHard = process.env.LXPOD_EVICTION_HARD ?? (await readNodeSettings(paths))?.evictionHard ?? fallback;
  const observe = (signal: Signal): Observation => observeSignal(signal, paths.state);
  return getPressure(nextPressureState(NO_PRESSURE, parseEvictionFlags({ evictionHard }), observe, 0));
}
