// Removes lxpod's own files from the state and run folders, and nothing else.
import { existsSync } from 'node:fs';
import { readdir, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { ignoring } from '../../../base/errors.ts';
import { removeIfEmpty } from '../../../base/host/files.ts';
import { removeTree } from '../../../base/host/mounts.ts';
import { isOwnFile, LAYER_NAME, POD_UID, RUNTIME_ID, SCOPE_NAME, SHORT_ID } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';

interface Entry {
  readonly name: string | RegExp;
  /** A further test, for a name that the user's file may have too. */
  readonly check?: (path: string) => boolean | Promise<boolean>;
  /** For a folder that may also hold the user's files. Without this, the entry goes with all that is in it. */
  readonly inside?: readonly Entry[];
}

const named = (...names: (string | RegExp)[]): Entry[] => names.map((name) => ({ name }));
const directory = (name: string | RegExp, inside: readonly Entry[]): Entry => ({ name, inside });
/** A record, and what a writer that was killed leaves of it. `name` is a regular expression. */
const record = (name: string): Entry[] => [
  { name: new RegExp(`^(${name})\\.json$`), check: isOwnFile },
  { name: new RegExp(`^(${name})\\.json\\.[0-9a-f]{8}\\.draft$`) },
];
const lock = (name: string | RegExp): Entry => ({ name, check: (path) => isOwnFile(path, /^\d*\n?$/) });

const UID = POD_UID.source.slice(1, -1);
const DRAFT = '(\\.[0-9a-f]{8}\\.draft)?';

const STATE: readonly Entry[] = [
  directory('api', [
    ...named(/^objects\.mdb((\.draft)?(-lock)?|\.\d{8}T\d{9}Z\.old)$/, 'last-write.json'),
    ...record('credentials|guarded|token-key|pod-certificates'),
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
  directory('journals', record('[a-z0-9-]+')),
  directory('networks', [
    {
      // The address leases of the CNI plugin host-local.
      ...directory(/./, named('lock', /^last_reserved_ip\.\d+$/, /^\d+(\.\d+){3}$/)),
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
  ...record('node|pulled-images'),
  {
    name: /^daemon\.log(\.1)?$/,
    check: (path) => isOwnFile(path, /^([\d-]{10}T[\d:.]{12}Z [A-Z ]{5} |lxpod: )/),
  },
];

const RUN: readonly Entry[] = [
  directory('containers', named(/^[0-9a-f]{16}$/)),
  directory('images', [lock(/^(catalog|trash|sha256:[0-9a-f]{64})\.lock$/), ...named(/^auth-[0-9a-f]{12}$/)]),
  directory('journals', [lock(/^[a-z0-9-]+\.lock$/), ...record('[a-z0-9-]+')]),
  directory('reservations', [lock('lock'), ...record(UID)]),
  ...named('empty-image', /^spawner-[0-9a-f]{16}$/),
  ...record('api-address|direct-start-(incus|lxd)|engine'),
  lock(/^(credentials|daemon|doctor|empty-image|nat|runs|start)\.lock$/),
  { name: /^(agent|api)\.sock$/, check: async (path) => (await stat(path)).isSocket() },
];

export async function hasState(paths: Paths): Promise<boolean> {
  return (await classify(paths.state, STATE)).own.length > 0;
}

/** Returns the paths that stay, as lxpod didn't make them. */
export async function removeFiles(paths: Paths): Promise<string[]> {
  // The two may be one folder.
  const found = await (paths.run === paths.state
    ? classify(paths.state, [...STATE, ...RUN])
    : classify(paths.run, RUN, await classify(paths.state, STATE)));
  for (const path of found.own) await removeTree(path);
  for (const path of found.directories.toSorted((a, b) => b.length - a.length)) await removeIfEmpty(path);
  return found.foreign.filter((path) => existsSync(path));
}

type Contents = Record<'own' | 'foreign' | 'directories', string[]>;

async function classify(
  directory: string,
  entries: readonly Entry[],
  found: Contents = { own: [], foreign: [], directories: [] },
): Promise<Contents> {
  const names = await readdir(directory).catch(ignoring('ENOENT', 'ENOTDIR'));
  found[names ? 'directories' : 'foreign'].push(directory);
  for (const name of names?.filter((each) => each !== 'lost+found') ?? []) {
    const path = join(directory, name);
    const matches = entries.filter((each) =>
      typeof each.name === 'string' ? each.name === name : each.name.test(name),
    );
    const inside = matches.flatMap((each) => each.inside ?? []);
    if (!matches[0] || (await matches[0].check?.(path)) === false) found.foreign.push(path);
    else if (inside.length > 0) await classify(path, inside, found);
    else found.own.push(path);
  }
  return found;
}
