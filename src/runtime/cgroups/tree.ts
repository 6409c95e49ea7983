import { existsSync, readFileSync } from 'node:fs';
import { mkdir, readdir, readFile, rmdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { waitUntil } from '../../base/concurrency.ts';
import { hasCode, ignoring, LxpodError } from '../../base/errors.ts';
import { readSmallFile } from '../../base/host/files.ts';
import { signalPid } from '../../base/host/process.ts';
import type { HelperProcess } from '../shim/helper.ts';
import { step, type Step } from '../shim/steps.ts';

interface Hierarchy {
  readonly mount: string;
  /** A v1 hierarchy's mount options, which name its controllers. Undefined for the v2 hierarchy. */
  readonly controllers?: readonly string[];
}

const ROOT = '/sys/fs/cgroup';
const REMOVAL_TIMEOUT_MS = 20_000;
/** liblxc and systemd also remove cgroups, so any of them can vanish at any moment. */
const ignoreMissing = ignoring('ENOENT', 'ENODEV');

/** The host's cgroups, v1 or v2, like runc's `cgroups.Manager`. A path names one cgroup in every hierarchy. */
export class CgroupTree {
  /** It is 1 in the hybrid layout too, where a v2 hierarchy without controllers is mounted beside the v1 ones. */
  readonly version: 1 | 2;
  readonly #hierarchies: readonly Hierarchy[];
  /** The hierarchy in which processes are found and killed. */
  readonly #tracking: Hierarchy;
  #unifiedControllers: readonly string[] | undefined;

  constructor(mountTable: string = readFileSync('/proc/self/mounts', 'utf8')) {
    const byMount = new Map<string, Hierarchy>();
    for (const [, mount = '', type, options = ''] of mountTable.split('\n').map((line) => line.split(' '))) {
      if (mount !== ROOT && dirname(mount) !== ROOT) continue;
      if (type === 'cgroup2') byMount.set(mount, { mount });
      if (type === 'cgroup') byMount.set(mount, { mount, controllers: options.split(',') });
    }
    const unified = byMount.get(ROOT);
    this.version = unified ? 2 : 1;
    this.#hierarchies = unified ? [unified] : [...byMount.values()];
    const tracking = this.#hierarchies.find((each) => !each.controllers) ?? this.#findHierarchy('freezer');
    if (!tracking) throw new LxpodError('unavailable', `no cgroups are mounted at ${ROOT}`);
    this.#tracking = tracking;
  }

  /** Returns the path of a file such as `memory.max`, or undefined if cgroup v1 lacks its controller. */
  file(path: string, name: string): string | undefined {
    const hierarchy = this.version === 2 ? this.#tracking : this.#findHierarchy(name.split('.')[0] ?? '');
    return hierarchy && join(hierarchy.mount, path, name);
  }

  /** A kernel may be built or booted without a controller, and a container's host may withhold one. */
  hasController(name: string): boolean {
    if (this.version === 1) return this.#findHierarchy(name) !== undefined;
    this.#unifiedControllers ??= readSmallFile(`${ROOT}/cgroup.controllers`)?.split(/\s/) ?? [];
    return this.#unifiedControllers.includes(name);
  }

  /**
   * Creates a cgroup and its parents. Under v1 those are dozens of directories, so the native helper creates them, in
   * the same request as `extraSteps`.
   */
  async create(path: string, helper: HelperProcess, extraSteps: readonly Step[]): Promise<void> {
    await helper.run([...this.#hierarchies.map(({ mount }) => step.directory(join(mount, path))), ...extraSteps]);
    const cpuset = this.#findHierarchy('cpuset');
    if (cpuset) await initCpuset(join(cpuset.mount, path));
  }

  /** Creates a cgroup, unless it exists, in the hierarchy of one controller. */
  async createFor(controller: string, path: string): Promise<void> {
    const { mount } = this.#findHierarchy(controller) ?? this.#tracking;
    await mkdir(join(mount, path), { recursive: true });
  }

  /** Enables all controllers for a cgroup's children. The cgroup itself must hold no process. */
  async delegate(path: string): Promise<void> {
    if (this.version === 1) return;
    const directory = join(ROOT, path);
    const controllers = await readFile(`${directory}/cgroup.controllers`, 'utf8');
    await writeFile(`${directory}/cgroup.subtree_control`, controllers.replace(/\S+/g, '+$&'));
  }

  /** Enables the controllers that the host's init has left off at the root, as far as the kernel lets it. */
  async delegateRoot(): Promise<void> {
    if (this.version === 1) return;
    const list = (name: string): string[] => readSmallFile(`${ROOT}/cgroup.${name}`)?.match(/\S+/g) ?? [];
    const enabled = list('subtree_control');
    for (const name of list('controllers').filter((each) => !enabled.includes(each)))
      await writeFile(`${ROOT}/cgroup.subtree_control`, `+${name}`).catch(ignoring('EBUSY', 'EINVAL', 'ENOTSUP'));
  }

  /** Creates a child in the tracking hierarchy only. It has no limits, and just keeps a group of processes apart. */
  async createSubgroup(path: string): Promise<void> {
    await mkdir(join(this.#tracking.mount, path));
  }

  /** Removes such a child, unless it still holds a process. */
  async removeSubgroup(path: string): Promise<void> {
    await rmdir(join(this.#tracking.mount, path)).catch(ignoring('ENOENT', 'ENODEV', 'EBUSY'));
  }

  /** Returns the paths through which the native helper forks into a cgroup, or into a subgroup of it. */
  joinPaths(path: string, subgroup: string = path): string[] {
    return this.#hierarchies.flatMap((hierarchy) => {
      const directory = join(hierarchy.mount, hierarchy === this.#tracking ? subgroup : path);
      if (!hierarchy.controllers) return [directory];
      return existsSync(directory) ? [`${directory}/tasks`] : [];
    });
  }

  async list(): Promise<string[]> {
    const { mount } = this.#tracking;
    return (await listTree(mount)).map((directory) => directory.slice(mount.length));
  }

  /** Returns the only process of a newly created cgroup. */
  firstProcess(path: string): number | undefined {
    return Number.parseInt(readSmallFile(join(this.#tracking.mount, path, 'cgroup.procs')) ?? '') || undefined;
  }

  /** Lists the processes in a cgroup and its descendants. */
  async processes(path: string): Promise<number[]> {
    const directories = await listTree(join(this.#tracking.mount, path));
    const lists = await Promise.all(
      directories.map((directory) => readFile(`${directory}/cgroup.procs`, 'utf8').catch(ignoreMissing)),
    );
    // A process that this PID namespace can't see is listed as 0.
    return lists.flatMap((list) => list?.split('\n').map(Number) ?? []).filter((pid) => pid > 0);
  }

  /** Kills every process in a cgroup and its descendants, and waits until they are gone. */
  async kill(path: string): Promise<void> {
    const freezer = this.version === 1 ? this.file(path, 'freezer.state') : undefined;
    const emptied = await waitUntil(async () => {
      if ((await this.processes(path)).length === 0) return true;
      // Unlike single signals, cgroup.kill can't be outrun by a fork bomb. It needs Linux 5.14.
      await writeFile(join(this.#tracking.mount, path, 'cgroup.kill'), '1', { flag: 'r+' }).catch(() =>
        this.#killEach(path),
      );
      // Under v1, a frozen process doesn't die, and a descendant may have been frozen by itself.
      for (const directory of freezer ? await listTree(dirname(freezer)) : [])
        await writeFile(join(directory, 'freezer.state'), 'THAWED', { flag: 'r+' }).catch(ignoreMissing);
      return false;
    }, REMOVAL_TIMEOUT_MS);
    if (!emptied) throw new LxpodError('timeout', `processes in the cgroup ${path} did not end when they were killed`);
  }

  /** Kills a cgroup's processes, and removes it with its descendants. */
  async remove(path: string): Promise<void> {
    const removed = await waitUntil(async () => {
      await this.kill(path);
      const results = await Promise.all(this.#hierarchies.map(({ mount }) => tryRemoveTree(join(mount, path))));
      return results.every(Boolean);
    }, REMOVAL_TIMEOUT_MS);
    if (!removed) throw new LxpodError('timeout', `the cgroup ${path} is still in use`);
  }

  /** Freezes the cgroup first, so that no PID can be reused between the listing and the signal. */
  async #killEach(path: string): Promise<void> {
    const [file, frozen, thawed] = this.#tracking.controllers
      ? ['freezer.state', 'FROZEN', 'THAWED']
      : ['cgroup.freeze', '1', '0'];
    const set = (state: string): Promise<unknown> =>
      writeFile(join(this.#tracking.mount, path, file), state, { flag: 'r+' }).catch(ignoreMissing);
    await set(frozen);
    try {
      for (const pid of await this.processes(path)) signalPid(pid, 'SIGKILL');
    } finally {
      await set(thawed);
    }
  }

  #findHierarchy(controller: string): Hierarchy | undefined {
    return this.#hierarchies.find((each) => each.controllers?.includes(controller));
  }
}

/** A new v1 cpuset accepts no process until it has CPUs and memory, which it inherits only with `clone_children`. */
async function initCpuset(directory: string): Promise<void> {
  if (readFileSync(`${directory}/cpuset.mems`, 'utf8').trim()) return;
  const parent = dirname(directory);
  await initCpuset(parent);
  await writeFile(`${directory}/cgroup.clone_children`, '1');
  for (const name of ['cpuset.cpus', 'cpuset.mems'])
    await writeFile(`${directory}/${name}`, readFileSync(`${parent}/${name}`));
}

/** Lists a directory and its descendants, the deepest first. */
async function listTree(directory: string): Promise<string[]> {
  const entries = await readdir(directory, { withFileTypes: true }).catch(ignoreMissing);
  if (!entries) return [];
  const below = entries.filter((entry) => entry.isDirectory()).map((entry) => listTree(join(directory, entry.name)));
  return [...(await Promise.all(below)).flat(), directory];
}

async function tryRemoveTree(top: string): Promise<boolean> {
  try {
    for (const directory of await listTree(top)) await rmdir(directory).catch(ignoreMissing);
    return true;
  } catch (error) {
    if (hasCode(error, 'EBUSY')) return false;
    throw error;
  }
}
