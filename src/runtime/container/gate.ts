import { getProcessId } from '../../base/host/process-id.ts';
import { pauseCgroup } from '../cgroups/placement.ts';
import { appArmorSteps, confinementSteps } from '../confinement/confinement.ts';
import type { Context } from '../context.ts';
import { toHostOwner, ROOT_OWNER } from '../id-map.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import { getHostname, sandboxFile } from '../sandbox/files.ts';
import { INFRA_OOM_SCORE_ADJ } from '../sandbox/holder.ts';
import { step, type Step, when } from '../shim/steps.ts';
import type { User } from '../types.ts';
import { withDefaultEnv } from './command.ts';
import { resolveDevices, listHostDevices } from './devices.ts';
import { stagedMounts } from './layers.ts';
import { deviceStagingSteps, type MountOptions, mountSteps } from './mounts.ts';
import { isUnprivilegedSystem } from './namespaces.ts';
import { containerPaths } from './places.ts';

export interface InitOptions {
  readonly sandbox: SandboxRecord;
  readonly container: ContainerRecord;
  readonly user: User;
  readonly home: string;
}

/** All that happens between a launcher at its gate, which is the target, and a running command with a relay on its streams. */
export async function initSteps(context: Context, { sandbox, container, user, home }: InitOptions): Promise<Step[]> {
  const { config, command, confinement, idMap } = container;
  const paths = containerPaths(context, container.id);
  const mountOptions: MountOptions = {
    container,
    places: paths,
    sandbox: sandbox.config,
    sandboxFile: (name) => sandboxFile(context, sandbox.id, name),
    requestedDevices: await resolveDevices(config.devices),
    hostDevices: config.security?.privileged && !idMap ? await listHostDevices(command) : [],
  };
  const terminal = config.tty || command.boots;
  const entersUserNamespace = container.layers && idMap;

  return [
    step.tryWrite('oom_score_adj', config.resources?.oomScoreAdj ?? 0),
    step.tryWrite('/proc/self/oom_score_adj', INFRA_OOM_SCORE_ADJ),
    ...when(isUnprivilegedSystem(container), step.targetUserNamespace()),
    ...logSteps(container),
    ...deviceStagingSteps(mountOptions),

    step.enterTarget(),
    step.connectToInit(),
    ...appArmorSteps(confinement).map((each) => step.inInit([each])),
    step.owner(toHostOwner(idMap, ROOT_OWNER)),
    ...when(!container.layers, step.hostname(getHostname(sandbox.config))),
    step.streams({ terminal, console: terminal, stdin: config.stdin }, toHostOwner(idMap, user)),
    ...mountSteps(mountOptions),
    step.leaveTarget(),
    step.tryUnmount(stagedMounts(container, paths)),

    step.cgroups(context.cgroups.joinPaths(pauseCgroup(sandbox.cgroup))),
    step.sendStreams(),
    step.listen(paths.shimSocket),
    step.inInit([
      // In a mount namespace that its own users own, it finds every mount locked as it is.
      ...when(entersUserNamespace, step.enterUserNamespace(), step.unshare('mnt')),
      // An init leaves its console to whichever service wants it.
      step.useStreams({ terminal: terminal && !command.boots }),
      step.chdir(command.workingDir),
      ...confinementSteps(confinement, user),
      step.exec(command.argv, withDefaultEnv(command.env, 'HOME', home)),
    ]),
    step.runShim({ 'stdin-once': config.stdinOnce }),
  ];
}

function logSteps({ logPath, config: { logRotation } }: ContainerRecord): Step[] {
  if (!logPath) return [];
  const reader = logRotation?.keepsUnread ? getProcessId(process.pid) : undefined;
  return [step.log(logPath), ...(logRotation ? [step.rotateLog(logRotation, reader)] : [])];
}
