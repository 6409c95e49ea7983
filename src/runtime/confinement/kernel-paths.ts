// The parts of /proc and /sys that Kubernetes hides from a container, or keeps it from writing to.
import { existsSync, readdirSync } from 'node:fs';

export const READ_ONLY_PATHS = ['/proc/bus', '/proc/fs', '/proc/irq', '/proc/sys', '/proc/sysrq-trigger'];

const ALWAYS_MASKED =
  `/proc/asound /proc/acpi /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats /proc/timer_list
  /proc/timer_stats /proc/sched_debug /proc/scsi /sys/firmware /sys/devices/virtual/powercap`.split(/\s+/);
const PROCESSORS = '/sys/devices/system/cpu';

let masked: readonly string[] | undefined;

/** Includes each processor's counts of thermal throttling, which tell of other containers' work. */
export function defaultMaskedPaths(): readonly string[] {
  return (masked ??= [
    ...ALWAYS_MASKED,
    ...readdirSync(PROCESSORS)
      .map((name) => `${PROCESSORS}/${name}/thermal_throttle`)
      .filter((path) => existsSync(path)),
  ]);
}
