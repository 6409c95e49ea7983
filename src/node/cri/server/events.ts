import { once } from 'node:events';
import { ContainerEventType } from '../api/api.gen.ts';
import { toCriContainerStatus, toCriSandboxStatus } from '../convert/status.ts';
import { toNanoseconds } from '../convert/values.ts';
import { filterContainers, filterSandboxes } from './filters.ts';
import type { Backend, HandlersFor } from './service.ts';

const EVENT_TYPES = {
  created: ContainerEventType.CONTAINER_CREATED_EVENT,
  started: ContainerEventType.CONTAINER_STARTED_EVENT,
  stopped: ContainerEventType.CONTAINER_STOPPED_EVENT,
  deleted: ContainerEventType.CONTAINER_DELETED_EVENT,
} as const;

/** Implements GetContainerEvents, the stream that kubelet's evented PLEG subscribes to. */
export function eventHandlers(backend: Backend): HandlersFor<'getContainerEvents'> {
  return {
    async getContainerEvents(_request, { signal, send }) {
      const runtime = backend.runtime();
      // Kubelet identifies an event's Pod by the sandbox's status, so keep the last status for the event of a deleted
      // sandbox.
      const lastSeen = new Map(runtime.listSandboxes().map((sandbox) => [sandbox.id, sandbox]));
      const unsubscribe = runtime.subscribe(({ type, sandboxId, containerId }) => {
        const [current] = filterSandboxes(runtime, { id: sandboxId });
        const sandbox = current ?? lastSeen.get(sandboxId);
        if (type === 'deleted' && !containerId) lastSeen.delete(sandboxId);
        else if (current) lastSeen.set(sandboxId, current);
        send({
          containerId: containerId ?? sandboxId,
          containerEventType: EVENT_TYPES[type],
          createdAt: toNanoseconds(Date.now()),
          podSandboxStatus: sandbox && toCriSandboxStatus(sandbox),
          containersStatuses: filterContainers(runtime, { podSandboxId: sandboxId }).map(toCriContainerStatus),
        });
      });
      await once(signal, 'abort');
      unsubscribe();
      signal.throwIfAborted();
    },
  };
}
