import { Readable } from 'node:stream';
import { LxpodError } from '../../../base/errors.ts';
import type { LogOptions, PodAccess } from '../../../client/pod-access.ts';
import type { Pod } from '../../../kube/types/kinds.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { containerId } from '../life/status.ts';
import { readLog } from '../logs/log-read.ts';
import { logText } from '../logs/log-text.ts';
import { containerStatuses } from '../spec.ts';
import { untilExited } from '../worker/container-wait.ts';
import type { PodHost } from '../worker/types.ts';
import type { LocalPod } from './local-pod.ts';
import { sampleUsage } from './usage.ts';

export function podAccess({ runtime, machine }: PodHost, find: (uid: string) => LocalPod | undefined): PodAccess {
  const localOf = (pod: Pod): LocalPod | undefined => find(pod.metadata?.uid ?? '');
  const running = (pod: Pod, name: string): string => {
    const containers = localOf(pod)?.worker.containers() ?? [];
    const container = containers.find(({ config, state }) => config.name === name && state === 'running');
    if (!container) throw new LxpodError('not-found', `container not found ("${name}")`);
    return container.id;
  };
  return {
    async logs(pod, name, options) {
      const { id, logPath = '' } = loggedContainer(localOf(pod), { pod: pod.metadata?.name, name, ...options });
      const done = new AbortController();
      const stop = (): void => done.abort();
      options.signal.addEventListener('abort', stop);
      if (options.signal.aborted) stop();
      const { signal } = done;
      const until = options.follow ? untilExited(runtime, [id], signal) : undefined;
      const text = logText(readLog(logPath, { tail: options.tailLines, until, signal }), options);
      return Readable.from(text, { objectMode: false }).once('close', stop);
    },
    exec: async (pod, name, options) => runtime.exec(running(pod, name), options),
    attach: async (pod, name, options) => runtime.attach(running(pod, name), options),
    async dial(pod, port) {
      const sandbox = localOf(pod)
        ?.worker.sandboxes()
        .find(({ ready }) => ready);
      if (!sandbox) throw new LxpodError('wrong-state', `pod "${pod.metadata?.name}" is not running`);
      return runtime.portForward(sandbox.id, port);
    },
    usage: () => sampleUsage(runtime, machine.name),
  };
}

/** As under kubelet, a container that waits to run again shows its last run, with or without `previous`. */
function loggedContainer(
  local: LocalPod | undefined,
  { pod, name, previous }: { pod?: string; name: string } & Pick<LogOptions, 'previous'>,
): Container {
  const runs = local?.worker.containers().filter(({ config, state }) => config.name === name && state !== 'created');
  const status = containerStatuses(local?.status).find((each) => each.name === name);
  const subject = `container "${name}" in pod "${pod}"`;
  if (previous) {
    const last = runs?.find((run) => containerId(run) === status?.lastState?.terminated?.containerID);
    if (!last) throw new LxpodError('not-found', `previous terminated ${subject} not found`);
    return last;
  }
  if (runs?.[0]) return runs[0];
  if (status?.state?.terminated) throw new LxpodError('wrong-state', `${subject} is terminated`);
  if (!local) throw new LxpodError('not-found', `${subject} is not available`);
  const reason = status?.state?.waiting?.reason ?? 'ContainerCreating';
  const words: Record<string, string> = {
    ErrImagePull: "image can't be pulled",
    ImagePullBackOff: 'trying and failing to pull image',
  };
  throw new LxpodError('wrong-state', `${subject} is waiting to start: ${words[reason] ?? reason}`);
}
