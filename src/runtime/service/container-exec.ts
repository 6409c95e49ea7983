// Implements `Runtime.exec`, like `runc exec`. An exec helper joins the container's namespaces, and runs the command
// with the same confinement as the container's first process.
import { randomBytes } from 'node:crypto';
import { LxpodError } from '../../base/errors.ts';
import type { ExecOptions, Session } from '../../base/session.ts';
import { appArmorSteps, type Confinement, confinementSteps } from '../security/confinement.ts';
import { engineFilter } from '../security/seccomp/filters.ts';
import { step, type Step, when } from '../shim/steps.ts';
import { withDefaultEnv } from '../spec/command.ts';
import { streamOwner } from '../spec/user.ts';
import { type ContainerRecord, isUnprivilegedSystem } from '../store/records.ts';
import { type Context, getRunningContainer, type RunningContainer } from './context.ts';
import { checkNotPaused } from './engine-pause.ts';

const KILLED_EXIT_CODE = 137;

export async function exec(context: Context, id: string, options: ExecOptions): Promise<Session> {
  if (!options.command[0]) throw new LxpodError('invalid', 'there is no command to run');
  const container = getRunningContainer(context, id);
  checkNotPaused(context, container);
  // The exec gets its own cgroup, so that all its descendants can be killed even if they have daemonized.
  const execCgroup = `${container.cgroups.inner}/lxpod-exec-${randomBytes(6).toString('hex')}`;
  const { helper, stdin, stdout, stderr } = await context.spawner.startWithStreams('exec');
  const cleanUp = (): void => {
    helper.close();
    // This isn't awaited, because a cgroup that stays behind is removed with its container.
    context.cgroups.removeSubgroup(execCgroup).catch(context.onWarning);
  };
  try {
    await context.cgroups.createSubgroup(execCgroup);
    const cgroups = context.cgroups.joinPaths(container.cgroups.inner, execCgroup);
    await helper.run([step.cgroups(cgroups), ...execSteps(container, options)]);
  } catch (error) {
    await context.cgroups.kill(execCgroup);
    cleanUp();
    throw error;
  }

  let running = true;
  const exit = helper
    .nextValue()
    .then(Number, () => KILLED_EXIT_CODE)
    .finally(() => {
      running = false;
      cleanUp();
    });
  return {
    stdin: options.stdin ? stdin : undefined,
    stdout,
    stderr,
    exit,
    resize: ({ columns, rows }) => helper.send(`resize ${columns} ${rows}`),
    async close() {
      if (running) await context.cgroups.kill(execCgroup);
      helper.close();
      await exit;
      stdout.destroy();
      stderr.destroy();
    },
  };
}

function execSteps(container: RunningContainer, { command, tty, stdin }: ExecOptions): Step[] {
  const { processes, user, idMap } = container;
  const confinement = execConfinement(container);
  const env = withDefaultEnv(container.command.env, 'HOME', container.home);
  return [
    step.target(processes.init),
    step.tryWrite('/proc/self/oom_score_adj', container.config.resources?.oomScoreAdj ?? 0),
    ...appArmorSteps(confinement),
    ...when(idMap, step.targetUserNamespace()),
    step.enter('mnt', 'net', 'ipc', 'uts', 'pid'),
    step.streams({ terminal: tty, stdin }, streamOwner(idMap, user, tty)),
    step.supervise(),
    step.enter('cgroup'),
    ...when(idMap, step.enterUserNamespace()),
    step.useStreams({ terminal: tty, stdin }),
    step.chdir(container.command.workingDir),
    ...confinementSteps(confinement, user),
    step.exec(command, tty ? withDefaultEnv(env, 'TERM', 'xterm') : env),
  ];
}

/** Adds the confinement that an unprivileged system container's first process got from the engine. */
export function execConfinement(container: ContainerRecord): Confinement {
  const { confinement, engineLabel } = container;
  if (!isUnprivilegedSystem(container)) return confinement;
  const filters = [engineFilter(), ...confinement.filters];
  return { ...confinement, appArmor: confinement.appArmor ?? engineLabel, filters };
}
