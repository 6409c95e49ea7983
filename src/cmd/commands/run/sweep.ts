// How a run marks what it owns, so that the next run can remove it if this one is killed.
//
// A direct run keeps its Pods in a runtime scope of its own, `run-ID`. A run through the API annotates its objects with
// its ID, and has the file `runs/ID` in the state directory. A run locks its scope or its file for as long as it lives,
// so one that can be locked is a killed run's.
import { randomBytes } from 'node:crypto';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { errorMessage, ignoring } from '../../../base/errors.ts';
import { removeIfEmpty } from '../../../base/host/files.ts';
import { listMatching, SHORT_ID } from '../../../base/host/own-files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { tryLock, withLock } from '../../../base/state/lock.ts';
import {
  listPodDirectories,
  listScopeDirectories,
  removePod,
  scopeDirectory,
} from '../../../node/kubelet/host/pod-files.ts';
import { localNetwork } from '../../../runtime/service/local-network.ts';
import type { Network } from '../../../runtime/cni/types.ts';
import { openImages } from '../../../runtime/image/open.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import { openRuntime } from '../../../runtime/service/open.ts';
import { listScopes } from '../../../runtime/store/scopes.ts';
import type { RunContext } from './backend.ts';

/** A runtime scope that is open, and therefore locked. */
interface OpenScope {
  readonly scope: string;
  readonly runtime: Runtime;
  readonly paths: Paths;
}

/** The locked file of a run through the API. */
interface RunLock {
  readonly id: string;
  /** Runs `removeObjects` and unlocks. If that fails, the file stays, so that the next sweep tries again. */
  release(removeObjects: () => Promise<void>): Promise<void>;
}

type RemoveObjects = (runId: string) => Promise<void>;

const SCOPE_PREFIX = 'run-';

const newRunId = (): string => randomBytes(6).toString('hex');
const runsDirectory = (paths: Paths): string => join(paths.state, 'runs');

/** Removes what killed runs of either kind have left. A failure is only a warning, and the next run tries again. */
export async function sweepKilledRuns(context: RunContext, removeObjects: RemoveObjects): Promise<void> {
  const warn = (cause: unknown): void =>
    context.output.note(`cannot remove what an earlier run left: ${errorMessage(cause)}`);
  await Promise.all([sweepScopes(context, warn), sweepRunLocks(context.paths, removeObjects).catch(warn)]);
}

async function sweepScopes(context: RunContext, warn: (error: unknown) => void): Promise<void> {
  const { paths } = context;
  const all = await Promise.all([listScopes(paths), listScopeDirectories(paths)]);
  const scopes = [...new Set(all.flat())].filter((scope) => scope.startsWith(SCOPE_PREFIX));
  // Without an engine nothing can be removed, and the back end reports the reason.
  if (scopes.length === 0 || !(await context.engine.catch(() => undefined))) return;
  const sweep = async (scope: string): Promise<void> => {
    const abandoned = await openScope(context, localNetwork(paths, { onWarning: context.output.note }), scope).catch(
      ignoring('exists'),
    );
    if (abandoned) await removeScope(abandoned);
  };
  await Promise.all(scopes.map((scope) => sweep(scope).catch(warn)));
}

async function sweepRunLocks(paths: Paths, removeObjects: RemoveObjects): Promise<void> {
  const listRuns = (): Promise<string[]> => listMatching(runsDirectory(paths), SHORT_ID);
  if ((await listRuns()).length === 0) return;
  await withRunsLock(paths, async () => {
    for (const id of await listRuns()) await (await tryLockRun(paths, id))?.release(() => removeObjects(id));
  });
}

/** Opens a new scope, or the named one. It throws `exists` if another process has that open. */
export async function openScope(
  context: RunContext,
  network: Network,
  scope = `${SCOPE_PREFIX}${newRunId()}`,
): Promise<OpenScope> {
  const { paths, output } = context;
  const engine = await context.engine;
  const images = openImages({ paths, engine });
  const runtime = await openRuntime({ scope, paths, engine, images, network, onWarning: output.note });
  return { scope, runtime, paths };
}

/** Removes every Pod of a scope, and closes it. After a failure the scope stays listed, for the next sweep. */
export async function removeScope(opened: OpenScope): Promise<void> {
  const { runtime, paths, scope } = opened;
  try {
    const uids = new Set([
      ...runtime.listSandboxes().map(({ config }) => config.uid),
      ...(await listPodDirectories(paths, scope)),
    ]);
    const results = await Promise.allSettled([...uids].map((uid) => removePod(opened, uid)));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    await removeIfEmpty(scopeDirectory(paths, scope));
  } finally {
    await runtime.close();
  }
}

export async function lockNewRun(paths: Paths): Promise<RunLock> {
  return (await withRunsLock(paths, () => tryLockRun(paths, newRunId()))) ?? lockNewRun(paths);
}

/** This lock makes a run wait for another's sweep, and keeps a sweep away from a file that is created but not yet locked. */
function withRunsLock<T>(paths: Paths, work: () => Promise<T>): Promise<T> {
  return withLock(join(paths.run, 'runs.lock'), {}, work);
}

async function tryLockRun(paths: Paths, id: string): Promise<RunLock | undefined> {
  const file = join(runsDirectory(paths), id);
  const lock = await tryLock(file);
  if (!lock) return undefined;
  return {
    id,
    async release(removeObjects) {
      try {
        await removeObjects();
        await rm(file, { force: true });
      } finally {
        await lock.release();
      }
    },
  };
}
