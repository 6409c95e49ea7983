import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Logger } from 'pino';
import { hasCode, LxpodError } from '../../base/errors.ts';
import type { Paths } from '../../base/host/paths.ts';
import type { HostPort } from '../../base/net.ts';
import { tryLock } from '../../base/state/lock.ts';
import { VERSION } from '../../base/version.ts';
import { createCriServer } from '../../node/cri/server/server.ts';
import { openStreamServer, type StreamServerOptions } from '../../node/cri/server/stream-server.ts';
import type { EvictionConfig } from '../../node/kubelet/eviction/thresholds.ts';
import { defaultCgroupDriver } from '../../runtime/cgroups/paths.ts';
import type { Network } from '../../runtime/cni/types.ts';
import type { Engine } from '../../runtime/engine/engine.ts';
import { type ImagesOptions, openImages } from '../../runtime/image/open.ts';
import type { Runtime } from '../../runtime/runtime.ts';
import { openRuntime, type RuntimeOptions } from '../../runtime/service/open.ts';
import { useProject } from '../../runtime/service/project.ts';
import { type Component, Components } from './components.ts';
import { startLocalApi } from './local-api.ts';
import { logContainers, warningsTo } from './log.ts';
import { Metrics, serveMetrics } from './metrics.ts';
import { listenOnPrivateSocket } from './private-socket.ts';

interface DaemonOptions extends Pick<RuntimeOptions, 'cgroupDriver' | 'profiles' | 'allow'> {
  /** The runtime's name, as CRI reports it to the kubelet. */
  readonly name: string;
  readonly paths: Paths;
  readonly log: Logger;
  /** The path of the CRI socket. */
  readonly socket: string;
  readonly streaming: Omit<StreamServerOptions, 'onWarning'>;
  /** Where the local API is served over TLS, if not at the default address. */
  readonly apiAddress?: HostPort;
  /** Where the kubelet's server listens, if other machines should reach it too. */
  readonly kubeletAddress?: HostPort;
  /** Where the metrics are served without authentication. The local API always serves them. */
  readonly metricsAddress?: HostPort;
  readonly eviction: EvictionConfig;
  readonly findEngine: () => Promise<Engine>;
  readonly engineProject?: string;
  /** The network for the Pods that come through CRI. */
  readonly network: (engine: Engine) => Network;
  readonly onPodCidr?: (cidr: string) => void;
  readonly lxeNaming?: ImagesOptions['lxe'];
}

/** How long CRI calls in progress may still take when the daemon stops. */
const STOP_GRACE_MS = 5000;

/** Runs the daemon until SIGTERM or SIGINT, and then exits the process. Pods keep running. */
export async function runDaemon(options: DaemonOptions): Promise<never> {
  const { name, socket, log } = options;
  // The handlers stay installed, so that a second signal doesn't cut the shutdown short.
  const signalled = new Promise<string>((resolve) => process.on('SIGTERM', resolve).on('SIGINT', resolve));
  process.on('uncaughtExceptionMonitor', (err) => log.fatal({ err }, 'the daemon has crashed; its Pods run on'));
  const daemon = await startDaemon(options);
  log.info({ socket, version: VERSION }, `${name} is serving`);
  log.info({ signal: await signalled }, 'stopping; Pods run on');
  await daemon.close();
  // Exit explicitly: waiting out a container's grace period would keep the process alive. The next daemon takes that
  // over.
  process.exit(0);
}

/**
 * Starts the daemon's components: the CRI server for a cluster's kubelet, then the local API with all that runs on it.
 * If one fails, the others are stopped. Those that need the engine wait for it, and CRI's Status reports that
 * meanwhile.
 */
function startDaemon(options: DaemonOptions): Promise<Component> {
  const { name, paths, log, profiles, allow, onPodCidr } = options;
  const cgroupDriver = options.cgroupDriver ?? defaultCgroupDriver();
  const onWarning = warningsTo(log);

  return Components.start(log, async (components) => {
    components.add(await lockDaemon(paths));
    const metrics = components.add(new Metrics());
    if (options.metricsAddress) components.add(await serveMetrics(metrics, options.metricsAddress, onWarning));

    // The image store opens before the engine is found, as a kubelet asks for it first, and exits if it gets no answer.
    let images = openImages({ paths, lxe: options.lxeNaming });
    const isWrongSetting = (error: unknown): boolean => hasCode(error, 'invalid', 'wrong-state');
    const engine = await components.startWithRetry(async () => {
      const found = await useProject(await options.findEngine(), paths, options.engineProject);
      images = openImages({ paths, engine: found, lxe: options.lxeNaming });
      return found;
    }, isWrongSetting);

    const openScope = async (scope: string, network: Network): Promise<Runtime> => {
      const settings = { scope, paths, engine: engine(), images, network, cgroupDriver, profiles, allow, onWarning };
      const opened = await openRuntime({ ...settings, refusesPause: scope === 'cri' });
      logContainers(opened, log);
      return metrics.addRuntime(scope, opened);
    };
    const runtime = await components.startWithRetry(async () => {
      const opened = await openScope('cri', options.network(engine()));
      opened.watchEngine();
      return opened;
    });

    const streams = components.add(await openStreamServer({ ...options.streaming, onWarning }));
    const backend = { name, cgroupDriver, streams, onPodCidr, runtime, images: () => images };
    const cri = createCriServer(backend, log);
    components.add({ close: () => cri.close(STOP_GRACE_MS) });
    components.add(await listenOnPrivateSocket(options.socket, (socket) => cri.accept(socket), onWarning));

    await startLocalApi(components, {
      paths,
      engine,
      address: options.apiAddress,
      kubeletAddress: options.kubeletAddress,
      metrics,
      eviction: options.eviction,
      onWarning,
      openRuntime: openScope,
    });
  });
}

/** Takes the lock that allows one daemon on a host. The file holds the PID, for a second daemon's error message. */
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
