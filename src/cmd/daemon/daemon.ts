import type { Logger } from 'pino';
import type { Address } from '../../apiserver/tls/address.ts';
import type { Paths } from '../../base/host/paths.ts';
import { createCriServer } from '../../node/cri/server.ts';
import { openStreamServer, type StreamServerOptions } from '../../node/cri/stream-server.ts';
import { defaultCgroupDriver } from '../../runtime/cgroups/paths.ts';
import { localNetwork } from '../../runtime/cni/networks.ts';
import type { Network } from '../../runtime/cni/types.ts';
import type { Engine } from '../../runtime/engine/engine.ts';
import { type ImagesOptions, openImages } from '../../runtime/image/open.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { openRuntime, type RuntimeOptions } from '../../runtime/service/open.ts';
import { lockDaemon } from './daemon-lock.ts';
import { startLocalApi } from './local-api.ts';
import { logContainers } from './log-containers.ts';
import { warningsTo } from './log.ts';
import { Metrics } from './metrics/metrics.ts';
import { serveMetrics } from './metrics/server.ts';
import { type Component, Components } from './parts.ts';
import { listenOnPrivateSocket } from './private-socket.ts';

export interface DaemonOptions extends Pick<RuntimeOptions, 'cgroupDriver' | 'profiles' | 'allow'> {
  /** What kubelet is told that the runtime is called. */
  readonly name: string;
  readonly paths: Paths;
  readonly log: Logger;
  readonly socket: string;
  readonly streaming: Omit<StreamServerOptions, 'onWarning'>;
  /** Where the local API is served over TLS, if not at the default address. */
  readonly apiAddress?: Address;
  /** Where the metrics are served to anyone. Without it, only the local API has them. */
  readonly metricsAddress?: Address;
  readonly findEngine: () => Promise<Engine>;
  /** The network of kubelet's Pods. */
  readonly network: (engine: Engine) => Network;
  readonly onPodCidr?: (cidr: string) => void;
  readonly lxeNaming?: ImagesOptions['lxe'];
}

/** How long calls that are under way may still take when the daemon stops. */
const STOP_GRACE_MS = 5000;

/** Starts every part, or none. Those that need the engine wait for it, and CRI's Status says so meanwhile. */
export function startDaemon(options: DaemonOptions): Promise<Component> {
  const { name, paths, log, profiles, allow, onPodCidr } = options;
  const cgroupDriver = options.cgroupDriver ?? defaultCgroupDriver();
  const onWarning = warningsTo(log);

  return Components.start(log, async (components) => {
    components.add(await lockDaemon(paths));
    const metrics = components.add(new Metrics());
    if (options.metricsAddress) components.add(await serveMetrics(metrics, options.metricsAddress, onWarning));

    // Kubelet asks about the image store before anything else, and exits if it gets no answer.
    let images = openImages({ paths, lxe: options.lxeNaming });
    const engine = await components.startWithRetry(async () => {
      const found = await options.findEngine();
      images = openImages({ paths, engine: found, lxe: options.lxeNaming });
      return found;
    });

    const openScope = async (scope: string, network: Network): Promise<Runtime> => {
      const settings = { scope, paths, engine: engine(), images, network, cgroupDriver, profiles, allow, onWarning };
      const opened = await openRuntime(settings);
      logContainers(opened, log);
      return metrics.addRuntime(scope, opened);
    };
    const runtime = await components.startWithRetry(async () => openScope('cri', options.network(engine())));

    const streams = components.add(await openStreamServer({ ...options.streaming, onWarning }));
    const backend = { name, cgroupDriver, streams, onPodCidr, runtime, images: () => images };
    const cri = createCriServer(backend, log);
    components.add({ close: () => cri.close(STOP_GRACE_MS) });
    components.add(await listenOnPrivateSocket(options.socket, (socket) => cri.accept(socket), onWarning));

    await startLocalApi(components, {
      paths,
      engine,
      address: options.apiAddress,
      metrics,
      onWarning,
      openRuntime: (scope) => openScope(scope, localNetwork(paths)),
    });
  });
}
