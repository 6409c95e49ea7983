// CRI's container RPCs.
import { KEEP_ROOT_ANNOTATION } from '../../../kube/types/lxpod.ts';
import type { Container } from '../../../runtime/runtime.ts';
import { parseBooleanAnnotation } from '../../../runtime/spec/engine-features.ts';
import { toContainerConfig } from '../convert/container-config.ts';
import { toResources } from '../convert/resources.ts';
import { rejectWindows } from '../convert/sandbox-config.ts';
import { containerAttributes, toCriContainerState, toCriContainerStatus } from '../convert/status.ts';
import { required, toNanoseconds, toTimeoutSeconds, verboseInfo } from '../convert/values.ts';
import { filterContainers } from './filters.ts';
import { requireSandboxId } from './sandboxes.ts';
import type { Backend, HandlersFor } from './service.ts';

type ContainerHandlers = HandlersFor<
  | `${'create' | 'start' | 'stop' | 'remove'}Container`
  | 'containerStatus'
  | 'listContainers'
  | 'updateContainerResources'
  | 'reopenContainerLog'
>;

/** Rejects an empty ID, which as a prefix would match every container. */
export function requireContainerId(request: { containerId: string }): string {
  return required('container_id', request.containerId);
}

export function containerHandlers({ runtime }: Backend): ContainerHandlers {
  const creations = new PendingCreations();
  return {
    async createContainer(request, { signal }) {
      const sandbox = runtime().getSandbox(requireSandboxId(request));
      // Kubelet sends the Pod's current annotations, so an annotation that was added to a running Pod takes effect too.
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

type CreationRequest = Pick<Container, 'sandboxId' | 'config'>;

/**
 * Lets a retried CreateContainer pick up the result of a call that timed out.
 *
 * Unpacking a system image can take longer than kubelet's deadline. If kubelet then found the container in a list, it
 * would assume a failed start and create another, forever. So a container stays out of the lists until a caller has
 * received its ID.
 */
export class PendingCreations {
  readonly #undelivered = new Map<string, Promise<Container>>();

  async join(request: CreationRequest, signal: AbortSignal, create: () => Promise<Container>): Promise<Container> {
    const key = creationKey(request);
    const creation = this.#undelivered.get(key) ?? create();
    this.#undelivered.set(key, creation);
    const container = await creation.catch((error: unknown) => {
      this.#undelivered.delete(key);
      throw error;
    });
    signal.throwIfAborted();
    this.#undelivered.delete(key);
    return container;
  }

  isDelivered(container: CreationRequest): boolean {
    return this.#undelivered.size === 0 || !this.#undelivered.has(creationKey(container));
  }
}

function creationKey({ sandboxId, config }: CreationRequest): string {
  return JSON.stringify([sandboxId, config.name, config.attempt ?? 0, config.image]);
}
