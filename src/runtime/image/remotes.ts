import { readFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { ignoring, LxpodError, wrapError } from '../../base/errors.ts';
import type { EngineKind } from '../engine/discover.ts';
import { asObject, asString } from './manifest.ts';

/** A server of system images. */
export interface Remote {
  readonly server: string;
  readonly protocol: string;
  /** Where the client keeps the server's certificate, if it pinned one. */
  readonly certificateFile?: string;
  /** Translates the alias in an image's name to the server's own. */
  readonly translate?: (alias: string) => string;
}

export type Remotes = ReadonlyMap<string, Remote>;

const simpleStreams = (server: string): Remote => ({ server, protocol: 'simplestreams' });
const LINUX_CONTAINERS = 'https://images.linuxcontainers.org';

const BUILT_IN: Readonly<Record<EngineKind, Readonly<Record<string, Remote>>>> = {
  lxd: {
    images: simpleStreams('https://images.lxd.canonical.com'),
    ubuntu: simpleStreams('https://cloud-images.ubuntu.com/releases'),
    'ubuntu-daily': simpleStreams('https://cloud-images.ubuntu.com/daily'),
    'ubuntu-minimal': simpleStreams('https://cloud-images.ubuntu.com/minimal/releases'),
    'ubuntu-minimal-daily': simpleStreams('https://cloud-images.ubuntu.com/minimal/daily'),
  },
  incus: {
    images: simpleStreams(LINUX_CONTAINERS),
    // Incus has no `ubuntu` remote. This one makes `ubuntu/jammy` mean Ubuntu with cloud-init on either engine.
    ubuntu: { ...simpleStreams(LINUX_CONTAINERS), translate: (alias) => `ubuntu/${alias}/cloud` },
  },
};

/** Returns the files that the engine's client reads: the system-wide one, and the candidates for the user's own. */
function configFiles(kind: EngineKind, env: NodeJS.ProcessEnv): { system: string; user: string[] } {
  const prefix = kind.toUpperCase();
  const own = env[`${prefix}_CONF`];
  const defaults =
    kind === 'incus' ? ['.config/incus'] : ['snap/lxd/common/config', 'snap/lxd/current/.config/lxc', '.config/lxc'];
  const directories = own ? [own] : defaults.map((directory) => join(homedir(), directory));
  return {
    system: join(env[`${prefix}_GLOBAL_CONF`] || `/etc/${kind}`, 'config.yml'),
    user: directories.map((directory) => join(directory, 'config.yml')),
  };
}

/** Returns the built-in remotes and those in the client's config.yml. `file` replaces the search for the user's own. */
export async function readRemotes(kind: EngineKind, file?: string, env = process.env): Promise<Remotes> {
  const { system, user } = configFiles(kind, env);
  const remotes = new Map([...Object.entries(BUILT_IN[kind]), ...((await readConfig(system)) ?? [])]);
  let own: [string, Remote][] | undefined;
  for (const candidate of file ? [file] : user) own ??= await readConfig(candidate);
  if (file && !own) throw new LxpodError('invalid', `the remote configuration ${file} does not exist`);
  for (const [name, remote] of own ?? []) {
    // Older LXD clients stored this server, which no longer serves LXD.
    if (!(kind === 'lxd' && name === 'images' && remote.server === LINUX_CONTAINERS)) remotes.set(name, remote);
  }
  return remotes;
}

async function readConfig(file: string): Promise<[string, Remote][] | undefined> {
  const content = await readFile(file, 'utf8').catch(ignoring('ENOENT', 'EACCES'));
  if (content === undefined) return undefined;
  const { loadAll } = await import('js-yaml');
  let document: unknown;
  try {
    [document] = loadAll(content);
  } catch (cause) {
    throw wrapError('invalid', `cannot read the remotes in ${file}`, cause);
  }
  return Object.entries(asObject(asObject(document).remotes)).flatMap(([name, value]): [string, Remote][] => {
    const server = asString(asObject(value).addr);
    const protocol = asString(asObject(value).protocol);
    if (!server.startsWith('https://') || protocol === 'oci') return [];
    return [[name, { server, protocol, certificateFile: join(dirname(file), 'servercerts', `${name}.crt`) }]];
  });
}
