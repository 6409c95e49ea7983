import { EventEmitter, setMaxListeners } from 'node:events';
import { join } from 'node:path';
import { messageOf } from '../base/errors.ts';
import { podPidsLimit } from './cgroups/pids.ts';
import { defaultCgroupDriver } from './cgroups/placement.ts';
import { CgroupTree } from './cgroups/tree.ts';
import { attach } from './container/attach.ts';
import { createContainer } from './container/create.ts';
import { exec } from './container/exec.ts';
import { removeContainer } from './container/remove.ts';
import { startContainer } from './container/start.ts';
import { stopContainer } from './container/stop.ts';
import { reopenLog, updateResources, updateSandboxLimits } from './container/update.ts';
import type { Context, RuntimeOptions } from './context.ts';
import { Instances } from './instance/instances.ts';
import { noticeDeadHolders, recover } from './recover.ts';
import { Registry } from './registry.ts';
import { keepRoot } from './root/keep.ts';
import { inspectRoot } from './root/origin.ts';
import { dial } from './sandbox/dial.ts';
import { runSandbox } from './sandbox/run.ts';
import { removeSandbox, stopSandbox } from './sandbox/stop.ts';
import { takeScope } from './scopes.ts';
import { installNativeProgram } from './shim/install.ts';
import { Spawner } from './shim/spawner.ts';
import { Stats } from './stats.ts';
import { Sweeper } from './sweep.ts';
import type { Problems, Runtime, RuntimeEvent } from './types.ts';
import { containerView, sandboxView } from './views.ts';

export type { RuntimeOptions } from './context.ts';
export { listScopes } from './scopes.ts';

/** A holder has no socket that would tell of its end, and nothing tells that a failed removal would now succeed. */
const ROUND_MS = 3000;
const ENGINE_TIMEOUT_MS = 10_000;

/** Opens a scope and takes its Pods up again. Throws `exists` if another process has it open. */
export async function openRuntime(options: RuntimeOptions): Promise<Runtime> {
  const cgroups = new CgroupTree();
  const podPids = podPidsLimit();
  const native = await installNativeProgram(options.paths);
  const scope = await takeScope(options.paths, options.scope);
  const spawner = new Spawner(native, scope.socket);
  const events = new EventEmitter<{ event: [RuntimeEvent] }>().setMaxListeners(0);
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const context: Context = {
    ...options,
    cgroupDriver: options.cgroupDriver ?? defaultCgroupDriver(),
    podPids,
    spawner,
    cgroups,
    instances: new Instances(options.engine),
    sandboxes: new Registry('sandbox', join(scope.directory, 'sandboxes')),
    containers: new Registry('container', join(scope.directory, 'containers')),
    exits: new Map(),
    closing: closing.signal,
    emit: (event) => void events.emit('event', event),
  };
  const stats = new Stats(context);
  events.on('event', ({ type, containerId }) => type === 'deleted' && containerId && stats.forget(containerId));
  const sweeper = new Sweeper(context);
  let rounds: NodeJS.Timeout | undefined;

  const close = async (): Promise<void> => {
    clearInterval(rounds);
    await Promise.all([context.sandboxes.settled(), context.containers.settled()]);
    closing.abort();
    await Promise.all(context.exits.values());
    await spawner.close();
    await scope.release();
  };
  await recover(context, sweeper).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  rounds = setInterval(() => {
    noticeDeadHolders(context);
    sweeper.sweep();
  }, ROUND_MS).unref();

  const { sandboxes, containers } = context;
  return {
    images: options.images,
    cgroupDriver: context.cgroupDriver,
    problems: () => findProblems(context),
    subscribe(listener) {
      events.on('event', listener);
      return () => void events.off('event', listener);
    },

    runSandbox: async (config) => sandboxView(await runSandbox(context, config)),
    stopSandbox: (id) => stopSandbox(context, id),
    removeSandbox: (id) => removeSandbox(context, id),
    sandbox: (id) => sandboxView(sandboxes.get(id)),
    sandboxes: () => sandboxes.all().flatMap((each) => (each.state === 'starting' ? [] : [sandboxView(each)])),
    sandboxStats: async (id) => stats.ofSandbox(id),
    updateSandboxLimits: async (id, limits) => updateSandboxLimits(context, id, limits),
    dial: (id, port) => dial(context, id, port),

    createContainer: async (sandboxId, config) => containerView(await createContainer(context, sandboxId, config)),
    startContainer: async (id) => startContainer(context, id),
    stopContainer: (id, graceSeconds) => stopContainer(context, id, graceSeconds),
    removeContainer: (id) => removeContainer(context, id),
    container: (id) => containerView(containers.get(id)),
    containers: () => containers.all().flatMap((each) => (each.state === 'creating' ? [] : [containerView(each)])),
    keepRoot: async (id) => keepRoot(context, containers.get(id).id),
    inspectRoot: (config) => inspectRoot(context, config),
    containerStats: (id) => stats.ofContainer(id),
    updateResources: async (id, resources) => updateResources(context, id, resources),
    reopenLog: (id) => reopenLog(context, id),
    exec: (id, execOptions) => exec(context, id, execOptions),
    attach: (id, sessionOptions) => attach(context, id, sessionOptions),
    close,
  };
}

async function findProblems({ engine, instances, network }: Context): Promise<Problems> {
  const problemOf = (check: Promise<unknown>): Promise<string | undefined> => check.then(() => undefined, messageOf);
  const engineCheck = engine.info(AbortSignal.timeout(ENGINE_TIMEOUT_MS)).then(() => instances.pool());
  const [engineProblem, networkProblem] = await Promise.all([problemOf(engineCheck), problemOf(network.current())]);
  return { engine: engineProblem, network: networkProblem };
}
