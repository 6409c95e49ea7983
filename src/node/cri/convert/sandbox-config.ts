import { isDeepStrictEqual } from 'node:util';
import { LxpodError } from '../../../base/errors.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { WAIT_FOR_BOOT_ANNOTATION } from '../../../kube/types/lxpod.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import type { IdMap, IdRange, PidNamespace, PortMapping, SandboxConfig } from '../../../runtime/config.ts';
import { rejectSelinux } from '../../../runtime/security/selinux.ts';
import { validateRuntimeHandler } from '../../../runtime/spec/runtime-handler.ts';
import * as api from '../api/api.gen.ts';
import { fromEnum, required, toInteger } from './values.ts';

/**
 * Validates a RunPodSandbox request, and converts it to the runtime's config.
 *
 * The sandbox's user and security profiles are ignored: they would confine the pause process, which containers can't
 * reach. Its resources are ignored too, because kubelet has already set them on the Pod's cgroup.
 */
export function toSandboxConfig(request: api.RunPodSandboxRequest): SandboxConfig {
  const config = required('config', request.config);
  const metadata = required('config.metadata', config.metadata);
  const { dnsConfig: dns, linux } = config;
  validateRuntimeHandler(request.runtimeHandler);
  rejectWindows(config.windows);
  rejectSelinux(linux?.securityContext?.selinuxOptions);
  // Validate only the first attempt. A later one is for a Pod that already ran, perhaps under a release that accepted
  // any annotation.
  const pod = { apiVersion: 'v1', kind: 'Pod', metadata: { labels: config.labels, annotations: config.annotations } };
  const errors = metadata.attempt === 0 ? validateLxpodAnnotations(pod) : [];
  if (errors.length > 0) throw new LxpodError('invalid', formatFieldErrors(errors));
  if (config.annotations[WAIT_FOR_BOOT_ANNOTATION] === 'true') {
    const message = `the annotation ${WAIT_FOR_BOOT_ANNOTATION} can't work under kubelet, where only probes decide readiness`;
    throw new LxpodError('unsupported', message, { hint: 'Use a probe that runs `systemctl is-system-running`.' });
  }
  return {
    name: required('config.metadata.name', metadata.name),
    namespace: required('config.metadata.namespace', metadata.namespace),
    uid: required('config.metadata.uid', metadata.uid),
    attempt: metadata.attempt,
    labels: config.labels,
    annotations: config.annotations,
    runtimeHandler: request.runtimeHandler,
    hostname: config.hostname || undefined,
    logDirectory: config.logDirectory || undefined,
    dns: dns && { servers: dns.servers, searches: dns.searches, options: dns.options },
    // Kubelet lists every containerPort, whether or not it has a hostPort.
    ports: config.portMappings.filter((port) => port.hostPort !== 0).map(toPortMapping),
    cgroupParent: linux?.cgroupParent || undefined,
    sysctls: linux?.sysctls,
    privileged: linux?.securityContext?.privileged,
    ...toSandboxNamespaces(linux?.securityContext?.namespaceOptions),
  };
}

export function rejectWindows(settings: object | undefined): void {
  if (settings) throw new LxpodError('unsupported', 'Windows settings cannot be honoured: lxpod runs Linux containers');
}

function toPortMapping(port: api.PortMapping): PortMapping {
  return {
    protocol: fromEnum('port_mappings.protocol', port.protocol, ['tcp', 'udp', 'sctp'] as const),
    containerPort: toInteger('port_mappings.container_port', BigInt(port.containerPort), 1, 65_535),
    hostPort: toInteger('port_mappings.host_port', BigInt(port.hostPort), 1, 65_535),
    hostIp: port.hostIp || undefined,
  };
}

const MODES = ['pod', 'container', 'host', 'target'] as const;

/** POD is the zero value of CRI's namespace modes, so it applies wherever a sandbox specifies none. */
function toSandboxNamespaces(options: api.NamespaceOption | undefined): Partial<SandboxConfig> {
  const pid = fromEnum('namespace_options.pid', options?.pid ?? api.NamespaceMode.POD, MODES);
  if (pid === 'target') throw new LxpodError('invalid', 'a sandbox has no container whose PID namespace it could join');
  return {
    hostNetwork: isHostNamespace('network', options?.network),
    hostIpc: isHostNamespace('ipc', options?.ipc),
    pid,
    idMap: toIdMap(options?.usernsOptions),
  };
}

/** A container can only choose its PID namespace. Throws if any of its others differs from the sandbox's. */
export function toPidNamespace(
  options: api.NamespaceOption | undefined,
  sandbox: SandboxConfig,
): PidNamespace | undefined {
  if (!options) return undefined;
  if (isHostNamespace('network', options.network) && !sandbox.hostNetwork) throw namespaceMismatch('network');
  if (isHostNamespace('ipc', options.ipc) && !sandbox.hostIpc) throw namespaceMismatch('IPC');
  if (options.usernsOptions && !sameIdMap(toIdMap(options.usernsOptions), sandbox.idMap))
    throw namespaceMismatch('user');
  const pid = fromEnum('namespace_options.pid', options.pid, MODES);
  return pid === 'target' ? { target: required('namespace_options.target_id', options.targetId) } : pid;
}

export function sameIdMap(one: IdMap | undefined, other: IdMap | undefined): boolean {
  const numbers = (map: IdMap | undefined): unknown =>
    map && [map.uids, map.gids].map((ranges) => ranges.map((each) => [each.containerId, each.hostId, each.length]));
  return isDeepStrictEqual(numbers(one), numbers(other));
}

function isHostNamespace(name: string, value: api.NamespaceMode = api.NamespaceMode.POD): boolean {
  const mode = fromEnum(`namespace_options.${name}`, value, MODES);
  if (mode === 'pod' || mode === 'host') return mode === 'host';
  throw new LxpodError('unsupported', `the ${name} namespace is the Pod's or the node's, not a container's`);
}

function toIdMap(userns: api.UserNamespace | undefined): IdMap | undefined {
  if (!userns) return undefined;
  if (!isHostNamespace('user', userns.mode))
    return { uids: toIdRanges('uids', userns.uids), gids: toIdRanges('gids', userns.gids) };
  if (userns.uids.length + userns.gids.length === 0) return undefined;
  throw new LxpodError('invalid', "the node's user namespace takes no ID mappings");
}

function toIdRanges(field: string, mappings: readonly api.IDMapping[]): IdRange[] {
  const [only] = mappings;
  if (mappings.length !== 1 || only?.containerId !== 0 || only.length === 0) {
    throw new LxpodError('invalid', `userns_options.${field} must be one range that starts at the container's ID 0`);
  }
  return [{ containerId: only.containerId, hostId: only.hostId, length: only.length }];
}

function namespaceMismatch(name: string): LxpodError {
  return new LxpodError('invalid', `a container can't have another ${name} namespace than its sandbox`);
}
