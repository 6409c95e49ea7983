import { join } from 'node:path';
import { startBackupCleanup } from '../../addons/backup/cleanup.ts';
import { startBackupSchedules } from '../../addons/backup/schedule/start.ts';
import { startBuiltInOperator } from '../../addons/redis/built-in.ts';
import { type Authenticator, CONTROLLER_USER, nodeUser } from '../../apiserver/authn/user.ts';
import type { AdmissionPlugin } from '../../apiserver/registry/admission.ts';
import { openApiServer } from '../../apiserver/server/server.ts';
import { serveExternal, serveInCluster } from '../../apiserver/server/serving.ts';
import { clusterNetwork } from '../../base/cluster-network.ts';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import type { HostPort } from '../../base/net.ts';
import { areDeletionsHeld } from '../../base/state/deletion-hold.ts';
import { Client } from '../../client/client.ts';
import { Manager } from '../../client/controller/manager.ts';
import type { PodAccess } from '../../client/pod-access.ts';
import { apiSocket, unixTransport } from '../../client/transport.ts';
import { startControllers } from '../../controllers/controllers.ts';
import { Field } from '../../kube/machinery/field.ts';
import { getPodTemplate } from '../../kube/machinery/pod.ts';
import type { EvictionConfig } from '../../node/kubelet/eviction/thresholds.ts';
import { getNodeAddresses, inspectNode } from '../../node/kubelet/host/local-node.ts';
import { LOCAL_SCOPE } from '../../node/kubelet/host/pod-files.ts';
import { startKubelet } from '../../node/kubelet/kubelet.ts';
import type { KubeletPort } from '../../node/kubelet/server/port.ts';
import { ensureBridge } from '../../runtime/cni/bridge.ts';
import type { Network } from '../../runtime/cni/types.ts';
import type { Engine } from '../../runtime/engine/engine.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { openSnapshotService } from '../../runtime/service/snapshots.ts';
import { enginePools } from '../../runtime/storage/claim-volumes.ts';
import { ADDON_KINDS } from '../cli/addon-kinds.ts';
import { startClusterServices } from './cluster-services.ts';
import type { Components } from './components.ts';
import { openKubeletPort } from './kubelet-port.ts';
import type { Metrics } from './metrics.ts';
import { listenOnPrivateSocket } from './private-socket.ts';
import { collectStoreEvidence, storeDirectory } from './store-evidence.ts';

const KUBELET_USER_AGENT = 'lxpod-agent';

interface LocalApiOptions {
  readonly paths: Paths;
  readonly address?: HostPort;
  readonly kubeletAddress?: HostPort;
  readonly metrics: Metrics;
  readonly eviction: EvictionConfig;
  /** `engine` and `openRuntime` throw while no engine has been found. */
  readonly engine: () => Engine;
  readonly openRuntime: (scope: string, network: Network) => Promise<Runtime>;
  readonly onWarning: (error: unknown) => void;
}

/**
 * Starts what a cluster would have, for one host: the API server, the controllers, the proxy, DNS and the kubelet. The
 * API answers even while the kubelet can't start. The components stop in the reverse order.
 */
