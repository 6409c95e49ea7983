import { KEEP_ROOT_ANNOTATION } from '../../kube/validation/annotations.ts';
import type { Container } from '../../runtime/runtime.ts';
import { parseBooleanAnnotation } from '../../runtime/spec/engine-features.ts';
import { toContainerConfig } from './container-config.ts';
import { PendingCreations } from './creations.ts';
import { toResources } from './resources.ts';
import { requireSandboxId } from './sandbox-calls.ts';
import { rejectWindows } from './sandbox-config.ts';
import { filterContainers } from './select.ts';
import type { Backend, HandlersFor } from './service.ts';
import { containerAttributes, toCriContainerState, toCriContainerStatus } from './status.ts';
import { toNanoseconds, required, toTimeoutSeconds, verboseInfo } from './values.ts';

type ContainerHandlers = HandlersFor<
  | `${'create' | 'start' | 'stop' | 'remove'}Container`
  | 'containerStatus'
  | 'listContainers'
  | 'updateContainerResources'
  | 'reopenContainerLog'
>;

/** An empty ID would be a prefix of every ID. */
export function requireContainerId(request: { containerId: string }): string {
  return required('container_id', request.containerId);
}

export function containerHandlers({ runtime }: Backend): ContainerHandlers {
  const creations = new PendingCreations();
  return {
    async createContainer(request, { signal }) {
      const sandbox = runtime().getSandbox(requireSandboxId(request));
      // Kubelet sends the Pod's annotations as they are now, so one that was added to a running Pod counts too.
      const annotations = { ...sandbox.config.annotations, ...request.sandboxConfig?.annotations };
      const config = {
        ...toContainerConfig(required('config', request.config), sandbox.config),
        keepsRootForPod: parseBooleanAnnotation(annotations, KEEP_ROOT_ANNOTATION) || undefined,
      };
      const create = (): Promise<Container> => runtime().createContainer(sandbox.id, config);
      return { containerId: (await creations.join({ sandboxId: sandbox.id, config }, signal, create)).id };
    },
    startContainer: (request) => runtime().startContainer(requireContainerId(request)),
    stopContainer: (request) => runtime().stopContainer(requireContainerId(request), toTimeoutSeconds(request.timeout)),
    removeContainer: (request) => runtime().removeContainer(requireContainerId(request)),
    reopenContainerLog: (request) => runtime().reopenContainerLog(requireContainerId(request)),

    updateContainerResources(request) {
      rejectWindows(request.windows);
      return runtime().updateContainerResources(
        requireContainerId(request),
        request.linux ? toResources(request.linux) : {},
      );
    },

    containerStatus(request) {
      const container = runtime().getContainer(requireContainerId(request));
      const { sandboxId: sandboxID, instance, config } = container;
      return {
        status: toCriContainerStatus(container),
        info: verboseInfo(request.verbose, { sandboxID, instance, config }),
      };
    },

    listContainers: ({ filter }) => ({
      containers: filterContainers(runtime(), filter)
        .filter((container) => creations.isDelivered(container))
        .map((container) => ({
          ...containerAttributes(container),
          podSandboxId: container.sandboxId,
          state: toCriContainerState(container),
          createdAt: toNanoseconds(container.createdAt),
          image: { image: container.config.image, userSpecifiedImage: container.config.imageName },
          imageRef: container.imageId,
          imageId: container.imageId,
        })),
    }),
  };
}
