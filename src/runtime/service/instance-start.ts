// The two ways to have liblxc start an instance. Both leave lxpod's init waiting at the start barrier.
//
// The engine's API works everywhere. The direct start calls the engine's liblxc itself, which takes a fraction of the
// time and memory, but relies on the engine's internals. So the first container after each start of the engine is a
// probe: it is started directly, and the engine must then list it as running. Its command hasn't run yet, so it can
// still be started the other way.
import { mkdirSync, readdirSync, readlinkSync, rmSync, writeFileSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { settleAll, waitUntil } from '../../base/concurrency.ts';
import { errorMessage, hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import { readSmallFile } from '../../base/host/files.ts';
import type { Paths } from '../../base/host/paths.ts';
import { getProcessId, isAlive, type ProcessId } from '../../base/host/process.ts';
import { stdoutOrThrow } from '../../base/host/program.ts';
import { readRecord, writeRecord } from '../../base/state/record.ts';
import { VERSION } from '../../base/version.ts';
import { ensureRootDirectory } from '../engine/empty-image.ts';
import { type Installation, instanceDirectoryName } from '../engine/installation.ts';
import { logLxc, standaloneLxc } from '../engine/lxc-config.ts';
import { decodeFileContent, step, when } from '../shim/steps.ts';
import { containerPaths } from '../store/container-paths.ts';
import type { ContainerProcesses, ContainerRecord } from '../store/records.ts';
import type { Context } from './context.ts';

/** The outcome of the probe, which is stored for one run of the engine's daemon. */
interface DirectStartProbe {
  readonly daemon: ProcessId;
  /** lxpod's own. Another version may start containers in another way. */
  readonly version: string;
  /** Why the direct start is not used. Undefined if it is used. The key is stored, so it keeps this name. */
  readonly obstacle?: string;
}

const PROBE_FORMAT = 2;
const MONITOR_TIMEOUT_MS = 30_000;

interface StartOptions {
  readonly container: ContainerRecord;
  readonly engine: Installation;
  /** Resolves when the engine has created the instance. */
  readonly instanceCreated: Promise<void>;
}

export async function startInstance(
  context: Context,
  container: ContainerRecord,
  instanceCreated: Promise<void>,
): Promise<ContainerProcesses> {
  const engine = await context.instances.installation();
  const start = { container, engine, instanceCreated };
  const { rawLxc, cgroups } = container;
  const probe = await readDirectStartProbe(context.paths, engine);
  if (rawLxc === undefined || probe?.obstacle) return startThroughEngine(context, start);
  if (probe) return startDirectly(context, start);

  const path = probePath(context.paths, engine);
  const saveProbe = (obstacle?: string): Promise<void> =>
    writeRecord(path, PROBE_FORMAT, { daemon: engine.daemon, version: VERSION, obstacle }).catch(context.onWarning);
  try {
    const processes = await probeDirectStart(context, start);
    await saveProbe();
    return processes;
  } catch (error) {
    // A host failure says nothing about the direct start, so the next container repeats the probe.
    if (isHostFailure(error)) throw error;
    await context.cgroups.kill(cgroups.inner);
    const isMonitorGone = async (): Promise<boolean> => (await context.cgroups.processes(cgroups.monitor)).length === 0;
    await waitUntil(isMonitorGone, MONITOR_TIMEOUT_MS);
    // If this fails too, the container is at fault, and the probe has no outcome yet.
    const processes = await startThroughEngine(context, start);
    await saveProbe(errorMessage(error));
    return processes;
  }
}

/** Whether the host is at fault, and not the container. The engine and liblxc report a full disk only as text. */
export function isHostFailure(error: unknown): boolean {
  return hasCode(error, 'unavailable', 'EDQUOT') || /no space left on device|disk is full/i.test(errorMessage(error));
}

/** Returns undefined until the direct start has been probed with this run of the engine. */
export async function readDirectStartProbe(paths: Paths, engine: Installation): Promise<DirectStartProbe | undefined> {
  const { daemon } = engine;
  if (process.env.LXPOD_START === 'engine')
    return { daemon, version: VERSION, obstacle: 'LXPOD_START is set to "engine"' };
  const path = probePath(paths, engine);
  const probe = await readRecord<DirectStartProbe>(path, PROBE_FORMAT).catch(ignoring('invalid', 'unsupported'));
  return probe?.version === VERSION && probe.daemon.pid === daemon.pid && isAlive(probe.daemon) ? probe : undefined;
}

function probePath(paths: Paths, engine: Installation): string {
  return join(paths.run, `direct-start-${engine.kind}.json`);
}

async function probeDirectStart(context: Context, start: StartOptions): Promise<ContainerProcesses> {
  const processes = await startDirectly(context, start);
  const log = await readFile(processes.lxcLog, 'utf8');
  if (!log.includes(' INFO ')) throw new LxpodError('unsupported', 'liblxc does not log how a container ends');
  const { status, pid } = await context.instances.state(start.container);
  if (status === 'Running' && pid === processes.init.pid) return processes;
  throw new LxpodError('unsupported', `the engine lists a container that was started directly as ${status}`);
}

/** liblxc's files stay outside the engine's directories for the instance, which the engine empties at creation. */
async function startDirectly(context: Context, options: StartOptions): Promise<ContainerProcesses> {
  const { container, engine, instanceCreated } = options;
  const name = instanceDirectoryName(engine, container.instance);
  const { lxcConfig, lxcLog } = containerPaths(context, container.id);
  const config = standaloneLxc(container.rawLxc ?? '');
  writeFileSync(lxcConfig, logLxc(engine.hostPrefix + lxcLog) + config);
  const started = callLiblxc(context, engine, name, lxcConfig);
  const configWritten = instanceCreated.then(async () => {
    // The engine's own exec and file commands read the configuration from there.
    for (const directory of [engine.configDirectory, engine.logDirectory])
      mkdirSync(join(directory, name), { recursive: true, mode: 0o700 });
    writeFileSync(join(engine.configDirectory, name, 'lxc.conf'), config, { mode: 0o640 });
    await ensureRootDirectory(engine, container.instance);
  });
  await settleAll(withLxcLogError(started, container.instance, lxcLog), configWritten);
  return findProcesses(context, options);
}

/**
 * Runs native/preload/start.c in the engine's executable. Like the engine's own monitors, it gets the daemon's
 * environment, which the hooks need too, and under the snap the daemon's root.
 */
async function callLiblxc(context: Context, engine: Installation, name: string, config: string): Promise<void> {
  const { executable, directory, hostPrefix } = engine;
  const command = [executable, '--version', name, join(directory, 'containers'), hostPrefix + config];
  const inherited = engine.environment.filter((entry) => !entry.startsWith('LD_PRELOAD='));
  const [status, stdout, stderr] = await context.spawner.runSteps([
    ...when(hostPrefix, step.target(engine.daemon), step.enter('mnt')),
    step.capture(''),
    step.exec(command, [...inherited, `LD_PRELOAD=${hostPrefix}${context.startLibrary}`]),
  ]);
  const result = { status: Number(status), stdout: decodeFileContent(stdout), stderr: decodeFileContent(stderr) };
  if (stdoutOrThrow('the direct start', result))
    throw new LxpodError('unsupported', `${executable} did not load lxpod's library. ${result.stderr}`.trim());
}

async function startThroughEngine(context: Context, options: StartOptions): Promise<ContainerProcesses> {
  const { container, engine } = options;
  const { instance } = container;
  await options.instanceCreated;
  const lxcLog = join(engine.logDirectory, instanceDirectoryName(engine, instance), 'lxc.log');
  await withStartPermit(context, container, () =>
    withLxcLogError(context.instances.start(container), instance, lxcLog).catch((error: unknown) => {
      // A user's `start` may have come first, and used the permit. It leads to the same barrier.
      if (!/is already running/.test(errorMessage(error))) throw error;
    }),
  );
  return findProcesses(context, options);
}

/** Lets the engine start the instance once while `work` runs. `work` gets a function that tells whether it has. */
export async function withStartPermit<T>(
  context: Context,
  { id }: ContainerRecord,
  work: (isUsed: () => boolean) => Promise<T>,
): Promise<T> {
  const { startPermit } = containerPaths(context, id);
  writeFileSync(startPermit, `${process.pid}\n`);
  try {
    return await work(() => readSmallFile(startPermit) === '');
  } finally {
    rmSync(startPermit, { force: true });
  }
}

/** Both ways report only that the start failed, so this rethrows with the first error in liblxc's log. */
async function withLxcLogError(start: Promise<unknown>, instance: string, lxcLog: string): Promise<void> {
  try {
    await start;
  } catch (cause) {
    const reason = / ERROR +\S+ - \S+ - (.*)/.exec(await readFile(lxcLog, 'utf8').catch(() => ''))?.[1];
    throw reason ? new LxpodError('failed', `liblxc cannot start ${instance}: ${reason}`, { cause }) : cause;
  }
}

function findProcesses(context: Context, { container, engine }: StartOptions): ContainerProcesses {
  const { cgroups, instance } = container;
  const pid = context.cgroups.firstProcess(cgroups.inner);
  const init = pid === undefined ? undefined : getProcessId(pid);
  const parent = init && getProcessId(init.parent);
  // Reading both again proves that neither PID was reused meanwhile.
  const isStable =
    init && context.cgroups.firstProcess(cgroups.inner) === pid && getProcessId(init.pid)?.parent === init.parent;
  const monitor = isStable ? parent : undefined;
  if (!init || !monitor)
    throw new LxpodError('failed', `the first process of ${instance} ended before it ran its command`);
  const lxcLog = findLxcLog(monitor, engine);
  if (!lxcLog)
    throw new LxpodError('failed', `liblxc keeps no log for ${instance}, so its exit code could not be known`);
  const toRecord = (id: ProcessId): ProcessId => ({ pid: id.pid, startTicks: id.startTicks });
  return { init: toRecord(init), monitor: toRecord(monitor), lxcLog };
}

/** Finds the log among the monitor's open files. Low descriptors are tried first, because liblxc opens its log early. */
function findLxcLog({ pid }: ProcessId, { hostPrefix }: Installation): string | undefined {
  const fds = readdirSync(`/proc/${pid}/fd`).map(Number);
  for (const fd of fds.sort((a, b) => a - b)) {
    try {
      const path = readlinkSync(`/proc/${pid}/fd/${fd}`);
      if (path.endsWith('/lxc.log')) return path.startsWith(hostPrefix) ? path.slice(hostPrefix.length) : path;
    } catch {
      // The descriptor has just been closed.
    }
  }
  return undefined;
}
