// CRI's sandbox RPCs.
import { toSandboxConfig } from '../convert/sandbox-config.ts';
import { toCriContainerStatus, sandboxAttributes, toCriSandboxState, toCriSandboxStatus } from '../convert/status.ts';
import { toNanoseconds, required, verboseInfo } from '../convert/values.ts';
import { filterContainers, filterSandboxes } from './filters.ts';
import type { Backend, HandlersFor } from './service.ts';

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
