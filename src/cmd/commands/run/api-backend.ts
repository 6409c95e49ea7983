// `lxpod run` for files that need the daemon's controllers: it creates their objects, follows them and removes them.
import { constants } from 'node:os';
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import type { Paths } from '../../../base/host/paths.ts';
import { Manager } from '../../../client/controller/manager.ts';
import { Field } from '../../../kube/machinery/field.ts';
import { getPodTemplate } from '../../../kube/machinery/pod.ts';
import type { CheckedObject } from '../../../kube/manifest/check.ts';
import type { ReplicaSet } from '../../../kube/types/apps.ts';
import type { Job } from '../../../kube/types/batch.ts';
import { PODS } from '../../../kube/types/core.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import { outage } from '../../cli/diagnosis/pod.ts';
import { printNotice } from '../../cli/messages.ts';
import { formatError } from '../../cli/program.ts';
import { type Connection, withApi } from '../../cli/resource/connect.ts';
import { reportDiagnostics } from '../../cli/resource/manifests.ts';
import { runsPods } from './api-cleanup.ts';
import { Logs } from './api-logs.ts';
import { RunObjects } from './api-objects.ts';
import { type Ending, Follower } from './api-tracker.ts';
import { Output } from './output.ts';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;

const complain = (error: unknown): void => void process.stderr.write(formatError('lxpod', error));

/** Returns the exit code. */
export async function runThroughDaemon(inputs: readonly CheckedObject[], paths: Paths): Promise<number> {
  if (!inputs.some(({ object }) => runsPods(object)))
    throw new LxpodError('invalid', 'there is no Pod or workload to run');
  let code = 1;
  await withApi(async (api) => {
    // Unlike other commands, this one has work left when its reader goes.
    process.stdout.removeAllListeners('error');
    const trouble = await outage(api.client);
    if (trouble)
      throw new LxpodError('unavailable', `the daemon can't run Pods: ${trouble}`, { hint: 'Run `lxpod doctor`.' });
    code = await new Run(api, inputs, await RunObjects.begin(api, paths)).run();
  });
  return code;
}

/** Removes what killed runs have left in the API. */
export function sweepRuns(paths: Paths): Promise<void> {
  return withApi(async (api) => {
    process.stdout.removeAllListeners('error');
    await (await RunObjects.begin(api, paths)).remove();
  });
}

class Run {
  readonly #api: Connection;
  readonly #inputs: readonly CheckedObject[];
  readonly #objects: RunObjects;
  readonly #stopping = new AbortController();
  readonly #stopped: Promise<Ending>;
  #follower: Follower | undefined;

  constructor(api: Connection, inputs: readonly CheckedObject[], objects: RunObjects) {
    this.#api = api;
    this.#objects = objects;
    this.#inputs = inputs;
    const { signal } = this.#stopping;
    this.#stopped = new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason as Ending)));
  }

  async run(): Promise<number> {
    const objects = this.#objects;
    const { client } = this.#api;
    const output = new Output(process, (cause) => this.#stopping.abort(endingOfBroken(cause)));
    const logs = new Logs(client, { output, isAlone: hasOneContainer(this.#inputs), onError: complain });
    // The watches outlast a restart of the daemon by themselves.
    const control = new Manager(client, () => {});
    for (const signal of SIGNALS) process.on(signal, this.#interrupt);
    try {
      reportDiagnostics(await objects.clashes(this.#inputs));
      this.#follower = new Follower(control, {
        created: await objects.create(this.#inputs, this.#stopping.signal),
        logs,
      });
      await this.#follower.start();
      const { code, error } = await Promise.race([this.#follower.ended, this.#stopped]);
      await Promise.race([this.#follower.readEnded(), this.#stopped]);
      if (error) complain(error);
      return code;
    } finally {
      const pods = this.#follower?.pods() ?? [];
      await objects.remove().finally(() => control.close());
      await logs.close((await this.#api.client.resource(PODS).list()).items as Stored[]);
      await objects.untilCleared(pods);
      for (const signal of SIGNALS) process.off(signal, this.#interrupt);
    }
  }

  readonly #interrupt = (signal: (typeof SIGNALS)[number]): void => {
    if (!this.#stopping.signal.aborted) {
      if (process.stderr.isTTY) printNotice('lxpod: stopping; a second Ctrl-C kills');
      const wasMeantToEnd = this.#follower?.awaited.length !== 0;
      return this.#stopping.abort({ code: wasMeantToEnd ? 128 + constants.signals[signal] : 0 });
    }
    // A terminal that closes sends SIGHUP twice.
    if (signal === 'SIGHUP') return;
    // A third ends this process, and leaves the rest to the next run.
    process.off(signal, this.#interrupt);
    this.#objects.killPods().catch(complain);
  };
}

function endingOfBroken(cause: Error): Ending {
  if (hasCode(cause, 'EPIPE')) return { code: 128 + constants.signals.SIGPIPE };
  return { code: 1, error: new LxpodError('failed', `cannot write the output: ${errorMessage(cause)}`, { cause }) };
}

function hasOneContainer(inputs: readonly CheckedObject[]): boolean {
  const [only, ...others] = inputs.map(({ object }) => object).filter(runsPods);
  if (!only || others.length > 0 || only.kind === 'CronJob') return false;
  const { replicas = 1, parallelism = 1, completions = 1 } = (only as ReplicaSet & Job).spec;
  const containers = getPodTemplate(new Field(only))?.value.spec?.containers.length;
  return [replicas, parallelism, completions, containers].every((count) => count === 1);
}
