// The parts of /proc and /sys that Kubernetes hides from a container, or keeps it from writing to.
import { existsSync, readdirSync } from 'node:fs';

export const DEFAULT_READ_ONLY_PATHS = ['/proc/bus', '/proc/fs', '/proc/irq', '/proc/sys', '/proc/sysrq-trigger'];

const ALWAYS_MASKED =
  `/proc/asound /proc/acpi /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats /proc/timer_list
  /proc/timer_stats /proc/sched_debug /proc/scsi /sys/firmware /sys/devices/virtual/powercap`.split(/\s+/);
const CPU_DIRECTORY = '/sys/devices/system/cpu';

let cachedMaskedPaths: readonly string[] | undefined;

/** Includes each processor's counts of thermal throttling, which tell of other containers' work. */
export function defaultMaskedPaths(): readonly string[] {
  return (cachedMaskedPaths ??= [
    ...ALWAYS_MASKED,
    ...readdirSync(CPU_DIRECTORY)
      .map((name) => `${CPU_DIRECTORY}/${name}/thermal_throttle`)
      .filter((path) => existsSync(path)),
  ]);
}
