// Does for the local API what the scheduler and kubelet do for a cluster.
import type { Paths } from '../../../base/host/paths.ts';
import { Reflector } from '../../../client/cache/reflector.ts';
import type { Client } from '../../../client/client.ts';
import { EventRecorder } from '../../../client/events.ts';
import type { PodAccess } from '../../../client/pod-access.ts';
import { getHold } from '../../../kube/types/hold.ts';
import { NAMESPACES, PODS } from '../../../kube/types/types.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import { DEFAULT_ROTATION } from '../logs/log-files.ts';
import { inspectMachine } from '../machine.ts';
import { LOCAL_SCOPE } from '../worker/files.ts';
import { every, HOUSEKEEPING_MS, rotateLogs } from '../worker/housekeeping.ts';
import type { ClusterServices } from '../worker/types.ts';
import { podAccess } from './access.ts';
import { apiObjects } from './api-objects.ts';
import { apiTokens } from './api-tokens.ts';
import { Claims } from './claims.ts';
import { ImageCollector } from './image-collector.ts';
import { NodePods } from './node-pods.ts';
import { NodeRegistration } from './node.ts';
import { RootClaims } from './root-claims.ts';
import { machineIsStopping } from './shutdown.ts';

export interface AgentOptions {
  readonly client: Client;
  /** Has the scope `LOCAL_SCOPE` open. */
  readonly runtime: Runtime;
  readonly paths: Paths;
  readonly services?: ClusterServices;
  readonly onWarning: (error: unknown) => void;
}

export interface Agent extends PodAccess {
  /** Pods run on, unless the machine is shutting down: then they stop with their grace periods, until the next boot. */
  close(): Promise<void>;
}

const NODE_CHECK_MS = 10_000;
const IMAGE_CHECK_MS = 60_000;
/** A container can write hundreds of megabytes in a second, to the disk that all Pods share. */
const LOG_CHECK_MS = 1000;

/** Returns once the Node is registered, and the Pods of an earlier daemon are taken up. */
export async function startAgent({ client, runtime, paths, services, onWarning }: AgentOptions): Promise<Agent> {
  const watching = new AbortController();
  const watch = { signal: watching.signal, onError: onWarning };
  const machine = inspectMachine(paths.state);
  const recorderFor = (component: string): EventRecorder =>
    new EventRecorder(client, { component, host: machine.name, onError: onWarning });
  const events = { kubelet: recorderFor('kubelet'), scheduler: recorderFor('default-scheduler') };
  let pods: NodePods | undefined;
  try {
    const review = (): void => pods?.review();
    const [objects, node, namespaces, cache, images, claims] = await Promise.all([
      apiObjects(client, watch),
      NodeRegistration.open({ client, runtime, paths, machine, ...watch, onChange: review }),
      Reflector.open(client.resource(NAMESPACES), { ...watch, onChange: review }),
      Reflector.open(client.resource(PODS), { ...watch, onChange: (change) => pods?.changed(change) }),
      ImageCollector.open(runtime.images, paths),
      Claims.open(client, { ...watch, onChange: review }),
    ]);
    const host = {
      scope: LOCAL_SCOPE,
      runtime,
      paths,
      machine,
      objects,
      tokens: apiTokens(client),
      claims,
      rootClaims: new RootClaims(client),
      services,
      isHeld: (namespace: string) => getHold(namespaces.get(namespace)) !== undefined,
      rotation: DEFAULT_ROTATION,
      onWarning,
    };
    const own = new NodePods({ client, host, events, images, cache, namespaces, node, claims });
    pods = own;
    await own.takeUp();

    const chores = [
      every(HOUSEKEEPING_MS, () => own.housekeep(), onWarning),
      every(NODE_CHECK_MS, () => node.report(), onWarning),
      every(LOG_CHECK_MS, () => rotateLogs(host), onWarning),
      every(IMAGE_CHECK_MS, () => images.collect(runtime.listContainers(), cache.list()), onWarning),
    ];
    return {
      ...podAccess(host, (uid) => own.find(uid)),
      async close() {
        for (const end of chores) end();
        await own.close({ stopPods: await machineIsStopping() });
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
