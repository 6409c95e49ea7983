import { hasCode, LxpodError, errorMessage } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { Reflector } from '../../../client/cache/reflector.ts';
import type { Client } from '../../../client/client.ts';
import { formatLabelSelector } from '../../../kube/machinery/selector.ts';
import type { KubeObject, Pod } from '../../../kube/types/kinds.ts';
import { PODS } from '../../../kube/types/types.ts';
import { type Deployment, getPodSelector, findTrueCondition } from '../../../kube/types/workloads.ts';
import { explainWorkload, Troubles } from '../../cli/diagnosis/workload.ts';
import { printNotice, printLine, printWarning } from '../../cli/messages.ts';
import type { ResourceInfo } from '../../cli/resource/builder.ts';
import { waitForObjects } from '../../cli/resource/wait.ts';
import { forEachWorkload, ROLLED_KINDS, type WorkloadFlags } from '../../cli/resource/workloads.ts';
import { progressOf } from './status-viewer.ts';

export interface StatusOptions extends WorkloadFlags {
  readonly watch?: boolean;
  readonly revision?: number;
  readonly timeout?: number;
}

export function rolloutStatus(args: readonly string[], options: StatusOptions): Promise<void> {
  const deadline = options.timeout ? monotonicNow() + options.timeout : Infinity;
  return forEachWorkload(args, options, {
    verb: 'rolled out',
    kinds: ROLLED_KINDS,
    run: (found, { client }) => follow(client, found, { ...options, deadline }),
  });
}

async function follow(
  client: Client,
  found: ResourceInfo,
  options: StatusOptions & { deadline: number },
): Promise<void> {
  let latest = found.object;
  let lastLine = '';
  const look = ([object]: KubeObject[]): boolean => {
    if (!object || object.metadata?.uid !== latest.metadata?.uid)
      throw new LxpodError('not-found', 'object has been deleted');
    latest = object;
    const { line, isDone } = progressOf(object, options.revision);
    if (line !== lastLine) printLine((lastLine = line));
    const failure = findTrueCondition(object as Deployment, 'ReplicaFailure');
    if (failure?.message && !isDone) printWarning(failure.message);
    return isDone || options.watch === false;
  };
  const stop = new AbortController();
  try {
    if (look([latest])) return;
    await tellTroubles(client, latest, stop.signal);
    await waitForObjects({ ...found, deadline: options.deadline }, look);
  } catch (cause) {
    if (!hasCode(cause, 'timeout')) throw cause;
    const hint = (await explainWorkload(client, latest)).join('\n');
    throw new LxpodError('timeout', errorMessage(cause), { hint, cause });
  } finally {
    stop.abort();
  }
}

/** The deadline may be ten minutes away, so what holds a Pod up is said as soon as it shows. */
async function tellTroubles(client: Client, workload: KubeObject, signal: AbortSignal): Promise<void> {
  const troubles = new Troubles(client);
  const tell = (pod: Pod | undefined): void => {
    const print = (lines: string[]): void => (signal.aborted ? undefined : lines.forEach(printNotice));
    // The wait outlasts a restart of the daemon, so a lost explanation must not end it.
    if (pod) troubles.news(pod).then(print, () => {});
  };
  const pods = await Reflector.open(client.resource(PODS, workload.metadata?.namespace), {
    labelSelector: formatLabelSelector(getPodSelector(workload)),
    signal,
    onChange: ({ after }) => tell(after),
  });
  pods.list().forEach(tell);
}
