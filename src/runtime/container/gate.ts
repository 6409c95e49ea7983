import { identify } from '../../base/host/process-id.ts';
import { holderCgroup } from '../cgroups/placement.ts';
import { appArmorSteps, confiningSteps } from '../confinement/confinement.ts';
import type { Context } from '../context.ts';
import { onHost, ROOT } from '../id-map.ts';
import type { ContainerRecord, SandboxRecord } from '../records.ts';
import { hostnameOf, sandboxFile } from '../sandbox/files.ts';
import { HELPER_OOM_SCORE } from '../sandbox/holder.ts';
import { step, type Step, when } from '../shim/steps.ts';
import type { User } from '../types.ts';
import { withDefault } from './command.ts';
import { givenDevices, hostDevices } from './devices.ts';
import { stagedMounts } from './layers.ts';
import { deviceStagingSteps, type Furnishing, mountSteps } from './mounts.ts';
import { isUnprivilegedSystem } from './namespaces.ts';
import { placesOf } from './places.ts';

export interface Launch {
  readonly sandbox: SandboxRecord;
  readonly container: ContainerRecord;
  readonly user: User;
  readonly home: string;
}

/** All that happens between a launcher at its gate, which is the target, and a running command with a relay on its streams. */
export async function gateSteps(context: Context, { sandbox, container, user, home }: Launch): Promise<Step[]> {
  const { config, command, confinement, idMap } = container;
  const places = placesOf(context, container.id);
  const furnishing: Furnishing = {
    container,
    places,
    sandbox: sandbox.config,
    sandboxFile: (name) => sandboxFile(context, sandbox.id, name),
    givenDevices: await givenDevices(config.devices),
    hostDevices: config.security?.privileged && !idMap ? await hostDevices(command) : [],
  };
  const terminal = config.tty || command.boots;
  const entersUsers = container.layers && idMap;

  return [
    step.tryWrite('oom_score_adj', config.resources?.oomScoreAdj ?? 0),
    step.tryWrite('/proc/self/oom_score_adj', HELPER_OOM_SCORE),
    ...when(isUnprivilegedSystem(container), step.targetUserNamespace()),
    ...logSteps(container),
    ...deviceStagingSteps(furnishing),

    step.visit(),
    step.gate(),
    ...appArmorSteps(confinement).map((each) => step.launcher([each])),
    step.owner(onHost(idMap, ROOT)),
    ...when(!container.layers, step.hostname(hostnameOf(sandbox.config))),
    step.streams({ terminal, console: terminal, stdin: config.stdin }, onHost(idMap, user)),
    ...mountSteps(furnishing),
    step.leave(),
    step.tryUnmount(stagedMounts(container, places)),

    step.cgroups(context.cgroups.entrances(holderCgroup(sandbox.cgroup))),
    step.sendStreams(),
    step.listen(places.relaySocket),
    step.launcher([
      // In a mount namespace that its own users own, it finds every mount locked as it is.
      ...when(entersUsers, step.enterUserNamespace(), step.unshare('mnt')),
      // An init leaves its console to whichever service wants it.
      step.useStreams({ terminal: terminal && !command.boots }),
      step.chdir(command.workingDir),
      ...confiningSteps(confinement, user),
      step.exec(command.argv, withDefault(command.env, 'HOME', home)),
    ]),
    step.relay({ 'stdin-once': config.stdinOnce }),
  ];
}

function logSteps({ logPath, config: { logRotation } }: ContainerRecord): Step[] {
  if (!logPath) return [];
  const reader = logRotation?.keepsUnread ? identify(process.pid) : undefined;
  return [step.log(logPath), ...(logRotation ? [step.rotateLog(logRotation, reader)] : [])];
}
