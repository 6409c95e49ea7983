// CRI's RuntimeService, except for the RPCs in stats.ts and streaming.ts.
import { once } from 'node:events';
import { errorMessage } from '../../../base/errors.ts';
import { VERSION } from '../../../base/version.ts';
import { KEEP_ROOT_ANNOTATION } from '../../../kube/types/lxpod.ts';
import type { Container, RuntimeEvent, RuntimeStatus } from '../../../runtime/runtime.ts';
import { describeRuntimeHandlers } from '../../../runtime/spec/runtime-handler.ts';
import { parseBooleanAnnotation } from '../../../runtime/spec/engine-features.ts';
import { CgroupDriver, ContainerEventType } from '../api/api.gen.ts';
import { toContainerConfig, toResources } from '../convert/container-config.ts';
import { rejectWindows, toSandboxConfig } from '../convert/sandbox-config.ts';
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
import {
  containerIdOf,
  required,
  sandboxIdOf,
  toNanoseconds,
  toTimeoutSeconds,
  verboseInfo,
} from '../convert/values.ts';
import type { Backend, Handlers, ImageRpc, StatsRpc, StreamingRpc } from './service.ts';

/** Kubelet refuses to start if the runtime reports any other version. */
const KUBELET_API_VERSION = '0.1.0';

/** CRI has no event for the others, such as a system's reboot, in which the container keeps its state. */
const EVENT_TYPES: Partial<Record<RuntimeEvent['type'], ContainerEventType>> = {
  created: ContainerEventType.CONTAINER_CREATED_EVENT,
  started: ContainerEventType.CONTAINER_STARTED_EVENT,
  stopped: ContainerEventType.CONTAINER_STOPPED_EVENT,
  deleted: ContainerEventType.CONTAINER_DELETED_EVENT,
};

export function runtimeHandlers(backend: Backend): Omit<Handlers, ImageRpc | StatsRpc | StreamingRpc> {
  const { runtime } = backend;
  const creations = new PendingCreations();
  return {
    version: () => ({
      version: KUBELET_API_VERSION,
      runtimeName: backend.name,
      runtimeVersion: VERSION,
      runtimeApiVersion: 'v1',
    }),

    async status() {
      const { engineError: engine, networkError: network } = await getStatus(backend);
      return {
        status: {
          conditions: [
            { type: 'RuntimeReady', status: !engine, reason: engine && 'EngineNotReady', message: engine },
            { type: 'NetworkReady', status: !network, reason: network && 'NetworkPluginNotReady', message: network },
          ],
        },
        runtimeHandlers: describeRuntimeHandlers(),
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

    runPodSandbox: async (request) => ({ podSandboxId: (await runtime().runSandbox(toSandboxConfig(request))).id }),
    stopPodSandbox: (request) => runtime().stopSandbox(sandboxIdOf(request)),
    removePodSandbox: (request) => runtime().removeSandbox(sandboxIdOf(request)),

    podSandboxStatus(request) {
      const sandbox = runtime().getSandbox(sandboxIdOf(request));
      return {
        status: toCriSandboxStatus(sandbox),
        info: verboseInfo(request.verbose, { config: sandbox.config, cards: sandbox.cards }),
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
    updatePodSandboxResources: (request) => void runtime().getSandbox(sandboxIdOf(request)),

    async createContainer(request, { signal }) {
      const sandbox = runtime().getSandbox(sandboxIdOf(request));
      // Kubelet sends the Pod's current annotations, so an annotation that was added to a running Pod takes effect too.
      const annotations = { ...sandbox.config.annotations, ...request.sandboxConfig?.annotations };
      const config = {
        ...toContainerConfig(required('config', request.config), sandbox.config),
        keepsRootForPod: parseBooleanAnnotation(annotations, KEEP_ROOT_ANNOTATION) || undefined,
      };
      const create = (): Promise<Container> => runtime().createContainer(sandbox.id, config);
      return { containerId: (await creations.join({ sandboxId: sandbox.id, config }, signal, create)).id };
    },
    startContainer: (request) => runtime().startContainer(containerIdOf(request)),
    stopContainer: (request) => runtime().stopContainer(containerIdOf(request), toTimeoutSeconds(request.timeout)),
    removeContainer: (request) => runtime().removeContainer(containerIdOf(request)),
    reopenContainerLog: (request) => runtime().reopenContainerLog(containerIdOf(request)),

    updateContainerResources(request) {
      rejectWindows(request.windows);
      const resources = request.linux ? toResources(request.linux) : {};
      return runtime().updateContainerResources(containerIdOf(request), resources);
    },

    containerStatus(request) {
      const container = runtime().getContainer(containerIdOf(request));
      const { sandboxId: sandboxID, instance, config } = container;
      const info = verboseInfo(request.verbose, { sandboxID, instance, config });
      return { status: toCriContainerStatus(container), info };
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

    async getContainerEvents(_request, { signal, send }) {
      // Kubelet identifies an event's Pod by the sandbox's status, so keep that for the event of its deletion.
      const lastSeen = new Map(
        runtime()
          .listSandboxes()
          .map((sandbox) => [sandbox.id, sandbox]),
      );
      const unsubscribe = runtime().subscribe(({ type, sandboxId, containerId }) => {
        if (EVENT_TYPES[type] === undefined) return;
        const [current] = filterSandboxes(runtime(), { id: sandboxId });
        const sandbox = current ?? lastSeen.get(sandboxId);
        if (type === 'deleted' && !containerId) lastSeen.delete(sandboxId);
        else if (current) lastSeen.set(sandboxId, current);
        send({
          containerId: containerId ?? sandboxId,
          containerEventType: EVENT_TYPES[type],
          createdAt: toNanoseconds(Date.now()),
          podSandboxStatus: sandbox && toCriSandboxStatus(sandbox),
          containersStatuses: filterContainers(runtime(), { podSandboxId: sandboxId }).map(toCriContainerStatus),
        });
      });
      await once(signal, 'abort');
      unsubscribe();
      signal.throwIfAborted();
    },
  };
}

async function getStatus({ runtime }: Backend): Promise<RuntimeStatus> {
  try {
    return await runtime().status();
  } catch (error) {
    return { engineError: errorMessage(error), networkError: 'it is set up once the runtime is ready' };
  }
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
