// The runtime's entry point. It wires up `Runtime`, whose operations each have a file in this directory.
import { EventEmitter, setMaxListeners } from 'node:events';
import { errorMessage } from '../../base/errors.ts';
import { podPidsLimit } from '../cgroups/limits.ts';
import { defaultCgroupDriver } from '../cgroups/paths.ts';
import { CgroupTree } from '../cgroups/tree.ts';
import { Instances } from '../engine/instances.ts';
import type { Container, Runtime, RuntimeEvent, RuntimeStatus, Sandbox } from '../runtime.ts';
import { BUILT_START_LIBRARY, installHelper } from '../shim/helper.ts';
import { Spawner } from '../shim/spawner.ts';
import { SYSTEMD_HALT_SIGNAL } from '../spec/signals.ts';
import { type ContainerRecord, getRootKind, type SandboxRecord } from '../store/records.ts';
import { acquireScope, scopeStores } from '../store/scopes.ts';
import { attach } from './container-attach.ts';
import { createContainer } from './container-create.ts';
import { exec } from './container-exec.ts';
import { removeContainer, stopContainer } from './container-stop.ts';
import { startContainer } from './container-supervisor.ts';
import { reopenContainerLog, updateContainerResources, updateSandboxResources } from './container-update.ts';
import type { Context, RuntimeOptions } from './context.ts';
import { syncPauses } from './engine-pause.ts';
import { watchEngine } from './engine-watch.ts';
import { markDeadSandboxes, recover, Sweeper } from './recover.ts';
import { keepContainerRoot } from './root-keep.ts';
import { inspectRoot } from './root-source.ts';
import { CardMonitor } from './sandbox-card-monitor.ts';
import { checkNetwork } from './sandbox-network.ts';
import { portForward } from './sandbox-port-forward.ts';
import { runSandbox } from './sandbox-run.ts';
import { removeSandbox, stopSandbox } from './sandbox-stop.ts';
import { StatsCollector } from './stats.ts';

export type { RuntimeOptions } from './context.ts';

/** How often to look for dead pause processes and to retry failed removals. No event signals either. */
const HOUSEKEEPING_INTERVAL_MS = 3000;
const ENGINE_TIMEOUT_MS = 10_000;

