import { Readable } from 'node:stream';
import { LxpodError } from '../../../base/errors.ts';
import type { LogOptions, PodAccess } from '../../../client/pod-access.ts';
import type { Pod } from '../../../kube/types/kinds.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { formatContainerId } from '../life/status.ts';
import { readLog } from '../logs/log-read.ts';
import { formatLog } from '../logs/log-text.ts';
import { containerStatuses } from '../spec.ts';
import { waitForExit } from '../worker/container-wait.ts';
import type { PodHost } from '../worker/types.ts';
import type { ManagedPod } from './local-pod.ts';
import { sampleUsage } from './usage.ts';

export function createPodAccess(
  { runtime, node: machine }: PodHost,
  find: (uid: string) => ManagedPod | undefined,
): PodAccess {
  const findManaged = (pod: Pod): ManagedPod | undefined => find(pod.metadata?.uid ?? '');
  const runningContainerId = (pod: Pod, name: string): string => {
    const containers = findManaged(pod)?.worker.containers() ?? [];
    const container = containers.find(({ config, state }) => config.name === name && state === 'running');
    if (!container) throw new LxpodError('not-found', `container not found ("${name}")`);
    return container.id;
  };
  return {
    async logs(pod, name, options) {
      const { id, logPath = '' } = findLogContainer(findManaged(pod), { pod: pod.metadata?.name, name, ...options });
      const done = new AbortController();
      const stop = (): void => done.abort();
      options.signal.addEventListener('abort', stop);
      if (options.signal.aborted) stop();
      const { signal } = done;
      const until = options.follow ? waitForExit(runtime, [id], signal) : undefined;
      const text = formatLog(readLog(logPath, { tail: options.tailLines, until, signal }), options);
      return Readable.from(text, { objectMode: false }).once('close', stop);
    },
    exec: async (pod, name, options) => runtime.exec(runningContainerId(pod, name), options),
    attach: async (pod, name, options) => runtime.attach(runningContainerId(pod, name), options),
    async dial(pod, port) {
      const sandbox = findManaged(pod)
        ?.worker.sandboxes()
        .find(({ ready }) => ready);
      if (!sandbox) throw new LxpodError('wrong-state', `pod "${pod.metadata?.name}" is not running`);
      return runtime.portForward(sandbox.id, port);
    },
    usage: () => sampleUsage(runtime, machine.name),
  };
}

/** As under kubelet, a container that waits to run again shows its last run, with or without `previous`. */
function findLogContainer(
  local: ManagedPod | undefined,
  { pod, name, previous }: { pod?: string; name: string } & Pick<LogOptions, 'previous'>,
): Container {
  const runs = local?.worker.containers().filter(({ config, state }) => config.name === name && state !== 'created');
  const status = containerStatuses(local?.status).find((each) => each.name === name);
  const subject = `container "${name}" in pod "${pod}"`;
  if (previous) {
    const last = runs?.find((run) => formatContainerId(run) === status?.lastState?.terminated?.containerID);
    if (!last) throw new LxpodError('not-found', `previous terminated ${subject} not found`);
    return last;
  }
  if (runs?.[0]) return runs[0];
  if (status?.state?.terminated) throw new LxpodError('wrong-state', `${subject} is terminated`);
  if (!local) throw new LxpodError('not-found', `${subject} is not available`);
  const reason = status?.state?.waiting?.reason ?? 'ContainerCreating';
  const explanations: Record<string, string> = {
    ErrImagePull: "image can't be pulled",
    ImagePullBackOff: 'trying and failing to pull image',
  };
  throw new LxpodError('wrong-state', `${subject} is waiting to start: ${explanations[reason] ?? reason}`);
}
