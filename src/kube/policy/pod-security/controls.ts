// The controls of the Pod Security Standards, as two tables: BASELINE and RESTRICTED.
import { isNumber, isObject } from '../../../base/json.ts';
import { listAt, valueAt } from '../engine/paths.ts';

/** Identifies the container that a field belongs to. */
export interface ContainerName {
  name: string;
  image: string;
}

/** A field of a Pod, which may be unset. It accepts any JSON, because policy tests use unvalidated objects. */
class PodField {
  readonly value: unknown;
  /** The field's path, such as `spec.containers[0].securityContext`. */
  readonly field: string;
  readonly container: ContainerName | undefined;

  constructor(value: unknown, field = '', container?: ContainerName) {
    this.value = value ?? undefined;
    this.field = field;
    this.container = container;
  }

  at(...keys: string[]): PodField {
    return new PodField(
      valueAt(this.value, keys),
      (this.field ? [this.field, ...keys] : keys).join('.'),
      this.container,
    );
  }

  /** Returns the items of the list under `key`. */
  list(key: string): PodField[] {
    const { field, container } = this.at(key);
    return listAt(this.value, [key]).map((item, index) => new PodField(item, `${field}[${index}]`, container));
  }

  keys(): string[] {
    return isObject(this.value) ? Object.keys(this.value).filter((key) => this.at(key).value !== undefined) : [];
  }

  /** The value as a string, or '' if it is not a scalar. */
  get text(): string {
    const { value } = this;
    return typeof value === 'string' || isNumber(value) || typeof value === 'boolean' ? String(value) : '';
  }
}

/** The parts of a Pod that the controls look at. */
interface PodView {
  spec: PodField;
  containers: PodField[];
  /** The containers' security contexts. */
  contexts: PodField[];
  capabilities: PodField[];
  /** The Pod's own security context. */
  podContext: PodField;
  annotations: (prefix: string) => PodField[];
  /** The minor version of Kubernetes whose standard applies. */
  minor: number;
}

export function toPodView(pod: unknown, minor: number): PodView {
  const root = new PodField(pod);
  const spec = root.at('spec');
  const containers = ['initContainers', 'containers', 'ephemeralContainers']
    .flatMap((list) => spec.list(list))
    .map((each) => new PodField(each.value, each.field, { name: each.at('name').text, image: each.at('image').text }));
  const annotations = root.at('metadata', 'annotations');
  return {
    spec,
    containers,
    contexts: containers.map((container) => container.at('securityContext')),
    capabilities: containers.map((container) => container.at('securityContext', 'capabilities')),
    podContext: spec.at('securityContext'),
    annotations: (prefix) =>
      annotations
        .keys()
        .filter((key) => key.startsWith(prefix))
        .map((key) => new PodField(annotations.at(key).value, `${annotations.field}[${key}]`)),
    minor,
  };
}

/** A field that violates a control. */
export interface Breach {
  place: PodField;
  /** The forbidden values, if they differ from the field's own value. */
  values?: string[];
  /** The value that the field must have, if the violation is that it lacks it. */
  requiredValue?: string;
}

/** One row of a standard's table of controls. */
export interface Control {
  /** The name in the standards' table, which Kyverno's exclusions also use. */
  name: string;
  /** The name in kube-apiserver's error messages. */
  reason: string;
  /** The first minor version of Kubernetes that has this control. */
  since?: number;
  find(pod: PodView): Breach[];
}

/** Returns the fields that are set to a value outside `allowed`. */
function findDisallowed(fields: readonly PodField[], allowed: readonly unknown[]): Breach[] {
  return fields.filter(({ value }) => value !== undefined && !allowed.includes(value)).map((place) => ({ place }));
}

/** Returns the same field from the Pod's security context and from each container's. */
function securityContextFields({ podContext, contexts }: PodView, ...keys: string[]): PodField[] {
  return [podContext, ...contexts].map((context) => context.at(...keys));
}

function findAddedCapabilities({ capabilities }: PodView, allowed: readonly string[]): Breach[] {
  return capabilities.flatMap((each) => {
    const values = each.list('add').flatMap(({ text }) => (allowed.includes(text) ? [] : [text]));
    return values.length > 0 ? [{ place: each.at('add'), values }] : [];
  });
}

const CONFINED = ['RuntimeDefault', 'Localhost'];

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

/** Checks the annotations that set a profile. A `localhost/` profile is always allowed. */
function findUnconfined(annotations: PodField[], allowed: string[]): Breach[] {
  return findDisallowed(annotations, allowed).filter(({ place }) => !place.text.startsWith('localhost/'));
}

