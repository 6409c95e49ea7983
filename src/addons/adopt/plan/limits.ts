// Converts the engine's limits on CPU and memory to a container's resources.
import { LxpodError } from '../../../base/errors.ts';
import type { ResourceList } from '../../../kube/types/core.ts';
import type { Draft } from './draft.ts';

const MIB = 1 << 20;
/** The engine reserves nothing for an instance. Without requests, Kubernetes would reserve the whole of each limit. */
const REQUESTS = { millicores: 100, bytes: 64 * MIB };

export function convertLimits(draft: Draft): void {
  const [cpu, memory] = [convertCpu(draft), convertMemory(draft)];
  const limits: ResourceList = {
    ...(cpu.limit && { cpu: formatMillicores(cpu.limit) }),
    ...(memory.limit && { memory: formatBytes(memory.limit) }),
  };
  const requests = {
    cpu: formatMillicores(Math.min(cpu.request, cpu.limit ?? Infinity)),
    memory: formatBytes(Math.min(memory.request, memory.limit ?? Infinity)),
  };
  draft.container.resources = { ...(Object.keys(limits).length > 0 && { limits }), requests };
}

interface Amounts {
  readonly limit?: number;
  readonly request: number;
}

function convertCpu(draft: Draft): Amounts {
  const [cpus = '', allowance = ''] = [draft.take('limits.cpu'), draft.take('limits.cpu.allowance')];
  const isSet = /[,-]/.test(cpus);
  const [, quota, period] = /^(\d+)(?:ms)?\/(\d+)(?:ms)?$/.exec(allowance) ?? [];
  // A Pod's CPU limit chooses its CPUs too, so a set can only stand in for a limit.
  if (isSet && quota) draft.omit('limits.cpu', `with a CPU limit, the engine chooses the CPUs, and not ${cpus}`);
  else if (isSet) draft.profile.config['limits.cpu'] = cpus;
  const cores = !isSet ? Number(cpus) : quota ? countCpus(cpus) : 0;
  const limits = [1000 * cores, Math.ceil((1000 * Number(quota)) / Number(period))].filter((each) => each > 0);
  // A percentage is no limit, but a weight beside other instances, which have 100.
  const percent = Number(/^(\d+)%$/.exec(allowance)?.[1] ?? 100);
  const shares = Number(draft.take('user.resources.cpu.shares'));
  const request = shares > 2 ? (shares * 1000) / 1024 : (REQUESTS.millicores * percent) / 100;
  return { limit: limits.length > 0 ? Math.min(...limits) : undefined, request: Math.max(1, Math.round(request)) };
}

/** Counts a set such as `0-2,5`. */
function countCpus(set: string): number {
  const ranges = [...set.matchAll(/(\d+)(?:-(\d+))?/g)];
  return ranges.reduce((sum, [, first, last = first]) => sum + Number(last) - Number(first) + 1, 0);
}

function convertMemory(draft: Draft): Amounts {
  const [text, enforcement] = [draft.take('limits.memory'), draft.take('limits.memory.enforce')];
  if (!text) return { request: REQUESTS.bytes };
  const bytes = text.endsWith('%')
    ? MIB * Math.floor((draft.original.hostMemory * Number.parseFloat(text)) / 100 / MIB)
    : parseEngineSize(text, 'limits.memory');
  return enforcement === 'soft' ? { request: bytes } : { limit: bytes, request: REQUESTS.bytes };
}

/** Parses a size as the engines write it, such as `512MiB` or `2GB`, to bytes. */
export function parseEngineSize(text: string, key: string): number {
  const [, digits, prefix = '', binary] = /^(\d+)(?:B| bytes|([kKMGTPE])(i)?B)?$/.exec(text) ?? [];
  if (!digits) throw new LxpodError('invalid', `${key} is ${JSON.stringify(text)}, which is not a size`);
  const exponent = prefix ? 'KMGTPE'.indexOf(prefix.toUpperCase()) + 1 : 0;
  return Number(digits) * (binary ? 1024 : 1000) ** exponent;
}

/** Returns the shortest quantity that is exact. */
export function formatBytes(bytes: number): string {
  const units = ['k', 'M', 'G', 'T', 'P', 'E'].flatMap((prefix, at) => [
    { suffix: `${prefix.toUpperCase()}i`, size: 1024 ** (at + 1) },
    { suffix: prefix, size: 1000 ** (at + 1) },
  ]);
  const exact = units.filter(({ size }) => bytes > 0 && bytes % size === 0).sort((a, b) => b.size - a.size);
  const [{ suffix, size } = { suffix: '', size: 1 }] = exact;
  return `${bytes / size}${suffix}`;
}

function formatMillicores(millicores: number): string {
  return millicores % 1000 === 0 ? String(millicores / 1000) : `${millicores}m`;
}
