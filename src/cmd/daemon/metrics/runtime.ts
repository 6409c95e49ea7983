import { publishTiming, timed } from '../../../base/timings.ts';
import type { Exit, Runtime } from '../../../runtime/runtime.ts';

/** Wraps a runtime, and publishes how long its operations and its Pods' starts take. */
export function instrumentRuntime(scope: string, runtime: Runtime, onExit: (reason: Exit['reason']) => void): Runtime {
  /** When each sandbox was requested. An entry stays until the sandbox's first container runs. */
  const starting = new Map<string, number>();
  runtime.subscribe(({ type, sandboxId, containerId }) => {
    const startedAt = starting.get(sandboxId);
    if (containerId && type === 'started' && startedAt !== undefined) publishTiming('podStart', startedAt, { scope });
    if (type === (containerId ? 'started' : 'deleted')) starting.delete(sandboxId);
    if (containerId && type === 'stopped') onExit(runtime.getContainer(containerId).exit?.reason ?? 'Unknown');
  });
  const time = <T>(operation: string, task: () => Promise<T>): Promise<T> =>
    timed('runtime', (result) => ({ scope, operation, result }), task);

  return {
    ...runtime,
    async runSandbox(config) {
      const startedAt = performance.now();
      const sandbox = await time('run_sandbox', () => runtime.runSandbox(config));
      starting.set(sandbox.id, startedAt);
      return sandbox;
    },
    stopSandbox: (id) => time('stop_sandbox', () => runtime.stopSandbox(id)),
    removeSandbox: (id) => time('remove_sandbox', () => runtime.removeSandbox(id)),
    createContainer: (id, config) => time('create_container', () => runtime.createContainer(id, config)),
    startContainer: (id) => time('start_container', () => runtime.startContainer(id)),
    stopContainer: (id, grace) => time('stop_container', () => runtime.stopContainer(id, grace)),
    removeContainer: (id) => time('remove_container', () => runtime.removeContainer(id)),
    exec: (id, options) => time('exec', () => runtime.exec(id, options)),
  };
}