export async function startLocalApi(
  components: Components,
  { paths, address, kubeletAddress, metrics, eviction, engine, openRuntime, onWarning }: LocalApiOptions,
): Promise<void> {
  let kubelet = (): PodAccess => {
    throw new LxpodError('unavailable', 'the daemon is starting');
  };
  const pods = (): PodAccess => kubelet();
  const isHeld = (namespace: string): Promise<boolean> => areDeletionsHeld(paths, namespace);
  const api = components.add(
    await openApiServer({
      directory: storeDirectory(paths),
      evidence: await collectStoreEvidence(paths, engine),
      pods,
      addonKinds: ADDON_KINDS,
      admission: [warnWhileKubeletIsDown(pods)],
      metrics,
      onWarning,
    }),
  );
  metrics.addPods(() => api.registry.store.entries('pods').map(({ object }) => object));

  // The daemon's own components use a separate socket, so that the users' socket can wait until the Node is registered.
  // On it, the User-Agent decides whether a request runs as the node or as the controllers' account.
  const internalSocket = join(paths.run, 'agent.sock');
  const node = nodeUser(inspectNode(paths.state).name);
  const authenticate: Authenticator = ({ headers }) =>
    headers['user-agent'] === KUBELET_USER_AGENT ? node : CONTROLLER_USER;
  components.add(await listenOnPrivateSocket(internalSocket, (socket) => api.accept(socket, authenticate), onWarning));
  const clientNamed = (name: string): Client => new Client(unixTransport(internalSocket), { name });
  const client = clientNamed('lxpod-controller');
  // The root manager owns the informers, which every component shares through a child of it. The components that run
  // on the root itself stop after the kubelet, so that Pods keep their Services and names while a shutdown stops them.
  const manager = components.add(new Manager(client, onWarning));
  const dependencies = {
    ...api.controllerOptions,
    pools: enginePools(engine),
    areDeletionsHeld: isHeld,
    nodeAddresses: getNodeAddresses,
  };
  await startControllers(manager, 'cluster', dependencies);
  // With IPv6, the API and DNS listen at the bridge's address.
  const network = clusterNetwork();
  if (network.stacks.some(({ family }) => family === 'IPv6')) await ensureBridge(network).catch(onWarning);
  // Pods may already be running, and their permissions depend on the aggregated roles.
  components.add(await serveInCluster(api, onWarning));
  await startControllers(manager, 'deletion', dependencies);
  await startControllers(manager, 'services', dependencies);
  let kubeletPort: KubeletPort | undefined;
  const services = await startClusterServices(manager, paths, () => kubeletPort?.verify());
  const runtime = await components.startWithRetry(() => openRuntime(LOCAL_SCOPE, services.podNetwork));
  // `runtime` comes first in both: it throws while there is no engine, and only the kubelet would close the child manager.
  await components.startWithRetry(async () => {
    runtime();
    return (kubeletPort = await openKubeletPort(manager, { api, paths, address: kubeletAddress, pods }));
  });
  kubelet = await components.startWithRetry(() =>
    startKubelet({
      runtime: runtime(),
      pools: dependencies.pools,
      manager: manager.child(clientNamed(KUBELET_USER_AGENT)),
      paths,
      services,
      port: () => kubeletPort?.current() ?? 0,
      renderOperations: () => metrics.renderKubelet(),
      eviction,
    }),
  );
  // These controllers stop before the kubelet, so that they don't replace the Pods that a shutdown stops.
  const workloadManager = components.add(manager.child());
  await startControllers(workloadManager, 'workloads', dependencies);
  await startControllers(workloadManager, 'volumes', dependencies);
  await startBuiltInOperator(workloadManager);
  const snapshots = openSnapshotService(paths, LOCAL_SCOPE, engine);
  await startBackupCleanup(workloadManager, snapshots, paths);
  components.add(await serveExternal({ api, paths, address, onWarning }));
  components.add(await listenOnPrivateSocket(apiSocket(paths), (socket) => api.accept(socket), onWarning));
  // A scheduled backup uses the users' socket, also to roll back when the daemon stops.
  const scheduleOptions = { runtime: snapshots, paths, thresholds: eviction.thresholds };
  metrics.addGauges(components.add(await startBackupSchedules(manager.child(), scheduleOptions)).gauges);
  components.add({ close: async () => api.registry.webhookClient.hurry() });
}

/** An admission plugin that warns, on each write of a Pod or a workload, that Pods will stay Pending. */
function warnWhileKubeletIsDown(pods: () => PodAccess): AdmissionPlugin {
  return {
    validate({ object, subresource, warn }) {
      try {
        if (object && !subresource && getPodTemplate(new Field(object))) pods();
      } catch (error) {
        warn(`Pods cannot start yet: ${errorMessage(error)}`);
      }
    },
  };
}
