import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { Informer } from '../../../client/cache/informer.ts';
import type { Client } from '../../../client/client.ts';
import { formatLabelSelector, getPodSelector } from '../../../kube/machinery/selector.ts';
import type { Deployment } from '../../../kube/types/apps.ts';
import { type Pod, PODS } from '../../../kube/types/core.ts';
import { findTrueCondition, type KubeObject } from '../../../kube/types/meta.ts';
import { explainWorkload, StuckPodExplainer } from '../../cli/diagnosis/workload.ts';
import { printLine, printNotice, printWarning } from '../../cli/messages.ts';
import type { ResourceInfo } from '../../cli/resource/builder.ts';
import { waitForObjects } from '../../cli/resource/wait.ts';
import { forEachWorkload, ROLLOUT_KINDS, type WorkloadFlags } from '../../cli/resource/workloads.ts';
import { getRolloutStatus } from './status-viewer.ts';

interface StatusFlags extends WorkloadFlags {
  readonly watch?: boolean;
  readonly revision?: number;
  readonly timeout?: number;
}

export function rolloutStatus(args: readonly string[], flags: StatusFlags): Promise<void> {
  const deadline = flags.timeout ? monotonicNow() + flags.timeout : Infinity;
  return forEachWorkload(args, flags, {
    verb: 'rolled out',
    kinds: ROLLOUT_KINDS,
    run: (found, { client }) => watchRollout(client, found, { ...flags, deadline }),
  });
}

async function watchRollout(
  client: Client,
  found: ResourceInfo,
  flags: StatusFlags & { deadline: number },
): Promise<void> {
  let latest = found.object;
  let lastLine = '';
  const printStatus = ([object]: KubeObject[]): boolean => {
    if (!object || object.metadata?.uid !== latest.metadata?.uid)
      throw new LxpodError('not-found', 'object has been deleted');
    latest = object;
    const { line, isDone } = getRolloutStatus(object, flags.revision);
    if (line !== lastLine) printLine((lastLine = line));
    const failure = findTrueCondition(object as Deployment, 'ReplicaFailure');
    if (failure?.message && !isDone) printWarning(failure.message);
    return isDone || flags.watch === false;
  };
  const stop = new AbortController();
  try {
    if (printStatus([latest])) return;
    await reportStuckPods(client, latest, stop.signal);
    await waitForObjects({ ...found, deadline: flags.deadline }, printStatus);
  } catch (cause) {
    if (!hasCode(cause, 'timeout')) throw cause;
    const hint = (await explainWorkload(client, latest)).join('\n');
    throw new LxpodError('timeout', errorMessage(cause), { hint, cause });
  } finally {
    stop.abort();
  }
}

/** Prints why a Pod is stuck as soon as it is, because the progress deadline may be ten minutes away. */
async function reportStuckPods(client: Client, workload: KubeObject, signal: AbortSignal): Promise<void> {
  const explainer = new StuckPodExplainer(client);
  const explain = (pod: Pod | undefined): void => {
    const print = (lines: string[]): void => (signal.aborted ? undefined : lines.forEach(printNotice));
    // The wait survives a restart of the daemon, so an explanation that fails meanwhile must not end it.
    if (pod) explainer.explainOnce(pod).then(print, () => {});
  };
  const labelSelector = formatLabelSelector(getPodSelector(workload));
  const pods = await Informer.open(client.resource(PODS, workload.metadata?.namespace), { labelSelector, signal });
  pods.subscribe(({ after }) => explain(after));
  pods.list().forEach(explain);
}
