// The kubelet of the local API: it runs the API's Pods on this host. This file wires its parts together.
//
// A new Pod passes through the scheduler, `PodManager.admit`, a `ManagedPod` and its `PodWorker`, which calls the runtime.
// Under a real kubelet none of this runs; see ../cri instead.
import { ignoring } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { SINGLETON_KEY } from '../../client/controller/controller.ts';
import type { Manager } from '../../client/controller/manager.ts';
import type { Result } from '../../client/controller/work-queue.ts';
import type { PodAccess } from '../../client/pod-access.ts';
import { isPodTerminal, NAMESPACES, PERSISTENT_VOLUMES, PODS, PVCS } from '../../kube/types/core.ts';
import { getHold, MAC_SEED_ANNOTATION } from '../../kube/types/lxpod.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import type { Pools } from '../../runtime/volumes.ts';
import { VolumeBindings } from '../scheduler/filters.ts';
import { startScheduler } from '../scheduler/scheduler.ts';
import { createObjectSource, createPodApi } from './api-sources.ts';
import { DeviceManager } from './devices/manager.ts';
import { EvictionManager } from './eviction/manager.ts';
import { observeSignal } from './eviction/observe.ts';
import type { EvictionConfig } from './eviction/thresholds.ts';
import { inspectNode, isHostShuttingDown } from './host/local-node.ts';
import { LOCAL_SCOPE } from './host/pod-files.ts';
import { ImageGcManager } from './image-gc.ts';
import { DEFAULT_ROTATION, rotateLog } from './logs/files.ts';
import { startNodeStatus } from './node-status.ts';
import { createPodAccess } from './pod-access.ts';
import { PodManager } from './pod-manager.ts';
import type { ClusterServices, PodHost } from './worker/context.ts';
import { HOUSEKEEPING_PERIOD_MS } from './worker/pod-worker.ts';

interface KubeletOptions {
  /** A manager for the kubelet alone, which writes as the node. The kubelet closes it. */
  readonly manager: Manager;
  /** The runtime of the scope `LOCAL_SCOPE`. */
  readonly runtime: Runtime;
  readonly pools: Pools;
  readonly paths: Paths;
  readonly services: ClusterServices;
  /** Returns the port of the kubelet's server, for the Node's status. */
  readonly port: () => number;
  /** Renders the part of the kubelet's `/metrics` that the daemon counts. */
  readonly renderOperations: () => Promise<string>;
  readonly eviction: EvictionConfig;
}

interface Kubelet extends PodAccess {
  /** Pods keep running, unless the host is shutting down. Then they stop gracefully, and start again at the next boot. */
  close(): Promise<void>;
}

const IMAGE_GC_PERIOD_MS = 60_000;
/** This is short because a container can write hundreds of megabytes a second, to a disk that all Pods share. */
const LOG_ROTATION_PERIOD_MS = 1000;

/** Starts the kubelet and its scheduler. Resolves once the Node is registered and an earlier daemon's Pods are adopted. */
export async function startKubelet(options: KubeletOptions): Promise<Kubelet> {
  try {
    return await start(options);
  } catch (error) {
    await options.manager.close();
    throw error;
  }
}

async function start(options: KubeletOptions): Promise<Kubelet> {
  const { manager, runtime, paths, services, port, renderOperations, eviction: config } = options;
  const { client, onWarning } = manager;
  const [pods, namespaces, pvcs, pvs, objects, images] = await Promise.all([
    manager.informer(PODS),
    manager.informer(NAMESPACES),
    manager.informer(PVCS),
    manager.informer(PERSISTENT_VOLUMES),
    createObjectSource(manager),
    ImageGcManager.open(runtime.images, paths),
  ]);
  const volumes = new VolumeBindings(pvcs, pvs);
  const devices = await DeviceManager.open({
    paths,
    runtime,
    onChange() {
      nodeStatus.refresh();
      podManager.devicesChanged();
    },
    recordNodeEvent: (event) => nodeStatus.recordEvent(event),
    onWarning,
  });
  const host: PodHost = {
    scope: LOCAL_SCOPE,
    runtime,
    paths,
    node: inspectNode(paths.state),
    objects,
    api: createPodApi(client, volumes, options.pools),
    devices,
    services,
    isHeld: (namespace) => getHold(namespaces.get(namespace)) !== undefined,
    macSeedOf: (namespace) => namespaces.get(namespace)?.metadata?.annotations?.[MAC_SEED_ANNOTATION],
    logRotation: DEFAULT_ROTATION,
    onWarning,
  };
  const podManager = new PodManager({ manager, host, images, devices, pods, namespaces });
  const schedulerManager = manager.child();
  const eviction = new EvictionManager({
    config,
    host,
    observe: (signal) => observeSignal(signal, paths.state),
    activeWorkers: () => podManager.activeWorkers(),
    async reclaimDisk() {
      await podManager.removeEvictedPods();
      const unfinished = pods.list().filter((pod) => !isPodTerminal(pod));
      await images.garbageCollect(runtime.listContainers(), unfinished, { all: true });
    },
    recordNodeEvent: (event) => nodeStatus.recordEvent(event),
    onChange: () => nodeStatus.refresh(),
  });
  const nodeStatus = await startNodeStatus(manager, host, {
    thresholds: config.thresholds,
    getPressure: () => eviction.pressure,
    getDevices: () => devices.counts,
    kubeletPort: port,
    onSync: (node) => podManager.nodeChanged(node),
  });
  await podManager.adoptExistingPods();
  runtime.watchEngine();

  await startScheduler(schedulerManager, podManager, volumes);
  eviction.start(schedulerManager);
  const runPeriodically = (subject: string, periodMs: number, work: () => Promise<void>): void => {
    const reconcile = (): Promise<Result> => work().then(() => ({ requeueAfterMs: periodMs }));
    const backoff = { initialMs: periodMs, maxMs: periodMs };
    manager.controller({ subject, reconcile, backoff }).queue.add(SINGLETON_KEY);
  };
  const collectImages = (): Promise<void> => images.garbageCollect(runtime.listContainers(), pods.list());
  runPeriodically('tokens and storage limits', HOUSEKEEPING_PERIOD_MS, () => podManager.housekeep());
  runPeriodically('device plugins', HOUSEKEEPING_PERIOD_MS, () => devices.sync());
  runPeriodically('unused images', IMAGE_GC_PERIOD_MS, collectImages);
  manager.controller({ subject: 'logs', reconcile: () => rotateLegacyLogs(host) }).queue.add(SINGLETON_KEY);

  return {
    ...createPodAccess(host, podManager, renderOperations),
    async close() {
      // The scheduler may be waiting for a device plugin.
      await devices.close();
      // The scheduler and eviction stop next, so that no Pod arrives or is evicted while the workers close.
      await schedulerManager.close();
      await podManager.close({ stopPods: await isHostShuttingDown() });
      await manager.close();
    },
  };
}

/** Rotates the logs of containers from version 0.2.0, whose shims don't do it themselves, until none of them is left. */
async function rotateLegacyLogs({ runtime, logRotation, onWarning }: PodHost): Promise<Result> {
  const legacy = runtime.listContainers().filter(({ exit, config }) => !exit && !config.logRotation);
  for (const { id, state, logPath } of legacy) {
    const reopen = (): Promise<void> => runtime.reopenContainerLog(id).catch(ignoring('wrong-state', 'not-found'));
    if (state === 'running' && logPath) await rotateLog(logPath, logRotation, reopen).catch(onWarning);
  }
  return legacy.length > 0 ? { requeueAfterMs: LOG_ROTATION_PERIOD_MS } : {};
}
