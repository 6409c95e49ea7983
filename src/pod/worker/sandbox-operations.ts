import { messageOf } from '../../errors.ts';
import { annotationFaults } from '../../manifest/annotations.ts';
import { listFaults } from '../../manifest/fault.ts';
import type { SandboxConfig } from '../../runtime/config.ts';
import { hostnameOf, withDnsConfig } from '../config/names.ts';
import { hostPortsOf } from '../config/ports.ts';
import { sandboxResources } from '../config/resources.ts';
import { sysctlsOf } from '../config/sysctls.ts';
import type { StoredPod } from '../spec.ts';
import { resolversFor } from './host-dns.ts';
import { reserve, unreserve } from './reservation.ts';
import type { PodContext } from './types.ts';

export async function runSandbox(context: PodContext, attempt: number): Promise<void> {
  const { pod, host, files } = context;
  if (attempt > 0) context.event('Normal', 'SandboxChanged', 'Pod sandbox changed, it will be killed and re-created.');
  // The API lets these pass in a Pod that an earlier release stored, or that a controller or a restore made from one.
  const slips = annotationFaults({ ...pod, apiVersion: 'v1', kind: 'Pod' });
  if (slips.length > 0) context.event('Warning', 'InvalidAnnotation', listFaults(slips));
  try {
    const [resolvers, idMap] = await Promise.all([resolversFor(pod, host), reserve(host.paths, pod)]);
    const dns = withDnsConfig(pod, resolvers.dns);
    const running = host.runtime.runSandbox({ ...sandboxConfigOf(pod), attempt, logDirectory: files.logs, dns, idMap });
    // The Pod can do without, and `doctor` reports a firewall that lxpod can't use.
    await Promise.all([running, resolvers.connect?.(running).catch(host.onWarning)]);
  } catch (error) {
    context.event('Warning', 'FailedCreatePodSandBox', `Failed to create pod sandbox: ${messageOf(error)}`);
    await unreserve(host.paths, pod.metadata.uid);
    throw error;
  }
}

export async function stopSandbox(context: PodContext, id: string): Promise<void> {
  const { runtime, paths } = context.host;
  const { uid } = context.pod.metadata;
  await runtime.stopSandbox(id).catch((error: unknown) => {
    context.event('Warning', 'FailedKillPod', `error killing pod: ${messageOf(error)}`);
    throw error;
  });
  if (!runtime.sandboxes().some(({ config, ready }) => ready && config.uid === uid)) await unreserve(paths, uid);
}

function sandboxConfigOf(pod: StoredPod): SandboxConfig {
  const { metadata, spec } = pod;
  return {
    name: metadata.name,
    namespace: metadata.namespace,
    uid: metadata.uid,
    labels: metadata.labels,
    annotations: metadata.annotations,
    hostname: hostnameOf(pod),
    ports: spec.hostNetwork ? [] : hostPortsOf(pod),
    limits: sandboxResources(pod),
    sysctls: sysctlsOf(pod),
    hostNetwork: spec.hostNetwork,
    hostIpc: spec.hostIPC,
    pid: spec.hostPID ? 'host' : spec.shareProcessNamespace ? 'pod' : 'container',
    // An ephemeral container may ask for it later.
    privileged: true,
  };
}
