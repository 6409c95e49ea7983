import { randomBytes } from 'node:crypto';
import { LxpodError } from '../../base/errors.ts';
import { appArmorSteps, type Confinement, confiningSteps } from '../confinement/confinement.ts';
import { engineFilter } from '../confinement/seccomp.ts';
import type { Context } from '../context.ts';
import { onHost } from '../id-map.ts';
import { step, type Step, when } from '../shim/steps.ts';
import type { ExecOptions, Session } from '../types.ts';
import { withDefault } from './command.ts';
import { isUnprivilegedSystem } from './namespaces.ts';
import { type Running, runningContainer } from './running.ts';

const KILLED = 137;

export async function exec(context: Context, id: string, options: ExecOptions): Promise<Session> {
  if (!options.command[0]) throw new LxpodError('invalid', 'there is no command to run');
  const container = runningContainer(context, id);
  // A cgroup of its own finds all its children, however they have detached.
  const marker = `${container.cgroups.inner}/lxpod-exec-${randomBytes(6).toString('hex')}`;
  const { native: joiner, stdin, stdout, stderr } = await context.spawner.startWithStreams('joiner');
  const end = (): void => {
    joiner.close();
    // Nobody need wait for this: a marker that stays goes with its container.
    context.cgroups.removeMarker(marker).catch(context.onWarning);
  };
  try {
    await context.cgroups.createMarker(marker);
    await joiner.run([
      step.cgroups(context.cgroups.entrances(container.cgroups.inner, marker)),
      ...joiningSteps(container, options),
    ]);
  } catch (error) {
    await context.cgroups.kill(marker);
    end();
    throw error;
  }

  let running = true;
  const exit = joiner
    .nextValue()
    .then(Number, () => KILLED)
    .finally(() => {
      running = false;
      end();
    });
  return {
    stdin: options.stdin ? stdin : undefined,
    stdout,
    stderr,
    exit,
    resize: ({ columns, rows }) => joiner.tell(`resize ${columns} ${rows}`),
    async close() {
      if (running) await context.cgroups.kill(marker);
      joiner.close();
      await exit;
      stdout.destroy();
      stderr.destroy();
    },
  };
}

function joiningSteps(container: Running, { command, tty, stdin }: ExecOptions): Step[] {
  const { processes, user, idMap } = container;
  const confinement = confinementOfExec(container);
  const env = withDefault(container.command.env, 'HOME', container.home);
  return [
    step.target(processes.init),
    step.tryWrite('/proc/self/oom_score_adj', container.config.resources?.oomScoreAdj ?? 0),
    ...appArmorSteps(confinement),
    ...when(idMap, step.targetUserNamespace()),
    step.enter('mnt', 'net', 'ipc', 'uts', 'pid'),
    step.streams({ terminal: tty, stdin }, onHost(idMap, user)),
    step.supervise(),
    step.enter('cgroup'),
    ...when(idMap, step.enterUserNamespace()),
    step.useStreams({ terminal: tty }),
    step.chdir(container.command.workingDir),
    ...confiningSteps(confinement, user),
    step.exec(command, tty ? withDefault(env, 'TERM', 'xterm') : env),
  ];
}

/** The first process of a system container got a part of its confinement from the engine. */
function confinementOfExec(container: Running): Confinement {
  const { confinement, engineLabel } = container;
  if (!isUnprivilegedSystem(container)) return confinement;
  return {
    ...confinement,
    appArmor: confinement.appArmor ?? engineLabel,
    filters: [engineFilter(), ...confinement.filters],
  };
}
