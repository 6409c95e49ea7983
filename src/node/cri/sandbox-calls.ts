import { sandboxConfigFrom } from './sandbox-config.ts';
import { selectContainers, selectSandboxes } from './select.ts';
import type { Backend, Calls } from './service.ts';
import { containerStatus, sandboxAttributes, sandboxState, sandboxStatus } from './status.ts';
import { nanoseconds, required, verboseInfo } from './values.ts';

type SandboxCalls = Calls<
  `${'run' | 'stop' | 'remove' | 'list'}PodSandbox` | 'podSandboxStatus' | 'updatePodSandboxResources'
>;

/** An empty ID would be a prefix of every ID. */
export function sandboxId(request: { podSandboxId: string }): string {
  return required('pod_sandbox_id', request.podSandboxId);
}

export function sandboxCalls({ runtime }: Backend): SandboxCalls {
  return {
    async runPodSandbox(request) {
      const config = sandboxConfigFrom(request);
      return { podSandboxId: (await runtime().runSandbox(config)).id };
    },
    stopPodSandbox: (request) => runtime().stopSandbox(sandboxId(request)),
    removePodSandbox: (request) => runtime().removeSandbox(sandboxId(request)),

    podSandboxStatus(request) {
      const sandbox = runtime().getSandbox(sandboxId(request));
      return {
        status: sandboxStatus(sandbox),
        info: verboseInfo(request.verbose, { config: sandbox.config }),
        containersStatuses: selectContainers(runtime(), { podSandboxId: sandbox.id }).map(containerStatus),
        timestamp: nanoseconds(Date.now()),
      };
    },

    listPodSandbox: ({ filter }) => ({
      items: selectSandboxes(runtime(), filter).map((sandbox) => ({
        ...sandboxAttributes(sandbox),
        state: sandboxState(sandbox),
        createdAt: nanoseconds(sandbox.createdAt),
        runtimeHandler: sandbox.config.runtimeHandler,
      })),
    }),

    // Kubelet has resized the Pod's cgroup itself. The figures that it sends leave out containers that have no limit,
    // so they would be wrong as a limit on the whole sandbox.
    updatePodSandboxResources: (request) => void runtime().getSandbox(sandboxId(request)),
  };
}
