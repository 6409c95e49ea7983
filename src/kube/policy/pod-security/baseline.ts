import {
  type Breach,
  CONFINED,
  type Control,
  findAddedCapabilities,
  findDisallowed,
  type PodField,
  securityContextFields,
} from './control.ts';

const DEFAULT_CAPABILITIES = `AUDIT_WRITE CHOWN DAC_OVERRIDE FOWNER FSETID KILL MKNOD NET_BIND_SERVICE SETFCAP SETGID
  SETPCAP SETUID SYS_CHROOT`.split(/\s+/);

/** The safe sysctls, each with the minor version of Kubernetes that first allowed it. */
const SAFE_SYSCTLS = {
  'kernel.shm_rmid_forced': 0,
  'net.ipv4.ip_local_port_range': 0,
  'net.ipv4.ip_unprivileged_port_start': 0,
  'net.ipv4.ping_group_range': 0,
  'net.ipv4.tcp_syncookies': 0,
  'net.ipv4.ip_local_reserved_ports': 27,
  'net.ipv4.tcp_fin_timeout': 29,
  'net.ipv4.tcp_keepalive_intvl': 29,
  'net.ipv4.tcp_keepalive_probes': 29,
  'net.ipv4.tcp_keepalive_time': 29,
  'net.ipv4.tcp_rmem': 32,
  'net.ipv4.tcp_wmem': 32,
};
const SELINUX_TYPES = { '': 0, container_t: 0, container_init_t: 0, container_kvm_t: 0, container_engine_t: 31 };
const HANDLERS = ['livenessProbe', 'readinessProbe', 'startupProbe', 'lifecycle.postStart', 'lifecycle.preStop'];

const allowedInVersion = (minor: number, table: Record<string, number>): string[] =>
  Object.entries(table).flatMap(([name, since]) => (since <= minor ? [name] : []));

function unconfinedProfiles(annotations: PodField[], defaults: string[]): Breach[] {
  return findDisallowed(
    annotations.filter(({ text }) => !text.startsWith('localhost/')),
    defaults,
  );
}

/** The controls of the baseline standard. */
export const BASELINE: readonly Control[] = [
  {
    name: 'AppArmor',
    reason: 'forbidden AppArmor profile',
    find: (pod) => [
      ...findDisallowed(securityContextFields(pod, 'appArmorProfile', 'type'), CONFINED),
      ...unconfinedProfiles(pod.annotations('container.apparmor.security.beta.kubernetes.io/'), [
        '',
        'runtime/default',
      ]),
    ],
  },
  {
    name: 'Capabilities',
    reason: 'non-default capabilities',
    find: (pod) => findAddedCapabilities(pod, DEFAULT_CAPABILITIES),
  },
  {
    name: 'Host Namespaces',
    reason: 'host namespaces',
    find: ({ spec }) => findDisallowed([spec.at('hostNetwork'), spec.at('hostPID'), spec.at('hostIPC')], [false]),
  },
  {
    name: 'HostPath Volumes',
    reason: 'hostPath volumes',
    find: ({ spec }) =>
      spec
        .at('volumes')
        .items()
        .map((volume) => volume.at('hostPath'))
        .flatMap((place) => (place.value ? [{ place, values: [place.at('path').text] }] : [])),
  },
  {
    name: 'Host Ports',
    reason: 'hostPort',
    find: ({ containers }) => {
      const ports = containers.flatMap((container) => container.at('ports').items());
      return findDisallowed(
        ports.map((port) => port.at('hostPort')),
        [0],
      );
    },
  },
  {
    name: 'Host Probes / Lifecycle Hooks',
    reason: 'probe or lifecycle host',
    since: 34,
    find: ({ containers }) =>
      containers
        .flatMap((container) => HANDLERS.map((path) => container.at(...path.split('.'))))
        .filter(({ value }) => value)
        .flatMap((handler) => findDisallowed([handler.at('httpGet', 'host'), handler.at('tcpSocket', 'host')], [''])),
  },
  {
    name: 'Privileged Containers',
    reason: 'privileged',
    find: ({ contexts }) => contexts.flatMap((context) => findDisallowed([context.at('privileged')], [false])),
  },
  {
    name: '/proc Mount Type',
    reason: 'procMount',
    find: ({ contexts }) => contexts.flatMap((context) => findDisallowed([context.at('procMount')], ['Default'])),
  },
  {
    name: 'SELinux',
    reason: 'seLinuxOptions',
    find: (pod) =>
      securityContextFields(pod, 'seLinuxOptions').flatMap((options) => [
        ...findDisallowed([options.at('type')], allowedInVersion(pod.minor, SELINUX_TYPES)),
        ...findDisallowed([options.at('user'), options.at('role')], ['']),
      ]),
  },
  {
    name: 'Seccomp',
    reason: 'seccompProfile',
    find: (pod) => {
      if (pod.minor >= 19) return findDisallowed(securityContextFields(pod, 'seccompProfile', 'type'), CONFINED);
      const prefixes = ['seccomp.security.alpha.kubernetes.io/pod', 'container.seccomp.security.alpha.kubernetes.io/'];
      return unconfinedProfiles(prefixes.flatMap(pod.annotations), ['runtime/default', 'docker/default']);
    },
  },
  {
    name: 'Sysctls',
    reason: 'forbidden sysctls',
    find: ({ podContext, minor }) =>
      podContext
        .at('sysctls')
        .items()
        .flatMap((sysctl) => findDisallowed([sysctl.at('name')], allowedInVersion(minor, SAFE_SYSCTLS))),
  },
  {
    name: 'HostProcess',
    reason: 'hostProcess',
    find: (pod) => findDisallowed(securityContextFields(pod, 'windowsOptions', 'hostProcess'), [false]),
  },
];
