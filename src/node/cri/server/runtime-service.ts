// The CRI RPCs that describe and configure the runtime itself.
import { once } from 'node:events';

import { errorMessage } from '../../../base/errors.ts';
import { VERSION } from '../../../base/version.ts';
import { KEEP_ROOT_ANNOTATION } from '../../../kube/types/lxpod.ts';
import type { Container, RuntimeStatus } from '../../../runtime/runtime.ts';
import { parseBooleanAnnotation } from '../../../runtime/spec/engine-features.ts';
import { CgroupDriver, ContainerEventType } from '../api/api.gen.ts';
import { toContainerConfig, toResources } from '../convert/container-config.ts';
import { rejectWindows, RUNTIME_HANDLERS, toSandboxConfig } from '../convert/sandbox-config.ts';
import {
  containerAttributes,
  filterContainers,
  filterSandboxes,
  sandboxAttributes,
  toCriContainerState,
  toCriContainerStatus,
  toCriSandboxState,
  toCriSandboxStatus,
} from '../convert/status.ts';
import { required, toNanoseconds, toTimeoutSeconds, verboseInfo } from '../convert/values.ts';
import type { Backend, HandlersFor } from './service.ts';

/** Kubelet refuses to start if the runtime reports any other version. */
const KUBELET_API_VERSION = '0.1.0';

export function runtimeStatusHandlers(
  backend: Backend,
): HandlersFor<'version' | 'status' | 'runtimeConfig' | 'updateRuntimeConfig'> {
  async function problems(): Promise<RuntimeStatus> {
    try {
      return await backend.runtime().status();
    } catch (error) {
      return { engineError: errorMessage(error), networkError: 'it is set up once the runtime is ready' };
    }
  }

  return {
    version: () => ({
      version: KUBELET_API_VERSION,
      runtimeName: backend.name,
      runtimeVersion: VERSION,
      runtimeApiVersion: 'v1',
    }),

    async status() {
      const { engineError: engine, networkError: network } = await problems();
      const features = { recursiveReadOnlyMounts: true, userNamespaces: true };
      return {
        status: {
          conditions: [
            { type: 'RuntimeReady', status: !engine, reason: engine && 'EngineNotReady', message: engine },
            { type: 'NetworkReady', status: !network, reason: network && 'NetworkPluginNotReady', message: network },
          ],
        },
        runtimeHandlers: RUNTIME_HANDLERS.map((name) => ({ name, features })),
        features: { supplementalGroupsPolicy: true },
      };
    },

    runtimeConfig: () => ({
      linux: { cgroupDriver: backend.cgroupDriver === 'systemd' ? CgroupDriver.SYSTEMD : CgroupDriver.CGROUPFS },
    }),

    updateRuntimeConfig({ runtimeConfig }) {
      const cidr = runtimeConfig?.networkConfig?.podCidr;
      if (cidr) backend.onPodCidr?.(cidr);
    },
  };
}

// CRI's sandbox RPCs.

type SandboxHandlers = HandlersFor<
  `${'run' | 'stop' | 'remove' | 'list'}PodSandbox` | 'podSandboxStatus' | 'updatePodSandboxResources'
>;

/** Rejects an empty ID, which as a prefix would match every sandbox. */
export function requireSandboxId(request: { podSandboxId: string }): string {
  return required('pod_sandbox_id', request.podSandboxId);
}

export function sandboxHandlers({ runtime }: Backend): SandboxHandlers {
  return {
    async runPodSandbox(request) {
      const config = toSandboxConfig(request);
      return { podSandboxId: (await runtime().runSandbox(config)).id };
    },
    stopPodSandbox: (request) => runtime().stopSandbox(requireSandboxId(request)),
    removePodSandbox: (request) => runtime().removeSandbox(requireSandboxId(request)),

    podSandboxStatus(request) {
      const sandbox = runtime().getSandbox(requireSandboxId(request));
      return {
        status: toCriSandboxStatus(sandbox),
        info: verboseInfo(request.verbose, { config: sandbox.config }),
        containersStatuses: filterContainers(runtime(), { podSandboxId: sandbox.id }).map(toCriContainerStatus),
        timestamp: toNanoseconds(Date.now()),
      };
    },

    listPodSandbox: ({ filter }) => ({
      items: filterSandboxes(runtime(), filter).map((sandbox) => ({
        ...sandboxAttributes(sandbox),
        state: toCriSandboxState(sandbox),
        createdAt: toNanoseconds(sandbox.createdAt),
        runtimeHandler: sandbox.config.runtimeHandler,
      })),
    }),

    // This only checks the ID. Kubelet resizes the Pod's cgroup itself, and the totals that it sends omit containers
    // without a limit, so they would be wrong as limits on the sandbox.
    updatePodSandboxResources: (request) => void runtime().getSandbox(requireSandboxId(request)),
  };
}

// CRI's container RPCs.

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
