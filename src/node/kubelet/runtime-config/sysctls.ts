import type { StoredPod } from '../../pod/spec.ts';

/** Kubelet's list: those that can't harm other Pods or the machine. */
const SAFE_SYSCTLS = [
  'kernel.shm_rmid_forced',
  'net.ipv4.ip_local_port_range',
  'net.ipv4.ip_local_reserved_ports',
  'net.ipv4.ip_unprivileged_port_start',
  'net.ipv4.ping_group_range',
  'net.ipv4.tcp_fin_timeout',
  'net.ipv4.tcp_keepalive_intvl',
  'net.ipv4.tcp_keepalive_probes',
  'net.ipv4.tcp_keepalive_time',
  'net.ipv4.tcp_rmem',
  'net.ipv4.tcp_syncookies',
  'net.ipv4.tcp_wmem',
];
const IPC_SYSCTL = /^(kernel\.(shm|msg|sem$)|fs\.mqueue\.)/;

export const SYSCTL_HINT =
  "LXPOD_ALLOWED_UNSAFE_SYSCTLS allows others of a Pod's own namespaces, such as `net.core.*`.";

/** A name that begins with slashes has the two separators the other way round. */
function normalizeName(name: string): string {
  return /^[^.]*\//.test(name) ? name.replace(/[./]/g, (char) => (char === '.' ? '/' : '.')) : name;
}

export function makeSysctls({ spec }: StoredPod): Record<string, string> {
  return Object.fromEntries(
    (spec.securityContext?.sysctls ?? []).map(({ name, value }) => [normalizeName(name), value]),
  );
}

/** Why the Pod may not set its sysctls. `allowed` is a list with commas, whose names may end in `*`. */
export function checkSysctls(pod: StoredPod, allowed = process.env.LXPOD_ALLOWED_UNSAFE_SYSCTLS): string | undefined {
  const patterns = [...SAFE_SYSCTLS, ...(allowed?.split(',') ?? []).map((each) => normalizeName(each.trim()))];
  for (const name of Object.keys(makeSysctls(pod))) {
    const namespace = name.startsWith('net.') ? 'net' : IPC_SYSCTL.test(name) ? 'ipc' : undefined;
    const listed = patterns.some((each) => (each.endsWith('*') ? name.startsWith(each.slice(0, -1)) : name === each));
    if (!listed || !namespace) return `forbidden sysctl: "${name}" not allowlisted`;
    if (namespace === 'net' ? pod.spec.hostNetwork : pod.spec.hostIPC) {
      return `forbidden sysctl: "${name}" not allowed with host ${namespace} enabled`;
    }
  }
  return undefined;
}
