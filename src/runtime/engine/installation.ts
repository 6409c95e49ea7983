import { readlink } from 'node:fs/promises';
import { LxpodError } from '../../base/errors.ts';
import { getProcessId, type ProcessId, readProcessFile } from '../../base/host/process.ts';
import type { EngineKind } from './discover.ts';
import type { Engine } from './engine.ts';

/** How the running engine is laid out on this machine, which liblxc's hooks need to know. */
export interface Installation {
  readonly kind: EngineKind;
  readonly daemon: ProcessId;
  readonly version: string;
  readonly liblxcVersion: string;
  readonly program: string;
  readonly directory: string;
  /** Where it keeps an instance's `lxc.conf` and `lxc.log`, each in a folder with the instance's name. */
  readonly configDirectory: string;
  readonly logDirectory: string;
  /** What it must put before a path of the host: a snap has a root of its own. */
  readonly hostPrefix: string;
  /** This machine's name, if the engine is a cluster. */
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
