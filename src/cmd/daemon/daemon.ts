import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Logger } from 'pino';

import type { Address } from '../../apiserver/server/address.ts';
import { hasCode, LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import { tryLock } from '../../base/state/lock.ts';
import { VERSION } from '../../base/version.ts';
import { createCriServer } from '../../node/cri/server/server.ts';
import { openStreamServer, type StreamServerOptions } from '../../node/cri/server/stream-server.ts';
import { defaultCgroupDriver } from '../../runtime/cgroups/paths.ts';
import { localNetwork } from '../../runtime/cni/networks.ts';
import type { Network } from '../../runtime/cni/types.ts';
import type { Engine } from '../../runtime/engine/engine.ts';
import { type ImagesOptions, openImages } from '../../runtime/image/open.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { openRuntime, type RuntimeOptions } from '../../runtime/service/open.ts';
import { type Component, Components } from './components.ts';
import { startLocalApi } from './local-api.ts';
import { logContainers } from './log-containers.ts';
import { warningsTo } from './log.ts';
import { Metrics } from './metrics/metrics.ts';
import { serveMetrics } from './metrics/server.ts';
import { listenOnPrivateSocket } from './private-socket.ts';

/** Runs the daemon until SIGTERM or SIGINT, and ends the process. Pods run on. */
export async function runDaemon(options: DaemonOptions): Promise<never> {
  const { name, socket, log } = options;
  // The handlers stay, so that a second signal doesn't cut the stop short.
  const signalled = new Promise<string>((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  process.on('uncaughtExceptionMonitor', (err) => log.fatal({ err }, 'the daemon has crashed; its Pods run on'));
  const daemon = await startDaemon(options);
  log.info({ socket, version: VERSION }, `${name} is serving`);
  log.info({ signal: await signalled }, 'stopping; Pods run on');
  await daemon.close();
  // A container that is within its grace period would keep the process up. The next daemon takes it over.
  process.exit(0);
}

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

/** Makes this process the machine's one daemon. The lock's file names it, for the message that another one gives. */
export async function lockDaemon(paths: Paths): Promise<Component> {
  const path = join(paths.run, 'daemon.lock');
  const lock = await tryLock(path).catch((cause: unknown) => {
    if (!hasCode(cause, 'EACCES')) throw cause;
    throw new LxpodError('failed', `the daemon may not write to ${paths.run}`, { hint: 'Run it as root.', cause });
  });
  if (!lock) {
    const pid = (await readFile(path, 'utf8')).trim();
    throw new LxpodError('exists', `a daemon is running already${pid && `, as process ${pid}`}`, {
      hint: 'Stop that one first. Its Pods run on meanwhile.',
    });
  }
  await writeFile(path, `${process.pid}\n`);
  return { close: () => lock.release() };
}
