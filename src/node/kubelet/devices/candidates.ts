// Decides which devices a container may get. This is pure, and its errors have kubelet's words.
import { LxpodError } from '../../../base/errors.ts';
import { podContainers, type StoredPod } from '../../pod/spec.ts';
import type { Allocation } from './checkpoint.ts';
import type { DeviceHealth } from './plugin.ts';

/** One container's limit on one resource. */
export interface DeviceRequest {
  readonly pod: StoredPod;
  readonly container: string;
  readonly resource: string;
  readonly count: number;
}

interface Candidates {
  /** The Pod's own devices that the container gets in any case. */
  readonly reused: string[];
  /** The healthy devices that no container holds. There are enough for the rest of the request. */
  readonly free: string[];
}

export function noHealthyDevices(resource: string): LxpodError {
  return new LxpodError('unavailable', `no healthy devices present; cannot allocate unhealthy devices ${resource}`);
}

/**
 * A container keeps the devices that it held before, unless the plugin no longer lists them. Next it takes those of the
 * init containers before it, which have ended by its start, unless a sidecar or a regular container has taken them.
 */
export function findCandidates(
  { pod, container, resource, count }: DeviceRequest,
  devices: DeviceHealth,
  allocations: readonly Allocation[],
): Candidates {
  const healthy = [...devices.keys()].filter((id) => devices.get(id));
  if (healthy.length === 0) throw noHealthyDevices(resource);
  const ofResource = allocations.filter((each) => each.resource === resource);
  const heldBy = ({ name }: { name: string }): readonly string[] =>
    ofResource.find((each) => each.podUid === pod.metadata.uid && each.container === name)?.deviceIds ?? [];

  const kept = heldBy({ name: container }).filter((id) => devices.has(id));
  if (!kept.every((id) => devices.get(id))) {
    const message = `previously allocated devices are no longer healthy; cannot allocate unhealthy devices ${resource}`;
    throw new LxpodError('unavailable', message);
  }
  const all = podContainers(pod);
  const position = all.findIndex(({ name }) => name === container);
  const ended = all.filter(({ role }, index) => role === 'init' && index < position).flatMap(heldBy);
  const running = new Set(podContainers(pod, 'sidecar', 'main').flatMap(heldBy));
  const reused = [...new Set([...kept, ...ended.filter((id) => devices.has(id) && !running.has(id))])].slice(0, count);

  const taken = new Set(ofResource.flatMap(({ deviceIds }) => deviceIds));
  const free = healthy.filter((id) => !taken.has(id));
  const needed = count - reused.length;
  if (needed <= free.length) return { reused, free };
  const numbers = `Requested: ${needed}, Available: ${free.length}`;
  throw new LxpodError('unavailable', `requested number of devices unavailable for ${resource}. ${numbers}`);
}
