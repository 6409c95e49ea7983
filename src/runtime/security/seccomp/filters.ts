// Builds the compiled filters that a container can get, from the built-in policies or from a profile's file.
import { readFile, stat } from 'node:fs/promises';
import { wrapError } from '../../../base/errors.ts';
import type { SecurityProfile } from '../../config.ts';
import {
  ACTION,
  compile,
  type Condition,
  intEquals,
  nativeArchitectures,
  RETURN_ENOSYS,
  RETURN_EPERM,
  type Rule,
  type SeccompPolicy,
} from './compile.ts';
import { parseProfile } from './profile.ts';

export interface SeccompFilter {
  readonly flags: number;
  readonly code: readonly number[];
}

const MAX_PROFILE_BYTES = 1 << 20;
/** Without this flag, kernels before 5.16 disable speculation for a filtered process, which slows it down. */
const SPEC_ALLOW = 4;

export async function profileFilter(
  profile: SecurityProfile,
  capabilities: readonly string[],
): Promise<SeccompFilter | undefined> {
  if (profile === 'unconfined') return undefined;
  if (profile === 'default') return { flags: 0, code: compile(defaultPolicy(capabilities)) };
  try {
    const stats = await stat(profile.localhost);
    if (!stats.isFile() || stats.size > MAX_PROFILE_BYTES) throw new Error('it must be a file of at most 1 MiB');
    const { policy, flags } = parseProfile(new TextDecoder().decode(await readFile(profile.localhost)), capabilities);
    return { flags, code: compile(policy) };
  } catch (cause) {
    throw wrapError('invalid', `cannot use the seccomp profile ${profile.localhost}`, cause);
  }
}

export function engineFilter(): SeccompFilter {
  return { flags: 0, code: compile(enginePolicy()) };
}

export function networkOwnerFilter(uid: number, capabilities: readonly string[]): SeccompFilter | undefined {
  const policy = networkOwnerPolicy(uid, capabilities);
  return policy && { flags: SPEC_ALLOW, code: compile(policy) };
}

/** System calls that reach state which isn't namespaced, that are obsolete, or that have had many kernel bugs. */
const ALWAYS_DENIED = `
  add_key keyctl request_key kexec_load kexec_file_load swapon swapoff pivot_root userfaultfd
  io_uring_setup io_uring_enter io_uring_register migrate_pages move_pages
  _sysctl sysfs uselib ustat nfsservctl bdflush vm86 vm86old create_module get_kernel_syms query_module
  pciconfig_iobase pciconfig_read pciconfig_write`;

/** System calls that are allowed only with one of the given capabilities. */
const DENIED_WITHOUT_CAPABILITY: readonly (readonly [capabilities: string, calls: string])[] = [
  ['SYS_ADMIN', 'mount umount umount2 fsopen fsconfig fsmount fspick open_tree move_mount mount_setattr setns unshare'],
  ['SYS_ADMIN', 'sethostname setdomainname quotactl quotactl_fd fanotify_init lookup_dcookie'],
  ['SYS_ADMIN BPF', 'bpf'],
  ['SYS_ADMIN PERFMON', 'perf_event_open'],
  ['SYS_ADMIN SYSLOG', 'syslog'],
  ['DAC_READ_SEARCH', 'open_by_handle_at'],
  ['SYS_BOOT', 'reboot'],
  ['SYS_CHROOT', 'chroot'],
  ['SYS_MODULE', 'init_module finit_module delete_module'],
  ['SYS_NICE', 'get_mempolicy set_mempolicy set_mempolicy_home_node mbind'],
  ['SYS_PACCT', 'acct'],
  ['SYS_PTRACE', 'kcmp pidfd_getfd process_madvise'],
  ['SYS_RAWIO', 'iopl ioperm'],
  ['SYS_TIME', 'settimeofday stime clock_settime clock_settime64'],
  ['SYS_TTY_CONFIG', 'vhangup'],
];

const NEW_NAMESPACE_FLAGS = 0x7e02_0000n;
/** AF_ALG, the kernel's cryptography API, and AF_VSOCK, which isn't namespaced. */
const DENIED_SOCKET_FAMILIES = [38n, 40n];
const SOCKETCALL_SOCKET = 1n;
/** PER_LINUX and PER_LINUX32, each with and without UNAME26, and the query. Other values can disable ASLR. */
const ALLOWED_PERSONALITIES = [0n, 8n, 0x2_0000n, 0x2_0008n, 0xffff_ffffn];

