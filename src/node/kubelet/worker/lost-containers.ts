// A power cut can destroy the runtime's record of a container, while the API still has the Pod's status. Such a run is
// rebuilt from the status, so that its command isn't started again as if it had never run.
import { join } from 'node:path';
import type { Container, Exit, Sandbox } from '../../../runtime/runtime.ts';
import { type ContainerStatus, containerStatuses, findContainer } from '../../pod/spec.ts';
import type { PodContext } from './context.ts';

const LOST_EXIT = { code: 255, reason: 'Unknown', message: "lxpod's record of the container was lost" } as const;
/** Timestamps in a status are rounded down to whole seconds. */
const ROUNDING_MS = 1000;

/** Returns an exited container for each run that only the Pod's status knows of. Pass `sandboxes` newest first. */
export function recoverLostContainers(
  context: PodContext,
  sandboxes: readonly Sandbox[],
  containers: readonly Container[],
): Container[] {
  const { pod, files } = context;
  return containerStatuses(pod.status).flatMap((status): Container[] => {
    const { name, containerID, restartCount: attempt, state } = status;
    const container = findContainer(pod, name);
    const isKnown = containers.some(({ config }) => config.name === name && (config.attempt ?? 0) >= attempt);
    if (!containerID || !container || isKnown) return [];
    if (state?.running)
      context.recordEvent('Warning', 'ContainerLost', `Container ${name} has ended: ${LOST_EXIT.message}`, container);
    const startedAt = Date.parse((state?.running ?? lastTermination(status))?.startedAt ?? '') || Date.now();
    return [
      {
        id: containerID.replace(/^.*\/\//, ''),
        sandboxId: sandboxes.find(({ createdAt }) => createdAt < startedAt + ROUNDING_MS)?.id ?? '',
        config: { name, attempt, image: status.imageID, imageName: status.image },
        instance: '',
        root: 'layers',
        imageId: status.imageID,
        imageRef: status.imageID,
        logPath: join(files.logs, name, `${attempt}.log`),
        stopSignal: status.stopSignal ?? 'SIGTERM',
        state: 'exited',
        createdAt: startedAt,
        startedAt,
        exit: toExit(status),
      },
    ];
  });
}

/** For a container that is waiting to restart, the last run is in `lastState`. */
function lastTermination({ state, lastState }: ContainerStatus): NonNullable<ContainerStatus['state']>['terminated'] {
  return (state?.waiting ? lastState : state)?.terminated;
}

function toExit(status: ContainerStatus): Exit {
  const end = lastTermination(status);
  if (!end) return { ...LOST_EXIT, finishedAt: Date.now() };
  const finishedAt = Date.parse(end.finishedAt ?? '') || Date.now();
  return { code: end.exitCode, reason: end.reason as Exit['reason'], message: end.message, finishedAt };
}
