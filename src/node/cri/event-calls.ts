import { once } from 'node:events';
import { ContainerEventType } from './api.gen.ts';
import { selectContainers, selectSandboxes } from './select.ts';
import type { Backend, Calls } from './service.ts';
import { containerStatus, sandboxStatus } from './status.ts';
import { nanoseconds } from './values.ts';

const TYPES = {
  created: ContainerEventType.CONTAINER_CREATED_EVENT,
  started: ContainerEventType.CONTAINER_STARTED_EVENT,
  stopped: ContainerEventType.CONTAINER_STOPPED_EVENT,
  deleted: ContainerEventType.CONTAINER_DELETED_EVENT,
} as const;

export function eventCalls(backend: Backend): Calls<'getContainerEvents'> {
  return {
    async getContainerEvents(_request, { signal, send }) {
      const runtime = backend.runtime();
      // Kubelet finds an event's Pod through the sandbox's status, which a deleted sandbox no longer has.
      const lastSeen = new Map(runtime.listSandboxes().map((sandbox) => [sandbox.id, sandbox]));
      const unsubscribe = runtime.subscribe(({ type, sandboxId, containerId }) => {
        const [current] = selectSandboxes(runtime, { id: sandboxId });
        const sandbox = current ?? lastSeen.get(sandboxId);
        if (type === 'deleted' && !containerId) lastSeen.delete(sandboxId);
        else if (current) lastSeen.set(sandboxId, current);
        send({
          containerId: containerId ?? sandboxId,
          containerEventType: TYPES[type],
          createdAt: nanoseconds(Date.now()),
          podSandboxStatus: sandbox && sandboxStatus(sandbox),
          containersStatuses: selectContainers(runtime, { podSandboxId: sandboxId }).map(containerStatus),
        });
      });
      await once(signal, 'abort');
      unsubscribe();
      signal.throwIfAborted();
    },
  };
}
