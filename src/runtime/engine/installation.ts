import { existsSync } from 'node:fs';
import { readlink } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { getProcessId, type ProcessId, readProcessFile } from '../../base/host/process.ts';
import { DEFAULT_PROJECT, type EngineKind } from './discover.ts';
import type { Engine } from './engine.ts';
import { volumeProject } from './project.ts';

/** Where the running engine keeps its files on this host. liblxc's hooks and the direct start need to know. */
export interface Installation {
  readonly kind: EngineKind;
  readonly daemon: ProcessId;
  readonly version: string;
  readonly liblxcVersion: string;
  /** The daemon's own executable and environment, which together load the engine's liblxc. */
  readonly executable: string;
  readonly environment: readonly string[];
  /** The program that the engine has liblxc call when a container stops. */
  readonly hookProgram: string;
  readonly directory: string;
  /** These two hold an instance's `lxc.conf` and `lxc.log`, each in a subdirectory named by `instanceDirectoryName`. */
  readonly configDirectory: string;
  readonly logDirectory: string;
  /** The prefix by which the engine reaches the host's paths. It is set for a snap, which has its own root. */
  readonly hostPrefix: string;
  /** This host's member name, if the engine is clustered. */
  readonly member?: string;
  readonly project: string;
  /** The project that holds the custom volumes. It is `default` if `project` has none of its own. */
  readonly volumeProject: string;
}

export async function inspectInstallation(engine: Engine): Promise<Installation> {
  const { environment } = await engine.info();
  const { kind, project } = engine;
  const pid = environment.server_pid;
  const daemon = getProcessId(pid);
  const variables = readProcessFile(pid, 'environ')?.split('\0').filter(Boolean);
  if (!daemon || !variables) {
    throw new LxpodError('unavailable', `${engine.title} at ${engine.socket} does not run on this machine`);
  }
  const variable = (name: string): string | undefined =>
    variables.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1) || undefined;
  const own = variable(`${kind.toUpperCase()}_DIR`);
  const directory = resolve(own ?? `/var/lib/${kind}`);
  const logsInside = own !== undefined || (kind === 'incus' && hasMovedLogs(environment.server_version, directory));
  const logDirectory = logsInside ? `${directory}/logs` : `/var/log/${kind}`;
  const executable = (await readlink(`/proc/${pid}/exe`)).replace(/ \(deleted\)$/, '');
  const program = variable(`${kind.toUpperCase()}_EXEC_PATH`) ?? executable;
  const isSnap = variable('SNAP') !== undefined;
  return {
    kind,
    daemon,
    version: environment.server_version,
    liblxcVersion: environment.driver_version,
    executable,
    environment: variables,
    // A container outlives a refresh of the snap. Only the wrapper still runs after one that changes the base.
    hookProgram: isSnap ? program.replace(/\/sbin\/lxd$/, '/bin/lxd') : program,
    directory,
    configDirectory: kind === 'lxd' ? logDirectory : own ? `${directory}/run` : '/run/incus',
    logDirectory,
    hostPrefix: isSnap ? '/var/lib/snapd/hostfs' : '',
    member: environment.server_clustered ? environment.server_name : undefined,
    project,
    volumeProject: await volumeProject(engine),
  };
}

/** Since 6.23, Incus logs in its own directory, if that has a place for it. */
function hasMovedLogs(version: string, directory: string): boolean {
  return version.localeCompare('6.23', 'en', { numeric: true }) >= 0 && existsSync(`${directory}/logs`);
}

/** Returns an instance's name in liblxc, and on disk: under `containers`, in a pool, and among the logs. */
export function instanceDirectoryName({ project }: Pick<Installation, 'project'>, instance: string): string {
  return project === DEFAULT_PROJECT ? instance : `${project}_${instance}`;
}

/** Returns a custom volume's name in its pool, under `custom` and `custom-snapshots`. */
export function volumeDirectoryName(installation: Pick<Installation, 'volumeProject'>, volume: string): string {
  return `${installation.volumeProject}_${volume}`;
}

type EngineLocation = Pick<Installation, 'daemon' | 'directory'>;

/** Returns a path in a pool, as the engine sees it. */
export function poolPath({ directory }: EngineLocation, pool: string, ...below: string[]): string {
  return join(directory, 'storage-pools', pool, ...below);
}

/** Returns a path in an instance's directory, as the engine sees it. */
export function instancePath(installation: Installation, pool: string, instance: string, ...below: string[]): string {
  return poolPath(installation, pool, 'containers', instanceDirectoryName(installation, instance), ...below);
}

/**
 * Returns the path by which lxpod can read and write what the engine has at `path`. The two differ under LXD's snap,
 * which mounts its pools in its own mount namespace. The result is valid only until the engine restarts, so don't store
 * it. It may lead into that namespace, so don't resolve its links or use it as a mount's source.
 */
export async function viaEngineNamespace({ daemon }: EngineLocation, path: string): Promise<string> {
  const [own, engines] = await Promise.all([readlink('/proc/self/ns/mnt'), readlink(`/proc/${daemon.pid}/ns/mnt`)]);
  return own === engines ? path : `/proc/${daemon.pid}/root${path}`;
}
