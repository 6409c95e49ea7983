// Removes lxpod's own files from the state and run directories, and no others. Every name that lxpod gives a file there
// must be listed below, or a reset leaves the file behind. test/unit/cmd/reset.test.ts checks the top level.
import { existsSync } from 'node:fs';
import { readdir, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { removeIfEmpty } from '../../../base/host/files.ts';
import { removeTree } from '../../../base/host/mounts.ts';
import { isOwnFile, LAYER_NAME, POD_UID, RUNTIME_ID, SCOPE_NAME, SHORT_ID } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { isDeadSocket } from '../../../base/host/unix-socket.ts';
import { readCheckpoint } from '../../../node/kubelet/devices/checkpoint.ts';
import { RegistrationSocket } from '../../../node/kubelet/devices/socket.ts';

/** A kind of file or directory that lxpod creates. */
interface Entry {
  readonly name: string | RegExp;
  /** A further test of the file, for a name that a user's file might have too. */
  readonly check?: (path: string) => boolean | Promise<boolean>;
  /** The entries of a directory that may also hold a user's files. Without this, it is removed with all its content. */
  readonly inside?: readonly Entry[];
}

const named = (...names: (string | RegExp)[]): Entry[] => names.map((name) => ({ name }));
const directory = (name: string | RegExp, inside: readonly Entry[]): Entry => ({ name, inside });
/** A JSON record, and the draft that a killed writer leaves behind. `name` is a regular expression. */
const record = (name: string): Entry[] => [
  { name: new RegExp(`^(${name})\\.json$`), check: isOwnFile },
  { name: new RegExp(`^(${name})\\.json\\.[0-9a-f]{8}\\.draft$`) },
];
const lock = (name: string | RegExp): Entry => ({ name, check: (path) => isOwnFile(path, /^\d*\n?$/) });

const UID = POD_UID.source.slice(1, -1);
const DRAFT = '(\\.[0-9a-f]{8}\\.draft)?';

export const STATE_ENTRIES: readonly Entry[] = [
  directory('api', [
    ...named(/^objects\.mdb((\.draft)?(-lock)?|\.\d{8}T\d{9}Z\.old)$/, 'last-write.json'),
    ...record('credentials|guarded|token-key|pod-certificates|client-certificates'),
    lock('owner.lock'),
  ]),
  directory('bin', named(new RegExp(`^lxpod-[0-9a-f]{16}${DRAFT}$`))),
  directory('images', [
    ...record('catalog|catalog-copy'),
    ...named('reserve'),
    directory('layers', named(LAYER_NAME)),
    directory('leases', named(new RegExp(`^([0-9a-f]{64}(-\\d+)?|work-[0-9a-f]{12})\\.json${DRAFT}$`))),
    directory(/^(work|trash)$/, named(SHORT_ID)),
  ]),
  directory('journals', record('[a-z0-9-]+|ALL')),
  directory('networks', [
    {
      // The address leases of the CNI plugin host-local.
      ...directory(
        /./,
        named('lock', /^last_reserved_ip\.\d+$/, /^\d+(\.\d+){3}$/, /^[0-9a-f]{0,4}(:[0-9a-f]{0,4}){2,7}$/),
      ),
      check: (path) => existsSync(join(path, 'lock')),
    },
  ]),
  directory('pods', [directory(SCOPE_NAME, named(POD_UID))]),
  directory('runs', [lock(SHORT_ID)]),
  directory('runtime', [
    directory(SCOPE_NAME, [lock('lock'), directory(/^(sandboxes|containers)$/, named(RUNTIME_ID))]),
    directory(/^\.[0-9a-f]{16}$/, [lock('lock')]),
  ]),
  directory('seeds', named(new RegExp(`^${UID}\\..+\\.\\d+\\.json${DRAFT}$`))),
  ...named('doctor-self-test'),
  ...record('device-plugins|engine-projects|mac-seed|network-policies|node|pulled-images'),
  {
    name: /^daemon\.log(\.1)?$/,
    check: (path) => isOwnFile(path, /^([\d-]{10}T[\d:.]{12}Z [A-Z ]{5} |lxpod: )/),
  },
];

export const RUN_ENTRIES: readonly Entry[] = [
  directory('containers', named(/^[0-9a-f]{16}$/)),
  directory('endpoints', [lock('lock'), ...record('[0-9a-f]{64}')]),
  directory('images', [lock(/^(catalog|trash|sha256:[0-9a-f]{64})\.lock$/), ...named(/^auth-[0-9a-f]{12}$/)]),
  directory('journals', [lock(/^([a-z0-9-]+|ALL|HOST)\.lock$/), ...record('[a-z0-9-]+|ALL')]),
  directory('reservations', [lock('lock'), ...record(UID)]),
  ...named('empty-image', /^spawner-[0-9a-f]{16}$/),
  ...record('api-address|direct-start-(incus|lxd)|dns|engine|network-policies'),
  ...named(new RegExp(`^lxpod-dns\\.cjs${DRAFT}$`)),
  lock(/^(cards|credentials|daemon|doctor|empty-image|nat|runs|start)\.lock$/),
  { name: /^((agent|api|dns)\.sock|dns\.sock\.draft)$/, check: async (path) => (await stat(path)).isSocket() },
];

export const matches = ({ name }: Entry, text: string): boolean =>
  typeof name === 'string' ? name === text : name.test(text);

export async function hasState(paths: Paths): Promise<boolean> {
  return (await classify(paths.state, STATE_ENTRIES)).own.length > 0;
}

/** Returns the paths that stay because lxpod didn't create them. */
export async function removeFiles(paths: Paths): Promise<string[]> {
  // The two may be the same directory.
  const found = await (paths.run === paths.state
    ? classify(paths.state, [...STATE_ENTRIES, ...RUN_ENTRIES])
    : classify(paths.run, RUN_ENTRIES, await classify(paths.state, STATE_ENTRIES)));
  for (const path of found.own) await removeTree(path);
  for (const path of found.directories.toSorted((a, b) => b.length - a.length)) await removeIfEmpty(path);
  return found.foreign.filter((path) => existsSync(path));
}

type Contents = Record<'own' | 'foreign' | 'directories', string[]>;

/** Walks a directory, and sorts its paths into `found`: lxpod's files, other files, and the directories visited. */
async function classify(
  directory: string,
  entries: readonly Entry[],
  found: Contents = { own: [], foreign: [], directories: [] },
): Promise<Contents> {
  const names = await readdir(directory).catch(ignoring('ENOENT', 'ENOTDIR'));
  found[names ? 'directories' : 'foreign'].push(directory);
  for (const name of names?.filter((each) => each !== 'lost+found') ?? []) {
    const path = join(directory, name);
    const matching = entries.filter((entry) => matches(entry, name));
    const inside = matching.flatMap((each) => each.inside ?? []);
    if (!matching[0] || (await matching[0].check?.(path)) === false) found.foreign.push(path);
    else if (inside.length > 0) await classify(path, inside, found);
    else found.own.push(path);
  }
  return found;
}

/** Removes the sockets of CRI and for device plugins, which lie outside the run directory, unless they are in use. */
export async function removeDeadSockets(paths: Paths): Promise<void> {
  for (const socket of [`${paths.run}.sock`, '/run/lxe.sock']) if (await isDeadSocket(socket)) await rm(socket);
  const checkpoint = await readCheckpoint(paths).catch(ignoring('unsupported'));
  await new RegistrationSocket().removeLeftovers(checkpoint?.createdDirectory);
}
