// A sandbox is one pause process, which keeps alive the namespaces that the Pod's containers join.
//
// Unless the Pod has an `idMap`, its user namespace (see security/user-namespace.ts) gets its ID map when the first
// system container is created. The IPC namespace then stays with the host's users, because message queues reject
// unmapped users.
import { closeSync, readFileSync, writeFileSync } from 'node:fs';
import { LxpodError } from '../../base/errors.ts';
import { getProcessId, openProcessFile, type ProcessId } from '../../base/host/process.ts';
import { pauseCgroup, systemdScopeCommand } from '../cgroups/paths.ts';
import type { IdMap } from '../config.ts';
import { formatIdRanges, networkOwnerUid } from '../security/user-namespace.ts';
import { spawnHelper } from '../shim/helper.ts';
import { step, when } from '../shim/steps.ts';
import { getHostname, shmSteps } from '../spec/sandbox.ts';
import type { SandboxRecord } from '../store/records.ts';
import type { Context } from './context.ts';

const PAUSE_UID = 65_535;
/** For the pause process and the shims. The OOM killer must take a Pod's containers before it takes these. */
export const INFRA_OOM_SCORE_ADJ = -998;

export async function startPause(context: Context, sandbox: SandboxRecord): Promise<ProcessId> {
  const { config } = sandbox;
  const helper =
    context.cgroupDriver === 'systemd'
      ? spawnHelper([...systemdScopeCommand(sandbox.cgroup, context.podPids), context.spawner.helperPath, 'pause'])
      : await context.spawner.start('pause');
  try {
    // Once the helper runs a step, systemd has created the scope.
    await context.cgroups.create(pauseCgroup(sandbox.cgroup), helper, [
      step.tryWrite('/proc/self/oom_score_adj', INFRA_OOM_SCORE_ADJ),
      ...shmSteps(context.sandboxes.directoryOf(sandbox.id), config),
    ]);

    const owner = networkOwnerUid(sandbox);
    const ipcAndUts = [
      ...when(!config.hostIpc, step.unshare('ipc')),
      ...when(!config.hostNetwork, step.unshare('uts'), step.hostname(getHostname(config))),
    ];
    const [pid] = await helper.run([
      step.cgroups(context.cgroups.joinPaths(pauseCgroup(sandbox.cgroup))),
      step.detach({ pid: config.pid === 'pod' }),
      ...when(!config.idMap, ...ipcAndUts),
      ...(owner ? [step.newUserNamespace(owner)] : []),
    ]);
    const pause = getProcessId(Number(pid));
    if (!pause) throw new LxpodError('failed', "the Pod's pause process ended at once");
    if (config.idMap) writeIdMap(pause, config.idMap);
    await helper.run([
      ...when(config.idMap, ...ipcAndUts),
      ...when(!config.hostNetwork, step.unshare('net'), step.loopback()),
      step.pause(owner ? undefined : PAUSE_UID),
    ]);
    return { pid: pause.pid, startTicks: pause.startTicks };
  } finally {
    helper.close();
  }
}

/** Writes the ID map of the Pod's user namespace. The kernel allows that only once, so a later map must be the same. */
export function writeIdMap(pause: ProcessId, map: IdMap): void {
  for (const [file, ranges] of [['uid_map', map.uids] as const, ['gid_map', map.gids] as const]) {
    const fd = openProcessFile(pause, file, 'r+');
    if (fd === undefined) throw new LxpodError('wrong-state', "the Pod's sandbox has ended");
    try {
      const present = readFileSync(fd, 'utf8').match(/\d+/g);
      const desired = formatIdRanges(ranges);
      if (!present) writeFileSync(fd, desired);
      else if (String(present) !== String(desired.match(/\d+/g))) {
        throw new LxpodError('unsupported', 'the system containers of a Pod must all map their users in the same way', {
          hint: 'Use no profile with security.idmap.isolated; hostUsers: false gives a Pod users of its own.',
        });
      }
    } finally {
      closeSync(fd);
    }
  }
}
