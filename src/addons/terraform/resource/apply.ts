// Creates, updates and deletes a `kubernetes_pod`: the work of `terraform apply`.
import { errorMessage, hasCode, LxpodError } from '../../../base/errors.ts';
import { listEventsOf } from '../../../client/events.ts';
import { hasReason } from '../../../client/status-error.ts';
import type { Pod } from '../../../kube/types/core.ts';
import { idOf, isPodNotFound, isTransient, podNameOf, type Session } from '../client/session.ts';
import { expandPod } from '../model/convert.ts';
import { canonicalPod } from '../model/normalize.ts';
import { type ResourceState, toDiagnostic } from '../plugin/provider.ts';
import { isUnknown, type Values } from '../plugin/values.ts';
import { buildPatches, diffFields, filterFields, type MutableFields, mutableFieldsOf } from './in-place.ts';
import { targetPhases, timeoutMs, timeoutOf } from './options.ts';
import { currentServer, findOnStoredServer } from './server-identity.ts';
import { newPrivateState, readPrivateState, storedName, storedUid, withComputed } from './state.ts';

const MAX_EVENTS = 20;
const EVENTS_TIMEOUT_MS = 5000;

/** Creates the Pod and waits for a phase in `target_state`. If the wait fails, Terraform taints the resource. */
export async function createPod(
  session: Session,
  { config, planned }: { config: Values; planned: Values },
): Promise<ResourceState> {
  session.startDeadline(timeoutMs(planned, 'create'));
  // Send the configuration, not the plan: the plan's defaults would stop admission from filling in those fields.
  const desired = expandPod(config).pod;
  const values = { ...planned, server: await currentServer(session) };
  const created = await postPod(session, desired);
  if (!created) return { values: withComputed(values, desired, isUnknown) };

  let pod = created;
  const target = targetPhases(planned);
  const podName = podNameOf(created);
  const hasReachedTarget = (now: Pod | undefined): boolean => {
    if (!now || now.metadata?.uid !== created.metadata?.uid) throw new LxpodError('not-found', 'it was deleted');
    pod = now;
    const phase = now.status?.phase ?? 'Pending';
    // A short-lived Pod may pass through Running between two polls.
    if (target.includes(phase) || (phase === 'Succeeded' && target.includes('Running'))) return true;
    if (phase === 'Succeeded' || phase === 'Failed') throw new LxpodError('failed', `it has ${phase}`);
    return false;
  };
  try {
    if (!hasReachedTarget(created) && !(await session.poll(podName, hasReachedTarget))) {
      throw new LxpodError('timeout', `timed out after ${timeoutOf(planned, 'create')}, still ${pod.status?.phase}`);
    }
  } catch (error) {
    const summary = `The Pod ${idOf(podName)} did not become ${target.join(' or ')}: ${errorMessage(error)}`;
    const detail = await describePodStatus(session, pod);
    if (hasCode(error, 'not-found')) throw new LxpodError('failed', summary, { hint: detail });
    const advice = 'The Pod stays, and the next apply replaces it.';
    session.call.report({ severity: 'error', summary, detail: `${detail}\n\n${advice}`.trim() });
  }
  return { values: withComputed(values, pod, isUnknown), privateState: newPrivateState(mutableFieldsOf(pod)) };
}

/** Reports an error and returns `undefined` if it is unknown whether the Pod was created. */
async function postPod(session: Session, pod: Pod): Promise<Pod | undefined> {
  const podName = podNameOf(pod);
  // After this check, a Pod with this name can be assumed to be ours if the response to the POST is lost.
  if (podName.name && (await session.find(podName))) {
    const hint = `To manage it, import it with the ID ${idOf(podName)}.`;
    throw new LxpodError('exists', `the Pod ${idOf(podName)} already exists`, { hint });
  }
  session.call.signal.throwIfAborted();
  const options = { isUninterruptible: true };
  try {
    const pods = session.pods(podName.namespace);
    return await session.request((signal) => pods.create(pod, { fieldValidation: 'Strict', signal }), options);
  } catch (error) {
    if (!isTransient(error) || hasCode((error as Error).cause, 'ECONNREFUSED', 'ENOENT', 'EACCES')) throw error;
    if (!podName.name) {
      const hint = `The Pod may have been made all the same. Look for one whose name starts with ${pod.metadata?.generateName}`;
      throw new LxpodError('failed', errorMessage(error), { hint, cause: error });
    }
    const found = await session.find(podName, options).catch(() => 'unsure' as const);
    if (!found) throw error;
    if (found !== 'unsure') return found;
    const detail = 'The Pod may have been made all the same. So the state keeps it, and the next plan finds out.';
    session.call.report({ ...toDiagnostic(error), detail });
    return undefined;
  }
}