/** Opens a scope and recovers its Pods. Throws `exists` if another process has it open. */
export async function openRuntime(options: RuntimeOptions): Promise<Runtime> {
  const cgroups = new CgroupTree();
  const podPids = podPidsLimit();
  const helperPath = await installHelper(options.paths);
  const startLibrary = await installHelper(options.paths, BUILT_START_LIBRARY);
  const scope = await acquireScope(options.paths, options.scope);
  const spawner = new Spawner(helperPath, scope.socket);
  const events = new EventEmitter<{ event: [RuntimeEvent] }>().setMaxListeners(0);
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const context: Context = {
    ...options,
    cgroupDriver: options.cgroupDriver ?? defaultCgroupDriver(),
    podPids,
    spawner,
    startLibrary,
    cgroups,
    instances: new Instances(options.engine),
    ...scopeStores(options.paths, options.scope),
    supervised: new Map(),
    closing: closing.signal,
    emit: (event) => void events.emit('event', event),
  };
  const stats = new StatsCollector(context);
  events.on('event', ({ type, containerId }) => type === 'deleted' && containerId && stats.forget(containerId));
  const cards = new CardMonitor(context);
  events.on('event', ({ type, sandboxId, containerId }) => {
    if (containerId && (type === 'stopped' || type === 'rebooted')) cards.restore(sandboxId);
  });
  const sweeper = new Sweeper(context);
  let housekeeping: NodeJS.Timeout | undefined;
  let watching: Promise<void> | undefined;

  const close = async (): Promise<void> => {
    clearInterval(housekeeping);
    await Promise.all([context.sandboxes.settled(), context.containers.settled()]);
    closing.abort();
    await Promise.all([...context.supervised.values()].map(({ exited }) => exited));
    await spawner.close();
    await scope.release();
  };
  await recover(context, sweeper).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  syncPauses(context);
  housekeeping = setInterval(() => {
    syncPauses(context);
    markDeadSandboxes(context);
    sweeper.sweep();
    cards.sync();
  }, HOUSEKEEPING_INTERVAL_MS).unref();

  const { sandboxes, containers } = context;
  return {
    images: options.images,
    cgroupDriver: context.cgroupDriver,
    status: () => getStatus(context),
    subscribe(listener) {
      events.on('event', listener);
      return () => void events.off('event', listener);
    },
    watchEngine: () => void (watching ??= watchEngine(context).catch(options.onWarning)),

    runSandbox: async (config) => toSandbox(await runSandbox(context, config)),
    stopSandbox: (id) => stopSandbox(context, id),
    removeSandbox: (id) => removeSandbox(context, id),
    getSandbox: (id) => toSandbox(sandboxes.get(id)),
    listSandboxes: () => sandboxes.list().flatMap((each) => (each.state === 'starting' ? [] : [toSandbox(each)])),
    sandboxStats: async (id) => stats.sandboxStats(id),
    updateSandboxResources: (id, limits) => updateSandboxResources(context, id, limits),
    portForward: (id, port) => portForward(context, id, port),

    createContainer: async (sandboxId, config) => toContainer(await createContainer(context, sandboxId, config)),
    startContainer: (id) => startContainer(context, id),
    stopContainer: (id, graceSeconds) => stopContainer(context, id, graceSeconds),
    removeContainer: (id) => removeContainer(context, id),
    getContainer: (id) => toContainer(containers.get(id)),
    listContainers: () => containers.list().flatMap((each) => (each.state === 'creating' ? [] : [toContainer(each)])),
    keepRoot: (id) => keepContainerRoot(context, id),
    inspectRoot: (config) => inspectRoot(context, config),
    containerStats: (id, options) => stats.containerStats(id, options),
    updateContainerResources: (id, resources) => updateContainerResources(context, id, resources),
    reopenContainerLog: (id) => reopenContainerLog(context, id),
    exec: (id, execOptions) => exec(context, id, execOptions),
    attach: (id, sessionOptions) => attach(context, id, sessionOptions),
    close,
  };
}

async function getStatus(context: Context): Promise<RuntimeStatus> {
  const { engine, instances } = context;
  const errorOf = (check: Promise<unknown>): Promise<string | undefined> => check.then(() => undefined, errorMessage);
  const engineCheck = engine.info(AbortSignal.timeout(ENGINE_TIMEOUT_MS)).then(() => instances.pool());
  const [engineError, networkError] = await Promise.all([errorOf(engineCheck), errorOf(checkNetwork(context))]);
  return { engineError, networkError };
}

function toSandbox({ id, config, createdAt, state, attached, cardState }: SandboxRecord): Sandbox {
  return { id, config, createdAt, ready: state === 'ready', ips: attached?.ips ?? [], cards: cardState?.statuses };
}

function toContainer(record: ContainerRecord): Container {
  const { id, sandboxId, config, instance, rootImage, imageId, imageRef, logPath, createdAt, user, exit } = record;
  const state = record.state === 'running' || record.state === 'exited' ? record.state : 'created';
  const { reboots = 0, rebooting = false, rebootedAt } = record;
  // Lists call this for every container. In Node.js 20, a literal that starts with a spread is many times slower.
  return {
    id,
    sandboxId,
    config,
    instance,
    rootImage,
    imageId,
    imageRef,
    logPath,
    createdAt,
    user,
    exit,
    state,
    paused: state === 'running' ? record.paused : undefined,
    root: getRootKind(record),
    system: record.command.boots || undefined,
    reboot: reboots ? { reboots, rebooting, rebootedAt } : undefined,
    stopSignal: record.command.stopSignal ?? SYSTEMD_HALT_SIGNAL,
    startedAt: state === 'created' ? undefined : record.startedAt,
  };
}
