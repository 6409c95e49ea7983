import type { Logger } from 'pino';
import type { Runtime } from '../../runtime/runtime.ts';

/** Logs each container's start and exit. The exit message is left out, because it can quote the container's own output. */
export function logContainers(runtime: Runtime, log: Logger): void {
  runtime.subscribe(({ type, sandboxId, containerId }) => {
    if (!containerId || (type !== 'started' && type !== 'stopped')) return;
    // The sandbox can be missing if its record was damaged.
    const pod = runtime.listSandboxes().find(({ id }) => id === sandboxId)?.config;
    const { config, exit, rootImage } = runtime.getContainer(containerId);
    const entry = { pod: pod && `${pod.namespace}/${pod.name}`, name: config.name, container: containerId };
    if (type === 'stopped') return log.info({ ...entry, code: exit?.code, reason: exit?.reason }, 'container exited');
    log.info(entry, 'container started');
    // This is logged because CRI gives a runtime no way to record an Event.
    if (rootImage && config.imageName && rootImage !== config.imageName)
      log.info(
        { ...entry, image: config.imageName, rootImage },
        'the image is not used, as the container keeps its root',
      );
  });
}
