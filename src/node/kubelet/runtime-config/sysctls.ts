import type { StoredPod } from '../../pod/spec.ts';

/** Kubelet's safe sysctls, which can't affect other Pods or the host. */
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

/** Converts a name to the dotted form. If its first separator is a slash, slashes and dots swap roles. */
function normalizeName(name: string): string {
  return /^[^.]*\//.test(name) ? name.replace(/[./]/g, (char) => (char === '.' ? '/' : '.')) : name;
}

export function makeSysctls({ spec }: StoredPod): Record<string, string> {
  return Object.fromEntries(
    (spec.securityContext?.sysctls ?? []).map(({ name, value }) => [normalizeName(name), value]),
  );
}

/**
 * Returns why the Pod may not set its sysctls. The variable allows more: it is a comma-separated list, and a name may
 * end in `*`.
 */
export function checkSysctls(pod: StoredPod): string | undefined {
  const allowed = process.env.LXPOD_ALLOWED_UNSAFE_SYSCTLS;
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
