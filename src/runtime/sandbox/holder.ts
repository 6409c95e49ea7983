// A sandbox is one process, the holder, in the namespaces that the Pod's containers join.
//
// Its user namespace, if it has one (see network-owner.ts), gets its IDs mapped when the first system container is made.
// The IPC namespace stays with the host's users: message queues refuse users whom theirs doesn't map.
import { closeSync, readFileSync, writeFileSync } from 'node:fs';
import { LxpodError } from '../../base/errors.ts';
import { identify, isAlive, openProcessFile, type ProcessId } from '../../base/host/process-id.ts';
import { holderCgroup, scopeCommand } from '../cgroups/placement.ts';
import type { IdMap } from '../config.ts';
import type { Context } from '../context.ts';
import { formatRanges } from '../id-map.ts';
import type { SandboxRecord } from '../records.ts';
import { startNative } from '../shim/process.ts';
import { step, when } from '../shim/steps.ts';
import { hostnameOf, shmSteps } from './files.ts';
import { ownerUidOf } from './network-owner.ts';

const HOLDER_UID = 65_535;
/** A Pod must lose its containers to the out-of-memory killer before it loses these processes. */
export const HELPER_OOM_SCORE = -998;

export async function startHolder(context: Context, sandbox: SandboxRecord): Promise<ProcessId> {
  const { config } = sandbox;
  const native =
    context.cgroupDriver === 'systemd'
      ? startNative([...scopeCommand(sandbox.cgroup, context.podPids), context.spawner.program, 'holder'])
      : await context.spawner.start('holder');
  try {
    // By the time that it takes a step, systemd has made the scope.
    await context.cgroups.create(holderCgroup(sandbox.cgroup), native, [
      step.tryWrite('/proc/self/oom_score_adj', HELPER_OOM_SCORE),
      ...shmSteps(context, sandbox),
    ]);

    const owner = ownerUidOf(sandbox);
    const ipcAndName = [
      ...when(!config.hostIpc, step.unshare('ipc')),
      ...when(!config.hostNetwork, step.unshare('uts'), step.hostname(hostnameOf(config))),
    ];
    const [pid] = await native.run([
      step.cgroups(context.cgroups.entrances(holderCgroup(sandbox.cgroup))),
      step.detach({ pid: config.pid === 'pod' }),
      ...when(!config.idMap, ...ipcAndName),
      ...(owner ? [step.newUserNamespace(owner)] : []),
    ]);
    const holder = identify(Number(pid));
    if (!holder) throw new LxpodError('failed', "the Pod's holder ended at once");
    if (config.idMap) mapUsers(holder, config.idMap);
    await native.run([
      ...when(config.idMap, ...ipcAndName),
      ...when(!config.hostNetwork, step.unshare('net'), step.loopback()),
      step.hold(owner ? undefined : HOLDER_UID),
    ]);
    return { pid: holder.pid, startTicks: holder.startTicks };
  } finally {
    native.close();
  }
}

/** Maps the IDs of the Pod's user namespace, which can be done only once. */
export function mapUsers(holder: ProcessId, map: IdMap): void {
  for (const [file, ranges] of [['uid_map', map.uids] as const, ['gid_map', map.gids] as const]) {
    const fd = openProcessFile(holder, file, 'r+');
    if (fd === undefined) throw new LxpodError('wrong-state', "the Pod's sandbox has ended");
    try {
      const present = readFileSync(fd, 'utf8').match(/\d+/g);
      const wanted = formatRanges(ranges);
      if (!present) writeFileSync(fd, wanted);
      else if (String(present) !== String(wanted.match(/\d+/g))) {
        throw new LxpodError('unsupported', 'the system containers of a Pod must all map their users in the same way', {
          hint: 'Use no profile with security.idmap.isolated; hostUsers: false gives a Pod users of its own.',
        });
      }
    } finally {
      closeSync(fd);
    }
  }
}

/** The holder of a sandbox that can take containers. */
export function readyHolder(sandbox: SandboxRecord): ProcessId {
  if (sandbox.state === 'ready' && isAlive(sandbox.holder)) return sandbox.holder;
  throw new LxpodError('wrong-state', `the sandbox of the Pod ${sandbox.config.name} is not running`);
}
