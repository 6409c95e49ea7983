import type { MessageInitShape } from '@bufbuild/protobuf';
import type { Resources } from '../../../runtime/config.ts';
import type { LinuxContainerResources, LinuxContainerResourcesSchema } from '../api/api.gen.ts';
import { toInteger } from './values.ts';

/** Zero means "not set" in CRI. Such a field is omitted from the result, so that an update leaves it unchanged. */
export function toResources(linux: LinuxContainerResources): Resources {
  // Kubernetes accepts limits above 2^53. No host can reach them, so they are capped instead of rejected.
  const amount = (field: string, value: bigint, min = 0): number =>
    Math.min(toInteger(`resources.${field}`, value, min, Infinity), Number.MAX_SAFE_INTEGER);
  const resources: Resources = {
    cpuPeriod: amount('cpu_period', linux.cpuPeriod),
    cpuQuota: amount('cpu_quota', linux.cpuQuota, -1),
    cpuShares: amount('cpu_shares', linux.cpuShares),
    cpusetCpus: linux.cpusetCpus,
    cpusetMems: linux.cpusetMems,
    memoryBytes: amount('memory_limit_in_bytes', linux.memoryLimitInBytes, -1),
    memorySwapBytes: amount('memory_swap_limit_in_bytes', linux.memorySwapLimitInBytes, -1),
    hugepages: unlessEmpty(linux.hugepageLimits.map((each) => [each.pageSize, amount('hugepage_limits', each.limit)])),
    unified: unlessEmpty(Object.entries(linux.unified)),
  };
  return Object.fromEntries(Object.entries(resources).filter(([, value]) => value));
}

export function toCriResources(resources: Resources = {}): MessageInitShape<typeof LinuxContainerResourcesSchema> {
  const hugepages = Object.entries(resources.hugepages ?? {});
  return {
    cpuPeriod: BigInt(resources.cpuPeriod ?? 0),
    cpuQuota: BigInt(resources.cpuQuota ?? 0),
    cpuShares: BigInt(resources.cpuShares ?? 0),
    cpusetCpus: resources.cpusetCpus,
    cpusetMems: resources.cpusetMems,
    memoryLimitInBytes: BigInt(resources.memoryBytes ?? 0),
    memorySwapLimitInBytes: BigInt(resources.memorySwapBytes ?? 0),
    hugepageLimits: hugepages.map(([pageSize, bytes]) => ({ pageSize, limit: BigInt(bytes) })),
    unified: resources.unified,
    oomScoreAdj: BigInt(resources.oomScoreAdj ?? 0),
  };
}

function unlessEmpty<T>(entries: [string, T][]): Record<string, T> | undefined {
  return entries.length > 0 ? Object.fromEntries(entries) : undefined;
}
