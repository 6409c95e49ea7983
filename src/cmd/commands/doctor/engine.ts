// The checks of LXD or Incus.
import { existsSync } from 'node:fs';
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { readSmallFile } from '../../../base/host/files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { readProcessFile } from '../../../base/host/process.ts';
import { findProgram } from '../../../base/host/program.ts';
import { DEFAULT_PROJECT, ENGINE_KINDS } from '../../../runtime/engine/discover.ts';
import { type Engine, findEngine } from '../../../runtime/engine/engine.ts';
import { inspectInstallation } from '../../../runtime/engine/installation.ts';
import { readDirectStartProbe } from '../../../runtime/service/instance-start.ts';
import { chooseProject } from '../../../runtime/service/project.ts';
import type { EngineFlags } from '../../cli/flags.ts';
import { type Distribution, INIT_ENGINE } from './distribution.ts';
import { type DoctorResult, fail, ok, skip, warn } from './result.ts';

const SNAP = '/snap/bin/lxd';
/** Where packages put each engine's daemon. Ubuntu's /usr/sbin/lxd is not one: it installs the snap. */
const DAEMONS = {
  incus: ['/usr/libexec/incus/incusd', '/usr/lib/incus/incusd', '/opt/incus/bin/incusd'],
  lxd: ['/usr/bin/lxd', '/etc/init.d/lxd', SNAP],
};

const IDS_PER_CONTAINER = 65536;

export async function checkEngine(
  { engine: kind, engineProject }: EngineFlags,
  paths: Paths,
  distribution: Distribution,
): Promise<{ engine?: Engine; result: DoctorResult }> {
  try {
    const engine = await chooseProject(await findEngine(kind), paths, engineProject);
    const { server_version: version, driver_version: liblxc } = (await engine.info()).environment;
    const project = engine.project === DEFAULT_PROJECT ? '' : `, in the project ${engine.project}`;
    const detail = `${engine.title} ${version} at ${engine.socket}${project}, with liblxc ${liblxc.split(' ')[0]}`;
    return { engine, result: ok(detail) };
  } catch (error) {
    if (error instanceof LxpodError && hasCode(error.cause, 'EACCES')) return { result: skip('needs root') };
    if (error instanceof LxpodError && hasCode(error, 'invalid', 'wrong-state'))
      return { result: fail(error.message, error.hint) };
    const kinds = hasCode(error, 'unavailable') ? (kind ? [kind] : ENGINE_KINDS) : [];
    const installed = kinds.find((each) => DAEMONS[each].some(existsSync) || findProgram(`${each}d`));
    if (!installed) return { result: fail(errorMessage(error), distribution.installEngine(kind)) };
    const isSnap = installed === 'lxd' && existsSync(SNAP);
    return {
      result: fail(errorMessage(error), isSnap ? 'snap start --enable lxd' : distribution.startEngine(installed)),
    };
  }
}

export async function checkStoragePool(engine: Engine): Promise<DoctorResult> {
  const pools = await engine.call<{ name: string; driver: string }[] | null>('GET', '/1.0/storage-pools?recursion=1');
  if (pools?.length) return ok(pools.map(({ name, driver }) => `${name} (${driver})`).join(', '));
  return fail(`${engine.title} has no storage pool`, INIT_ENGINE[engine.kind]);
}

/** The daemon's own mounts are read, because the snap has its lxcfs in a mount namespace of its own. */
export async function checkLxcfs(engine: Engine, distribution: Distribution): Promise<DoctorResult> {
  const { daemon } = await inspectInstallation(engine);
  if (readProcessFile(daemon.pid, 'mounts')?.includes(' fuse.lxcfs '))
    return ok('system containers see their own limits');
  const fix = findProgram('lxcfs') ? 'start the service lxcfs' : distribution.install('lxcfs');
  return warn("it isn't running, so `free`, `top` and `uptime` in a system container show the host's figures", fix);
}

/** Containers start directly or through the engine's API. Both work, so neither is a warning. */
export async function checkStart(paths: Paths, engine: Engine): Promise<DoctorResult> {
  const result = await readDirectStartProbe(paths, await inspectInstallation(engine));
  if (!result) return skip('no container has started yet');
  if (!result.obstacle) return ok("OCI containers start directly, through the engine's liblxc");
  const detail = `containers start through ${engine.title}'s API, which is slower: ${result.obstacle}`;
  return ok(detail);
}

export function checkSubordinateIds(engine: Engine, distribution: Distribution): DoctorResult {
  // Without newuidmap, and inside its snap, an engine picks a range by itself.
  if (engine.socket.includes('/snap/') || !findProgram('newuidmap')) return ok(`${engine.title} has its own`);
  const andRestart = (edit: string): string =>
    distribution.thenRestartEngine(distribution.editSubordinateIds(edit), engine.kind);
  /** The line numbers of root's further ranges, by file. */
  const surplus = new Map<string, number[]>();
  const lacking = [];
  for (const file of ['/etc/subuid', '/etc/subgid']) {
    const text = readSmallFile(file);
    if (text === undefined) continue;
    const sizes = text.split('\n').map((line) => Number(/^(?:root|0):\d+:(\d+)/.exec(line)?.[1]));
    const [first, ...others] = sizes.flatMap((size, index) => (size >= IDS_PER_CONTAINER ? [index + 1] : []));
    if (!first) lacking.push(file);
    if (others.length > 0) surplus.set(file, others);
  }
  if (lacking.length > 0) {
    return warn(
      `root has no range of ${IDS_PER_CONTAINER} IDs in ${lacking.join(' and ')}, which system containers need`,
      andRestart(`echo root:1000000:1000000000 | tee -a ${lacking.join(' ')}`),
    );
  }
  if (surplus.size === 0) return ok('root has a range for unprivileged containers');
  const cause = `root has more than one range in ${[...surplus.keys()].join(' and ')}, as when LXD is installed after Incus`;
  // The fix keeps the first range, which existing containers use.
  const edits = [...surplus].map(([file, lines]) => `sed -i '${lines.map((line) => `${line}d`).join('; ')}' ${file}`);
  const fix = edits.join(' && ');
  return engine.kind === 'incus'
    ? fail(`${cause}, so Incus can start no unprivileged container`, andRestart(fix))
    : warn(
        `${cause}. LXD uses the first, but Incus could start no unprivileged container`,
        distribution.editSubordinateIds(fix),
      );
}
