import { readFileSync } from 'node:fs';
import { LxpodError } from '../../base/errors.ts';
import type { Security } from '../config.ts';

/** All capabilities. Each one's index is its number in the kernel. */
export const CAPABILITIES: readonly string[] = `
  CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID KILL SETGID SETUID SETPCAP LINUX_IMMUTABLE NET_BIND_SERVICE
  NET_BROADCAST NET_ADMIN NET_RAW IPC_LOCK IPC_OWNER SYS_MODULE SYS_RAWIO SYS_CHROOT SYS_PTRACE SYS_PACCT SYS_ADMIN
  SYS_BOOT SYS_NICE SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG MKNOD LEASE AUDIT_WRITE AUDIT_CONTROL SETFCAP MAC_OVERRIDE
  MAC_ADMIN SYSLOG WAKE_ALARM BLOCK_SUSPEND AUDIT_READ PERFMON BPF CHECKPOINT_RESTORE`
  .trim()
  .split(/\s+/);

const DEFAULT_CAPABILITIES =
  `CHOWN DAC_OVERRIDE FOWNER FSETID KILL SETGID SETUID SETPCAP NET_BIND_SERVICE NET_RAW SYS_CHROOT MKNOD
  AUDIT_WRITE SETFCAP`.split(/\s+/);

interface Capabilities {
  readonly kept: readonly string[];
  readonly ambient: readonly string[];
}

/**
 * Applies `add` and `drop` to Kubernetes' default capabilities or, for a system container (`all`), to all available
 * ones. `ALL` is applied first, so that `drop: [ALL]` with `add: [CHOWN]` leaves CHOWN.
 */
export function resolveCapabilities(
  security: Security,
  { available, all }: { available: readonly string[]; all: boolean },
): Capabilities {
  const add = normalizeNames(security.capabilities?.add);
  const drop = normalizeNames(security.capabilities?.drop);
  const ambient = normalizeNames(security.capabilities?.ambient);
  if (ambient.includes('ALL')) throw new LxpodError('invalid', 'ambient capabilities must be named one by one');
  if (security.privileged) return { kept: available, ambient };

  const named = [...add, ...ambient].filter((name) => name !== 'ALL' && !drop.includes(name));
  const missing = named.find((name) => !available.includes(name));
  if (missing)
    throw new LxpodError('unsupported', `cannot add the capability ${missing}, which lxpod itself lacks here`);
  const base = drop.includes('ALL') ? [] : all || add.includes('ALL') ? available : DEFAULT_CAPABILITIES;
  const kept = available.filter((name) => named.includes(name) || (base.includes(name) && !drop.includes(name)));
  return { kept, ambient: ambient.filter((name) => kept.includes(name)) };
}

function normalizeNames(list: readonly string[] = []): string[] {
  return list.map((given) => {
    const name = given.toUpperCase().replace(/^CAP_/, '');
    if (name !== 'ALL' && !CAPABILITIES.includes(name)) throw new LxpodError('invalid', `${given} is not a capability`);
    return name;
  });
}

export function toCapabilityMask(names: readonly string[]): number {
  return [...new Set(names)].reduce((mask, name) => mask + 2 ** CAPABILITIES.indexOf(name), 0);
}

/** Returns this process's bounding set, which is all that it can pass on. */
export function ownCapabilities(): string[] {
  const bounding = BigInt(`0x${/^CapBnd:\s*(\w+)/m.exec(readFileSync('/proc/self/status', 'utf8'))?.[1] ?? 0}`);
  return CAPABILITIES.filter((_, number) => (bounding >> BigInt(number)) & 1n);
}