const words = (text: string): string[] => text.trim().split(/\s+/);
const rule = (names: string[], action: number, ...conditions: Condition[]): Rule => ({ names, action, conditions });

/** Kubernetes' `RuntimeDefault`. A call that is newer than lxpod's table gets ENOSYS, so that programs fall back. */
export function defaultPolicy(capabilities: readonly string[]): SeccompPolicy {
  const hasAny = (needed: string): boolean => words(needed).some((name) => capabilities.includes(name));
  const denied = DENIED_WITHOUT_CAPABILITY.flatMap(([needed, calls]) => (hasAny(needed) ? [] : words(calls)));
  const rules = [
    rule([...words(ALWAYS_DENIED), ...denied], RETURN_EPERM),
    ...DENIED_SOCKET_FAMILIES.map((family) => rule(['socket'], RETURN_EPERM, intEquals(0, family))),
    // Any x86 program can make this 32-bit call, which passes the family in memory, where a filter can't read it.
    rule(['socketcall'], RETURN_ENOSYS, intEquals(0, SOCKETCALL_SOCKET)),
    ...ALLOWED_PERSONALITIES.map((each) => rule(['personality'], ACTION.allow, intEquals(0, each))),
    rule(['personality'], RETURN_EPERM),
  ];
  if (!capabilities.includes('SYS_ADMIN')) {
    rules.push(
      rule(['clone'], ACTION.allow, { index: 0, op: 'MASKED_EQ', value: NEW_NAMESPACE_FLAGS }),
      rule(['clone'], RETURN_EPERM),
      // A filter can't read clone3's flags. On ENOSYS, libc falls back to clone.
      rule(['clone3'], RETURN_ENOSYS),
    );
  }
  return { architectures: nativeArchitectures(), rules, defaultAction: ACTION.allow, unknownAction: RETURN_ENOSYS };
}

/** What the engines deny every container. An exec doesn't inherit the engine's filter, so it gets this copy. */
function enginePolicy(): SeccompPolicy {
  const names = words('kexec_load open_by_handle_at init_module finit_module delete_module');
  const rules = [{ names, action: RETURN_ENOSYS }];
  return { architectures: nativeArchitectures(), rules, defaultAction: ACTION.allow, unknownAction: ACTION.allow };
}

/** The UID arguments of the calls that switch users, or that chown a file, which could then be set-user-ID. */
const UID_ARGUMENTS = {
  setuid: [0],
  setreuid: [0, 1],
  setresuid: [0, 1, 2],
  setfsuid: [0],
  chown: [1],
  fchown: [1],
  lchown: [1],
  fchownat: [2],
};
const CLONE_NEWUSER = 0x1000_0000n;

/**
 * Keeps a container from becoming the user who owns its Pod's network (see ../user-namespace.ts). Returns undefined if
 * the container can't become another user, or if its capabilities let it configure the network anyway.
 */
export function networkOwnerPolicy(uid: number, capabilities: readonly string[]): SeccompPolicy | undefined {
  const has = (name: string): boolean => capabilities.includes(name);
  if (has('NET_ADMIN') || has('SYS_ADMIN') || !(has('SETUID') || has('CHOWN'))) return undefined;
  const rules = Object.entries(UID_ARGUMENTS).flatMap(([name, indexes]) =>
    indexes.map((index) => rule([name, `${name}32`], RETURN_EPERM, intEquals(index, BigInt(uid)))),
  );
  // With SETUID, a new user namespace could map that user to another number, which the rules above would allow.
  if (has('SETUID')) {
    const isNewUser = { index: 0, op: 'MASKED_EQ', value: CLONE_NEWUSER, masked: CLONE_NEWUSER } as const;
    rules.push(rule(['clone', 'unshare'], RETURN_EPERM, isNewUser), rule(['clone3'], RETURN_ENOSYS));
  }
  return { architectures: nativeArchitectures(), rules, defaultAction: ACTION.allow, unknownAction: ACTION.allow };
}
