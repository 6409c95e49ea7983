import type { Logger } from 'pino';
import type { Runtime } from '../runtime/types.ts';

/** Logs each start and exit. An exit's message stays out, as it can quote the container's own text. */
export function logContainers(runtime: Runtime, log: Logger): void {
  runtime.subscribe(({ type, sandboxId, containerId }) => {
    if (!containerId || (type !== 'started' && type !== 'stopped')) return;
    // A container outlives a sandbox whose record was damaged.
    const pod = runtime.sandboxes().find(({ id }) => id === sandboxId)?.config;
    const { config, exit } = runtime.container(containerId);
    const entry = { pod: pod && `${pod.namespace}/${pod.name}`, name: config.name, container: containerId };
    if (type === 'started') log.info(entry, 'container started');
    else log.info({ ...entry, code: exit?.code, reason: exit?.reason }, 'container exited');
  });
}
