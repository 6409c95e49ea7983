import { LxpodError } from '../../../base/errors.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { validateLxpodAnnotations } from '../../../kube/validation/annotations.ts';
import type { PortMapping, SandboxConfig } from '../../../runtime/config.ts';
import type { PortMapping as PortMessage, RunPodSandboxRequest } from '../api/api.gen.ts';
import { toSandboxNamespaces } from './namespaces.ts';
import { rejectSelinux } from './security.ts';
import { fromEnum, required, toInteger } from './values.ts';

/** The handlers that a RuntimeClass may name. Kubelet sends an empty name for a Pod without a RuntimeClass. */
export const RUNTIME_HANDLERS: readonly string[] = ['', 'lxpod', 'lxe'];

/**
 * Validates a RunPodSandbox request, and converts it to the runtime's config.
 *
 * The sandbox's user and security profiles are ignored: they would confine the pause process, which containers can't
 * reach. Its resources are ignored too, because kubelet has already set them on the Pod's cgroup.
 */
export function toSandboxConfig(request: RunPodSandboxRequest): SandboxConfig {
  const config = required('config', request.config);
  const metadata = required('config.metadata', config.metadata);
  const { dnsConfig: dns, linux } = config;
  validateRuntimeHandler(request.runtimeHandler);
  rejectWindows(config.windows);
  rejectSelinux(linux?.securityContext?.selinuxOptions);
  // Validate only the first attempt. A later one is for a Pod that already ran, perhaps under a release that accepted
  // any annotation.
  if (metadata.attempt === 0) validateAnnotations(config);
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

function validateAnnotations({ labels, annotations }: Pick<SandboxConfig, 'labels' | 'annotations'>): void {
  const faults = validateLxpodAnnotations({ apiVersion: 'v1', kind: 'Pod', metadata: { labels, annotations } });
  if (faults.length > 0) throw new LxpodError('invalid', formatFieldErrors(faults));
}

export function validateRuntimeHandler(handler: string): void {
  if (RUNTIME_HANDLERS.includes(handler)) return;
  throw new LxpodError('invalid', `there is no runtime handler called ${JSON.stringify(handler)}`, {
    hint: 'Name lxpod in the RuntimeClass, or leave the class out.',
  });
}

export function rejectWindows(settings: object | undefined): void {
  if (settings) throw new LxpodError('unsupported', 'Windows settings cannot be honoured: lxpod runs Linux containers');
}

function toPortMapping(port: PortMessage): PortMapping {
  return {
    protocol: fromEnum('port_mappings.protocol', port.protocol, ['tcp', 'udp', 'sctp'] as const),
    containerPort: toInteger('port_mappings.container_port', BigInt(port.containerPort), 1, 65_535),
    hostPort: toInteger('port_mappings.host_port', BigInt(port.hostPort), 1, 65_535),
    hostIp: port.hostIp || undefined,
  };
}
