// A CPU quota doesn't show in `nproc` or /proc/cpuinfo, so a system container is also pinned to as many CPUs as its limit
// needs. The engine does that: it spreads all its instances over the CPUs, and again whenever one starts or stops.
import { DEFAULT_CPU_PERIOD } from '../cgroups/limits.ts';
import type { Resources } from '../config.ts';
import { Engine } from './engine.ts';
import { patchInstance, type Settings, withInstanceLock } from './instance-api.ts';
import type { InstanceRef } from './instances.ts';
import { CPU_LIMIT_KEY } from './keys.ts';

/** Returns an instance's settings for these limits. With none, a profile's setting applies. */
export function cpuLimitSettings({ cpusetCpus, cpuQuota = -1, cpuPeriod }: Resources = {}): Settings {
  // To the engine, a single number is a count.
  if (cpusetCpus) return { [CPU_LIMIT_KEY]: cpusetCpus.replace(/^\d+$/, '$&-$&') };
  return cpuQuota > 0 ? { [CPU_LIMIT_KEY]: String(Math.ceil(cpuQuota / (cpuPeriod || DEFAULT_CPU_PERIOD))) } : {};
}

/** Calls the engine only if the new limits need other CPUs. Returns the settings that it has changed. */
export async function updateCpuLimit(
  ref: InstanceRef,
  before: Resources | undefined,
  after: Resources,
): Promise<Settings> {
  const [present, wanted] = [before, after].map((resources) => cpuLimitSettings(resources)[CPU_LIMIT_KEY]);
  if (present === wanted) return {};
  const config = { [CPU_LIMIT_KEY]: wanted ?? '' };
  await withInstanceLock(ref.instance, () => patchInstance(new Engine(ref.engine), ref.instance, { config }));
  return config;
}
