// Each run has a scope of its own. One that nobody holds was left by a run that was killed.
import { randomBytes } from 'node:crypto';
import { ignoring, LxpodError, errorMessage } from '../../../base/errors.ts';
import { removeIfEmpty } from '../../../base/host/files.ts';
import type { Paths } from '../../../base/host/paths.ts';
import {
  listPodDirectories,
  listScopeDirectories,
  removePod,
  scopeDirectory,
} from '../../../node/kubelet/host/pod-files.ts';
import type { Runtime } from '../../../runtime/runtime.ts';
import { listScopes, openRuntime, type RuntimeOptions } from '../../../runtime/service/open.ts';

const PREFIX = 'run-';

export function newScopeName(): string {
  return `${PREFIX}${randomBytes(6).toString('hex')}`;
}

/** Removes every Pod of a scope, and then the scope. After a failure, what is left stays listed for the next sweep. */
export async function removeScope(host: { runtime: Runtime; paths: Paths; scope: string }): Promise<void> {
  const { runtime, paths, scope } = host;
  try {
    const uids = new Set([
      ...runtime.listSandboxes().map(({ config }) => config.uid),
      ...(await listPodDirectories(paths, scope)),
    ]);
    const results = await Promise.allSettled([...uids].map((uid) => removePod(host, uid)));
    for (const result of results) if (result.status === 'rejected') throw result.reason;
    await removeIfEmpty(scopeDirectory(paths, scope));
  } finally {
    await runtime.close();
  }
}

/** Removes what killed runs have left. `options` are those of this run's own scope. */
export async function sweepScopes(options: RuntimeOptions): Promise<void> {
  const { paths, onWarning } = options;
  const sweep = async (scope: string): Promise<void> => {
    try {
      const runtime = await openRuntime({ ...options, scope }).catch(ignoring('exists'));
      if (runtime) await removeScope({ runtime, paths, scope });
    } catch (cause) {
      onWarning(new LxpodError('failed', `cannot remove what an earlier run left: ${errorMessage(cause)}`, { cause }));
    }
  };
  const scopes = new Set([...(await listScopes(paths)), ...(await listScopeDirectories(paths))]);
  await Promise.all([...scopes].filter((scope) => scope.startsWith(PREFIX) && scope !== options.scope).map(sweep));
}
