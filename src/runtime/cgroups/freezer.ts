// Freezes, thaws and kills the processes of cgroups. `PodFreezer` says what backups rely on.
import { readFile, writeFile } from 'node:fs/promises';
import { waitUntil } from '../../base/concurrency.ts';
import { ignoring, LxpodError } from '../../base/errors.ts';
import { readSmallFile } from '../../base/host/files.ts';
import { signalPid } from '../../base/host/process.ts';
import { CgroupTree } from './tree.ts';

const FREEZE_TIMEOUT_MS = 30_000;
const FREEZERS = {
  1: {
    own: 'freezer.self_freezing',
    control: 'freezer.state',
    on: 'FROZEN',
    off: 'THAWED',
    state: 'freezer.state',
    done: /^FROZEN$/m,
  },
  2: { own: 'cgroup.freeze', control: 'cgroup.freeze', on: '1', off: '0', state: 'cgroup.events', done: /^frozen 1$/m },
} as const;

/** A Pod may end at any moment, and its cgroups go with it. */
const ignoreMissing = ignoring('ENOENT', 'ENODEV');

export async function freeze(cgroups: readonly string[]): Promise<void> {
  const tree = new CgroupTree();
  const { control, on, state, done } = FREEZERS[tree.version];
  const freezeOne = async (cgroup: string): Promise<boolean> => {
    const [controlFile, stateFile] = [tree.file(cgroup, control), tree.file(cgroup, state)];
    if (!controlFile || !stateFile)
      throw new LxpodError('unsupported', 'cannot freeze Pods: the freezer cgroup is not mounted');
    await writeFile(controlFile, on, { flag: 'r+' }).catch(ignoreMissing);
    const text = await readFile(stateFile, 'utf8').catch(ignoreMissing);
    return text === undefined || done.test(text);
  };
  if (await waitUntil(async () => (await Promise.all(cgroups.map(freezeOne))).every(Boolean), FREEZE_TIMEOUT_MS))
    return;
  const hint = 'A process may be stuck on a disk or on an NFS server.';
  throw new LxpodError('timeout', `the Pods did not stand still in ${FREEZE_TIMEOUT_MS / 1000} s`, { hint });
}

export async function thaw(cgroups: readonly string[]): Promise<void> {
  const tree = new CgroupTree();
  const { control, off } = FREEZERS[tree.version];
  for (const file of cgroups.flatMap((cgroup) => tree.file(cgroup, control) ?? [])) {
    await writeFile(file, off, { flag: 'r+' }).catch(ignoreMissing);
  }
}

/** Whether the cgroup itself has been told to freeze. A backup freezes a container's parent, which doesn't count. */
export function isFrozenItself(tree: CgroupTree, cgroup: string): boolean {
  const file = tree.file(cgroup, FREEZERS[tree.version].own);
  return file !== undefined && readSmallFile(file)?.trim() === '1';
}

export async function killAll(cgroups: readonly string[]): Promise<void> {
  const tree = new CgroupTree();
  for (const cgroup of cgroups) for (const pid of await tree.processes(cgroup)) signalPid(pid, 'SIGKILL');
}
