// Serves logs, exec, attach, port-forward and metrics to the API server. In a cluster, they cross the network.
import { Readable } from 'node:stream';
import { LxpodError } from '../../base/errors.ts';
import type { LogOptions, PodAccess } from '../../client/pod-access.ts';
import type { Pod } from '../../kube/types/core.ts';
import type { Container } from '../../runtime/runtime.ts';
import { containerStatuses } from '../pod/spec.ts';
import { formatLog } from './logs/format.ts';
import { readLog } from './logs/read.ts';
import { formatContainerId } from './plan/pod-status.ts';
import type { ManagedPod, PodManager } from './pod-manager.ts';
import type { KubeletServer } from './server/server.ts';
import { UsageSampler } from './stats/usage-sampler.ts';
import { waitForExit } from './worker/containers.ts';
import type { PodHost } from './worker/context.ts';
import type { PodWorker } from './worker/pod-worker.ts';

export function createPodAccess(host: PodHost, pods: PodManager, renderOperations: () => Promise<string>): PodAccess {
  const { runtime, node, onWarning } = host;
  const loadServer = async (): Promise<KubeletServer> => {
    const { KubeletServer } = await import('./server/server.ts');
    const listWorkers = (): PodWorker[] => pods.list().flatMap(({ isActive, worker }) => (isActive ? [worker] : []));
    return new KubeletServer({ host, listWorkers, listPods: () => pods.options.pods.list(), renderOperations });
  };
  let server: Promise<KubeletServer> | undefined;
  const sampler = new UsageSampler(runtime, node.name);
  const findManaged = (pod: Pod): ManagedPod | undefined => pods.find(pod.metadata?.uid ?? '');
  const runningContainerId = (pod: Pod, name: string): string => {
    const containers = findManaged(pod)?.worker.containers() ?? [];
    const container = containers.find(({ config, state }) => config.name === name && state === 'running');
    if (!container) throw new LxpodError('not-found', `container not found ("${name}")`);
    return container.id;
  };
  return {
    nodeName: node.name,
    async logs(pod, name, options) {
      const run = findLogContainer(findManaged(pod), { pod: pod.metadata?.name, name, ...options });
      const done = new AbortController();
      const stop = (): void => done.abort();
      options.signal.addEventListener('abort', stop);
      if (options.signal.aborted) stop();
      const { signal } = done;
      const until = options.follow ? waitForExit(runtime, [run.id], signal) : undefined;
      const text = formatLog(
        readLog(run.logPath ?? '', { tail: options.tailLines, isRunning: !run.exit, until, signal }),
        options,
      );
      return Readable.from(text, { objectMode: false }).once('close', stop);
    },
    exec: async (pod, name, options) => runtime.exec(runningContainerId(pod, name), options),
    attach: async (pod, name, options) => runtime.attach(runningContainerId(pod, name), options),
    async dial(pod, port) {
      const sandboxes = findManaged(pod)?.worker.sandboxes();
      const sandbox = sandboxes?.find(({ ready }) => ready);
      if (!sandbox) throw new LxpodError('wrong-state', `pod "${pod.metadata?.name}" is not running`);
      return runtime.portForward(sandbox.id, port);
    },
    accept(connection, authorize) {
      connection.on('error', () => {});
      (server ??= loadServer()).then((loaded) => loaded.accept(connection, authorize)).catch(onWarning);
    },
    usage: () => sampler.sample(),
  };
}

/**
 * Picks the run whose log to show. As under kubelet, a container that waits to restart shows its last run, with or
 * without `previous`.
 */
function findLogContainer(
  managed: ManagedPod | undefined,
  { pod, name, previous }: { pod?: string; name: string } & Pick<LogOptions, 'previous'>,
): Container {
  const runs = managed?.worker.containers().filter(({ config, state }) => config.name === name && state !== 'created');
  const status = containerStatuses(managed?.status).find((each) => each.name === name);
  const subject = `container "${name}" in pod "${pod}"`;
  if (previous) {
    const last = runs?.find((run) => formatContainerId(run) === status?.lastState?.terminated?.containerID);
    if (!last) throw new LxpodError('not-found', `previous terminated ${subject} not found`);
    return last;
  }
  if (runs?.[0]) return runs[0];
  if (status?.state?.terminated) throw new LxpodError('wrong-state', `${subject} is terminated`);
  if (!managed) throw new LxpodError('not-found', `${subject} is not available`);
  const reason = status?.state?.waiting?.reason ?? 'ContainerCreating';
  const explanations: Record<string, string> = {
    ErrImagePull: "image can't be pulled",
    ImagePullBackOff: 'trying and failing to pull image',
  };
  throw new LxpodError('wrong-state', `${subject} is waiting to start: ${explanations[reason] ?? reason}`);
}