/** Summarizes the Pod's status and Events, to explain why it has not reached the target phase. */
async function describePodStatus(session: Session, pod: Pod): Promise<string> {
  const { reason, message, conditions = [], initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const unscheduled = conditions.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  const containers = [...initContainerStatuses, ...containerStatuses].map(({ name, state }) => {
    const { waiting, terminated } = state ?? {};
    if (waiting) return line(`${name} is waiting`, waiting.reason, waiting.message);
    return terminated?.exitCode
      ? line(`${name} exited with ${terminated.exitCode}`, terminated.reason, terminated.message)
      : '';
  });
  session.startDeadline(EVENTS_TIMEOUT_MS);
  const events = await session
    .request((signal) => listEventsOf(session.client, pod, signal))
    .then((all) => all.slice(-MAX_EVENTS).map((each) => line(`${each.type} ${each.reason}`, each.message)))
    .catch((error: unknown) => (session.call.signal.aborted ? [] : [`can't be read: ${errorMessage(error)}`]));
  const status = [line(reason, message), line(unscheduled?.reason, unscheduled?.message), ...containers];
  return [section('Status', status), section('Events', events)].filter(Boolean).join('\n\n');
}

function line(...texts: (string | undefined)[]): string {
  return texts.flatMap((text) => text?.trim() || []).join(': ');
}

/** Terraform doesn't wrap a line that is indented. */
function section(title: string, all: readonly string[]): string {
  const lines = all.filter(Boolean);
  return lines.length > 0 ? [`${title}:`, ...lines].join('\n  ') : '';
}

/** If only the first patch succeeds, the private state is unchanged, so the next refresh sees that patch as drift. */
export async function updatePod(
  session: Session,
  change: { config: Values; planned: Values; prior: ResourceState },
): Promise<ResourceState> {
  const { config, planned, prior } = change;
  const podName = storedName(prior.values);
  session.startDeadline(timeoutMs(planned, 'update'));
  const live = await findOnStoredServer(session, prior.values);
  if (!live || live.metadata?.uid !== storedUid(prior.values)) {
    const hint = 'Plan again.';
    throw new LxpodError('not-found', `the Pod ${idOf(podName)} was deleted after the plan was made`, { hint });
  }
  const { seen, foreign } = readPrivateState(prior) ?? newPrivateState(mutableFieldsOf(live));
  const [before, after] = [canonicalPod(expandPod(prior.values).pod), canonicalPod(expandPod(planned).pod)];
  let pod = live;
  for (const { subresource, body } of buildPatches({ before, after, live, foreign })) {
    const options = { type: 'strategic', subresource, fieldValidation: 'Strict' } as const;
    const pods = session.pods(podName.namespace);
    pod = await session.request((signal) => pods.patch(podName.name, body, { ...options, signal }));
  }
  // Record only this update's own changes, so that the next refresh reports what others changed since the plan.
  const now = { ...seen, ...diffFields(mutableFieldsOf(live), mutableFieldsOf(pod)) };
  const configured = mutableFieldsOf(expandPod(config).pod);
  const stillForeign = foreign.filter((field) => configured[field] === undefined);
  const stillSet = filterFields(now, (field) => now[field] !== null) as MutableFields;
  return { values: withComputed(planned, pod, isUnknown), privateState: newPrivateState(stillSet, stillForeign) };
}

/** Deletes the Pod and waits until it is gone. Another Pod that has taken its name is left alone. */
export async function deletePod(session: Session, { values }: ResourceState): Promise<void> {
  const podName = storedName(values);
  const uid = storedUid(values);
  session.startDeadline(timeoutMs(values, 'delete'));
  await findOnStoredServer(session, values);
  try {
    const pods = session.pods(podName.namespace);
    await session.request((signal) => pods.delete(podName.name, { preconditions: { uid } }, signal));
  } catch (error) {
    if (!isPodNotFound(error) && !hasReason(error, 'Conflict')) throw error;
  }
  let last: Pod | undefined;
  const isGone = (pod: Pod | undefined): boolean => !(last = pod) || (uid !== undefined && pod.metadata?.uid !== uid);
  if (await session.poll(podName, isGone)) return;
  const finalizers = last?.metadata?.finalizers?.join(', ');
  const hint = finalizers
    ? `It waits for these finalizers: ${finalizers}.`
    : `Its containers have ${last?.metadata?.deletionGracePeriodSeconds} s to stop, and its node must confirm that they have.`;
  const message = `timed out after ${timeoutOf(values, 'delete')}: the Pod ${idOf(podName)} is not gone`;
  throw new LxpodError('timeout', message, { hint });
}
