import { KEEP_ROOT_ANNOTATION } from '../../kube/validation/annotations.ts';
import type { Container } from '../../runtime/runtime.ts';
import { parseBooleanAnnotation } from '../../runtime/spec/engine-features.ts';
import { containerConfigFrom } from './container-config.ts';
import { Creations } from './creations.ts';
import { resourcesFrom } from './resources.ts';
import { sandboxId } from './sandbox-calls.ts';
import { refuseWindows } from './sandbox-config.ts';
import { selectContainers } from './select.ts';
import type { Backend, Calls } from './service.ts';
import { containerAttributes, containerState, containerStatus } from './status.ts';
import { nanoseconds, required, seconds, verboseInfo } from './values.ts';

type ContainerCalls = Calls<
  | `${'create' | 'start' | 'stop' | 'remove'}Container`
  | 'containerStatus'
  | 'listContainers'
  | 'updateContainerResources'
  | 'reopenContainerLog'
>;

/** An empty ID would be a prefix of every ID. */
export function containerId(request: { containerId: string }): string {
  return required('container_id', request.containerId);
}

export function containerCalls({ runtime }: Backend): ContainerCalls {
  const creations = new Creations();
  return {
    async createContainer(request, { signal }) {
      const sandbox = runtime().getSandbox(sandboxId(request));
      // Kubelet sends the Pod's annotations as they are now, so one that was added to a running Pod counts too.
      const annotations = { ...sandbox.config.annotations, ...request.sandboxConfig?.annotations };
      const config = {
        ...containerConfigFrom(required('config', request.config), sandbox.config),
        keepsRootForPod: parseBooleanAnnotation(annotations, KEEP_ROOT_ANNOTATION) || undefined,
      };
      const create = (): Promise<Container> => runtime().createContainer(sandbox.id, config);
      return { containerId: (await creations.join({ sandboxId: sandbox.id, config }, signal, create)).id };
    },
    startContainer: (request) => runtime().startContainer(containerId(request)),
    stopContainer: (request) => runtime().stopContainer(containerId(request), seconds(request.timeout)),
    removeContainer: (request) => runtime().removeContainer(containerId(request)),
    reopenContainerLog: (request) => runtime().reopenContainerLog(containerId(request)),

    updateContainerResources(request) {
      refuseWindows(request.windows);
      return runtime().updateContainerResources(
        containerId(request),
        request.linux ? resourcesFrom(request.linux) : {},
      );
    },

    containerStatus(request) {
      const container = runtime().getContainer(containerId(request));
      const { sandboxId: sandboxID, instance, config } = container;
      return {
        status: containerStatus(container),
        info: verboseInfo(request.verbose, { sandboxID, instance, config }),
      };
    },

    listContainers: ({ filter }) => ({
      containers: selectContainers(runtime(), filter)
        .filter((container) => creations.isClaimed(container))
        .map((container) => ({
          ...containerAttributes(container),
          podSandboxId: container.sandboxId,
          state: containerState(container),
          createdAt: nanoseconds(container.createdAt),
          image: { image: container.config.image, userSpecifiedImage: container.config.imageName },
          imageRef: container.imageId,
          imageId: container.imageId,
        })),
    }),
  };
}
