// `rollout status`. The progress messages are those of kubectl's StatusViewers.
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { Informer } from '../../../client/cache/informer.ts';
import type { Client } from '../../../client/client.ts';
import { formatLabelSelector, getPodSelector } from '../../../kube/machinery/selector.ts';
import { type DaemonSet, type Deployment, getRevision, type StatefulSet } from '../../../kube/types/apps.ts';
import { type Pod, PODS } from '../../../kube/types/core.ts';
import { findTrueCondition, type KubeObject } from '../../../kube/types/meta.ts';
import { explainWorkload, StuckPodExplainer } from '../../cli/diagnosis/workload.ts';
import { printLine, printNotice, printWarning } from '../../cli/messages.ts';
import type { ResourceInfo } from '../../cli/resource/builder.ts';
import { waitForObjects } from '../../cli/resource/wait.ts';

interface StatusFlags {
  readonly watch?: boolean;
  readonly revision?: number;
  /** When `--timeout` ends, on the monotonic clock. */
  readonly deadline: number;
}

export async function watchRollout(info: ResourceInfo, flags: StatusFlags): Promise<void> {
  const { client } = info;
  let latest = info.object;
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
    await waitForObjects({ ...info, deadline: flags.deadline }, printStatus);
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

interface RolloutStatus {
  readonly line: string;
  readonly isDone: boolean;
}

const waiting = (line: string): RolloutStatus => ({ line: `${line}...`, isDone: false });

/** Throws if the rollout can never finish, or has no status to follow. */
function getRolloutStatus(workload: KubeObject, revision: number | undefined): RolloutStatus {
  const { kind, metadata, spec, status } = workload as DaemonSet;
  if (spec.updateStrategy?.type === 'OnDelete') {
    throw new LxpodError('unsupported', 'rollout status is only available for RollingUpdate strategy type');
  }
  if (revision && kind !== 'Deployment') throw new LxpodError('unsupported', '--revision works only for a Deployment');
  if ((status?.observedGeneration ?? 0) < (metadata?.generation ?? 1)) {
    const subject = kind === 'DaemonSet' ? 'daemon set' : kind?.toLowerCase();
    return waiting(`Waiting for ${subject} spec update to be observed`);
  }
  if (kind === 'Deployment') return deploymentStatus(workload as Deployment, revision);
  return kind === 'DaemonSet' ? daemonSetStatus(workload as DaemonSet) : statefulSetStatus(workload as StatefulSet);
}

function deploymentStatus(deployment: Deployment, revision: number | undefined): RolloutStatus {
  const { metadata, spec, status = {} } = deployment;
  const { replicas = 0, updatedReplicas: updated = 0, availableReplicas: available = 0, conditions = [] } = status;
  const subject = `deployment "${metadata?.name}"`;
  if (revision && BigInt(revision) !== getRevision(deployment)) {
    const message = `desired revision (${revision}) is different from the running revision (${getRevision(deployment)})`;
    throw new LxpodError('wrong-state', message);
  }
  if (conditions.some(({ reason }) => reason === 'ProgressDeadlineExceeded')) {
    throw new LxpodError('timeout', `${subject} exceeded its progress deadline`);
  }
  const unfinished = (what: string): RolloutStatus => waiting(`Waiting for ${subject} rollout to finish: ${what}`);
  if (updated < (spec.replicas ?? 1))
    return unfinished(`${updated} out of ${spec.replicas} new replicas have been updated`);
  if (replicas > updated) return unfinished(`${replicas - updated} old replicas are pending termination`);
  if (available < updated) return unfinished(`${available} of ${updated} updated replicas are available`);
  return { line: `${subject} successfully rolled out`, isDone: true };
}

function daemonSetStatus({ metadata, status }: DaemonSet): RolloutStatus {
  const { desiredNumberScheduled: wanted = 0, updatedNumberScheduled: updated = 0, numberAvailable = 0 } = status ?? {};
  const subject = `daemon set "${metadata?.name}"`;
  const unfinished = (what: string): RolloutStatus => waiting(`Waiting for ${subject} rollout to finish: ${what}`);
  if (updated < wanted) return unfinished(`${updated} out of ${wanted} new pods have been updated`);
  if (numberAvailable < wanted) return unfinished(`${numberAvailable} of ${wanted} updated pods are available`);
  return { line: `${subject} successfully rolled out`, isDone: true };
}

function statefulSetStatus({ spec: { replicas = 1, updateStrategy }, status }: StatefulSet): RolloutStatus {
  const { readyReplicas: ready = 0, updatedReplicas: updated = 0, currentRevision, updateRevision } = status ?? {};
  if (ready < replicas) return waiting(`Waiting for ${replicas - ready} pods to be ready`);
  if (updateStrategy?.rollingUpdate) {
    const wanted = replicas - (updateStrategy.rollingUpdate.partition ?? 0);
    return updated < wanted
      ? waiting(`Waiting for partitioned roll out to finish: ${updated} out of ${wanted} new pods have been updated`)
      : { line: `partitioned roll out complete: ${updated} new pods have been updated...`, isDone: true };
  }
  const state = `statefulset rolling update`;
  return updateRevision === currentRevision
    ? { line: `${state} complete ${updated} pods at revision ${currentRevision}...`, isDone: true }
    : waiting(`waiting for ${state} to complete ${updated} pods at revision ${updateRevision}`);
}