/** The controls of the baseline standard. */
export const BASELINE: readonly Control[] = [
  {
    name: 'AppArmor',
    reason: 'forbidden AppArmor profile',
    find: (pod) => [
      ...findDisallowed(securityContextFields(pod, 'appArmorProfile', 'type'), CONFINED),
      ...findUnconfined(pod.annotations('container.apparmor.security.beta.kubernetes.io/'), ['', 'runtime/default']),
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
        .list('volumes')
        .map((volume) => volume.at('hostPath'))
        .flatMap((place) => (place.value ? [{ place, values: [place.at('path').text] }] : [])),
  },
  {
    name: 'Host Ports',
    reason: 'hostPort',
    find: ({ containers }) =>
      containers.flatMap((each) => each.list('ports')).flatMap((port) => findDisallowed([port.at('hostPort')], [0])),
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
      return findUnconfined(prefixes.flatMap(pod.annotations), ['runtime/default', 'docker/default']);
    },
  },
  {
    name: 'Sysctls',
    reason: 'forbidden sysctls',
    find: ({ podContext, minor }) =>
      podContext
        .list('sysctls')
        .flatMap((sysctl) => findDisallowed([sysctl.at('name')], allowedInVersion(minor, SAFE_SYSCTLS))),
  },
  {
    name: 'HostProcess',
    reason: 'hostProcess',
    find: (pod) => findDisallowed(securityContextFields(pod, 'windowsOptions', 'hostProcess'), [false]),
  },
];

const VOLUME_KEYS = `name configMap csi downwardAPI emptyDir ephemeral image persistentVolumeClaim projected
  secret`.split(/\s+/);

const linuxOnly =
  (find: Control['find']): Control['find'] =>
  (pod) =>
    pod.minor >= 25 && pod.spec.at('os', 'name').value === 'windows' ? [] : find(pod);

/** Checks a setting that each container must have or inherit from the Pod. Neither may have a disallowed value. */
function checkInherited(pod: PodView, keys: string[], allowed: unknown[]): Breach[] {
  const wrong = findDisallowed(securityContextFields(pod, ...keys), allowed);
  if (allowed.includes(pod.podContext.at(...keys).value)) return wrong;
  const unset = pod.contexts.map((context) => context.at(...keys)).filter(({ value }) => value === undefined);
  // As in Kubernetes, missing settings are reported only if no setting has a wrong value.
  return wrong.length > 0 ? wrong : unset.map((place) => ({ place, requiredValue: allowed.join(' or ') }));
}

function findUndroppedCapabilities({ capabilities }: PodView): Breach[] {
  return capabilities.flatMap((each) => {
    const values = each.list('drop').map(({ text }) => text);
    return values.includes('ALL') ? [] : [{ place: each.at('drop'), values, requiredValue: '["ALL"]' }];
  });
}

/** The controls that the restricted standard adds to the baseline. */
export const RESTRICTED: readonly Control[] = [
  {
    name: 'Privilege Escalation',
    reason: 'allowPrivilegeEscalation != false',
    since: 8,
    find: linuxOnly(({ contexts }) =>
      contexts
        .map((context) => context.at('allowPrivilegeEscalation'))
        .flatMap((place) => (place.value === false ? [] : [{ place, requiredValue: 'false' }])),
    ),
  },
  {
    name: 'Capabilities',
    reason: 'unrestricted capabilities',
    since: 22,
    find: linuxOnly((pod) => [...findUndroppedCapabilities(pod), ...findAddedCapabilities(pod, ['NET_BIND_SERVICE'])]),
  },
  {
    name: 'Volume Types',
    reason: 'restricted volume types',
    find: ({ spec }) =>
      spec
        .list('volumes')
        .flatMap((volume) =>
          volume.keys().flatMap((key) => (VOLUME_KEYS.includes(key) ? [] : { place: volume.at(key) })),
        ),
  },
  {
    name: 'Running as Non-root',
    reason: 'runAsNonRoot != true',
    find: (pod) => checkInherited(pod, ['runAsNonRoot'], [true]),
  },
  {
    name: 'Running as Non-root user',
    reason: 'runAsUser=0',
    since: 23,
    find: (pod) => securityContextFields(pod, 'runAsUser').flatMap((place) => (place.value === 0 ? [{ place }] : [])),
  },
  {
    name: 'Seccomp',
    reason: 'seccompProfile',
    since: 19,
    find: linuxOnly((pod) => checkInherited(pod, ['seccompProfile', 'type'], CONFINED)),
  },
];
