// Does for the local API what the scheduler and kubelet do for a cluster.
import type { Paths } from '../../base/host/paths.ts';
import { Reflector } from '../../client/cache/reflector.ts';
import type { Client } from '../../client/client.ts';
import { EventRecorder } from '../../client/events.ts';
import type { PodAccess } from '../../client/pod-access.ts';
import { NAMESPACES, PODS } from '../../kube/types/core.ts';
import { getHold } from '../../kube/types/lxpod.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { Claims } from '../scheduler/volume-binding.ts';
import { apiObjects, apiTokens } from './api-sources.ts';
import { inspectNode, isHostShuttingDown } from './host/local-node.ts';
import { LOCAL_SCOPE } from './host/pod-files.ts';
import { ImageGcManager } from './image-gc.ts';
import { DEFAULT_ROTATION } from './logs/files.ts';
import { NodeStatusManager } from './node-status.ts';
import { createPodAccess } from './pod-access.ts';
import { PodManager } from './pod-manager.ts';
import { RootClaims } from './root-claims.ts';
import type { ClusterServices } from './worker/context.ts';
import { HOUSEKEEPING_PERIOD_MS, rotateLegacyLogs, runPeriodically } from './worker/housekeeping.ts';

export interface KubeletOptions {
  readonly client: Client;
  /** Has the scope `LOCAL_SCOPE` open. */
  readonly runtime: Runtime;
  readonly paths: Paths;
  readonly services?: ClusterServices;
  readonly onWarning: (error: unknown) => void;
}

export interface Kubelet extends PodAccess {
  /** Pods run on, unless the machine is shutting down: then they stop with their grace periods, until the next boot. */
  close(): Promise<void>;
}

const NODE_STATUS_PERIOD_MS = 10_000;
const IMAGE_GC_PERIOD_MS = 60_000;
/** A container can write hundreds of megabytes in a second, to the disk that all Pods share. */
const LOG_ROTATION_PERIOD_MS = 1000;

/** Returns once the Node is registered, and the Pods of an earlier daemon are taken up. */
export async function startKubelet({ client, runtime, paths, services, onWarning }: KubeletOptions): Promise<Kubelet> {
  const watching = new AbortController();
  const watch = { signal: watching.signal, onError: onWarning };
  const machine = inspectNode(paths.state);
  const recorderFor = (component: string): EventRecorder =>
    new EventRecorder(client, { component, host: machine.name, onError: onWarning });
  const events = { kubelet: recorderFor('kubelet'), scheduler: recorderFor('default-scheduler') };
  let pods: PodManager | undefined;
  try {
    const review = (): void => pods?.review();
    const [objects, node, namespaces, cache, images, claims] = await Promise.all([
      apiObjects(client, watch),
      NodeStatusManager.open({ client, runtime, paths, machine, ...watch, onChange: review }),
      Reflector.open(client.resource(NAMESPACES), { ...watch, onChange: review }),
      Reflector.open(client.resource(PODS), { ...watch, onChange: (change) => pods?.changed(change) }),
      ImageGcManager.open(runtime.images, paths),
      Claims.open(client, { ...watch, onChange: review }),
    ]);
    const host = {
      scope: LOCAL_SCOPE,
      runtime,
      paths,
      node: machine,
      objects,
      tokens: apiTokens(client),
      pvcs: claims,
      rootClaims: new RootClaims(client),
      services,
      isHeld: (namespace: string) => getHold(namespaces.get(namespace)) !== undefined,
      logRotation: DEFAULT_ROTATION,
      onWarning,
    };
    const own = new PodManager({ client, host, events, images, cache, namespaces, node, claims });
    pods = own;
    await own.takeUp();

    const chores = [
      runPeriodically(HOUSEKEEPING_PERIOD_MS, () => own.housekeep(), onWarning),
      runPeriodically(NODE_STATUS_PERIOD_MS, () => node.report(), onWarning),
      runPeriodically(LOG_ROTATION_PERIOD_MS, () => rotateLegacyLogs(host), onWarning),
      runPeriodically(
        IMAGE_GC_PERIOD_MS,
        () => images.garbageCollect(runtime.listContainers(), cache.list()),
        onWarning,
      ),
    ];
    return {
      ...createPodAccess(host, (uid) => own.find(uid)),
      async close() {
        for (const end of chores) end();
        await own.close({ stopPods: await isHostShuttingDown() });
        watching.abort();
        await Promise.all([events.kubelet.flush(), events.scheduler.flush()]);
      },
    };
  } catch (error) {
    watching.abort();
    await pods?.close({ stopPods: false });
    throw error;
  }
}
