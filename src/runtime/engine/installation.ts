import { readlink, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { getProcessId, type ProcessId, readProcessFile } from '../../base/host/process.ts';
import type { EngineKind } from './discover.ts';
import type { Engine } from './engine.ts';

/** Where the running engine keeps its files on this host. liblxc's hooks and the direct start need to know. */
export interface Installation {
  readonly kind: EngineKind;
  readonly daemon: ProcessId;
  readonly version: string;
  readonly liblxcVersion: string;
  readonly program: string;
  readonly directory: string;
  /** These two hold an instance's `lxc.conf` and `lxc.log`, each in a subdirectory with the instance's name. */
  readonly configDirectory: string;
  readonly logDirectory: string;
  /** The prefix by which the engine reaches the host's paths. It is set for a snap, which has its own root. */
  readonly hostPrefix: string;
  /** This host's member name, if the engine is clustered. */
  readonly member?: string;
}

export async function inspectInstallation(engine: Engine): Promise<Installation> {
  const { environment } = await engine.info();
  const { kind } = engine;
  const pid = environment.server_pid;
  const daemon = getProcessId(pid);
  const variables = readProcessFile(pid, 'environ')?.split('\0');
  if (!daemon || !variables) {
    throw new LxpodError('unavailable', `${engine.title} at ${engine.socket} does not run on this machine`);
  }
  const variable = (name: string): string | undefined =>
    variables.find((entry) => entry.startsWith(`${name}=`))?.slice(name.length + 1) || undefined;
  const own = variable(`${kind.toUpperCase()}_DIR`);
  const logDirectory = own ? `${own}/logs` : `/var/log/${kind}`;
  return {
    kind,
    daemon,
    version: environment.server_version,
    liblxcVersion: environment.driver_version,
    program:
      variable(`${kind.toUpperCase()}_EXEC_PATH`) ?? (await readlink(`/proc/${pid}/exe`)).replace(/ \(deleted\)$/, ''),
    directory: own ?? `/var/lib/${kind}`,
    configDirectory: kind === 'lxd' ? logDirectory : own ? `${own}/run` : '/run/incus',
    logDirectory,
    hostPrefix: variable('SNAP') ? '/var/lib/snapd/hostfs' : '',
    member: environment.server_clustered ? environment.server_name : undefined,
  };
}

type EngineLocation = Pick<Installation, 'daemon' | 'directory'>;

/** Returns a path in a pool, as the engine sees it. */
export function poolPath({ directory }: EngineLocation, pool: string, ...below: string[]): string {
  return join(directory, 'storage-pools', pool, ...below);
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

/** Whether the host sees the same directory at `path` as the engine does, and can therefore mount it in a container. */
export async function isVisibleToHost(location: EngineLocation, path: string): Promise<boolean> {
  const translated = await viaEngineNamespace(location, path);
  if (translated === path) return true;
  const [ours, theirs] = await Promise.all(
    [path, translated].map((each) => stat(each, { bigint: true }).catch(ignoring('ENOENT'))),
  );
  return ours?.dev === theirs?.dev && ours?.ino === theirs?.ino;
}
