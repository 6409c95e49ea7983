import { hasCode, LxpodError, errorMessage } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import type { Pod } from '../../../kube/manifest/kinds.ts';
import { toDiagnostic, type ResourceState } from '../plugin/provider.ts';
import { isUnknown, type Values } from '../plugin/values.ts';
import { podNameOf, idOf, isTransient, type Session } from '../session.ts';
import { expandPod } from '../values/to-pod.ts';
import { mutableFieldsOf } from './knobs.ts';
import { timeoutMs, targetPhases, timeoutOf } from './options.ts';
import { currentServer } from './server.ts';
import { newPrivateState, withComputed } from './state.ts';
import { describePodStatus } from './trouble.ts';

export async function createPod(
  session: Session,
  { config, planned }: { config: Values; planned: Values },
): Promise<ResourceState> {
  const deadline = monotonicNow() + timeoutMs(planned, 'create');
  // The plan's defaults are for show. Sent, they would keep admission from filling those fields in.
  const desired = expandPod(config).pod;
  const values = { ...planned, server: await currentServer(session, { deadline }) };
  const created = await postPod(session, desired, deadline);
  if (!created) return { values: withComputed(values, desired, isUnknown) };

  let pod = created;
  const target = targetPhases(planned);
  const address = podNameOf(created);
  const hasReachedTarget = (now: Pod | undefined): boolean => {
    if (!now || now.metadata?.uid !== created.metadata?.uid) throw new LxpodError('not-found', 'it was deleted');
    pod = now;
    const phase = now.status?.phase ?? 'Pending';
    // A quick Pod may pass through Running between two looks.
    if (target.includes(phase) || (phase === 'Succeeded' && target.includes('Running'))) return true;
    if (phase === 'Succeeded' || phase === 'Failed') throw new LxpodError('failed', `it has ${phase}`);
    return false;
  };
  try {
    if (!hasReachedTarget(created) && !(await session.poll(address, deadline, hasReachedTarget))) {
      throw new LxpodError('timeout', `timed out after ${timeoutOf(planned, 'create')}, still ${pod.status?.phase}`);
    }
  } catch (error) {
    const summary = `The Pod ${idOf(address)} did not become ${target.join(' or ')}: ${errorMessage(error)}`;
    const detail = await describePodStatus(session, pod);
    if (hasCode(error, 'not-found')) throw new LxpodError('failed', summary, { hint: detail });
    session.call.report({
      severity: 'error',
      summary,
      detail: `${detail}\n\nThe Pod stays, and the next apply replaces it.`.trim(),
    });
  }
  return { values: withComputed(values, pod, isUnknown), privateState: newPrivateState(mutableFieldsOf(pod)) };
}

/** Returns nothing, and reports why, if there is no telling whether the Pod was made. */
async function postPod(session: Session, pod: Pod, deadline: number): Promise<Pod | undefined> {
  const address = podNameOf(pod);
  // After this look, a Pod of this name can be taken for ours.
  if (address.name && (await session.find(address, { deadline }))) {
    const hint = `To manage it, import it with the ID ${idOf(address)}.`;
    throw new LxpodError('exists', `the Pod ${idOf(address)} already exists`, { hint });
  }
  session.call.signal.throwIfAborted();
  const requestOptions = { deadline, isVital: true };
  try {
    const pods = session.pods(address.namespace);
    return await session.request((signal) => pods.create(pod, { fieldValidation: 'Strict', signal }), requestOptions);
  } catch (error) {
    if (!isTransient(error) || hasCode((error as Error).cause, 'ECONNREFUSED', 'ENOENT', 'EACCES')) throw error;
    if (!address.name) {
      const hint = `The Pod may have been made all the same. Look for one whose name starts with ${pod.metadata?.generateName}`;
      throw new LxpodError('failed', errorMessage(error), { hint, cause: error });
    }
    const found = await session.find(address, requestOptions).catch(() => 'unsure' as const);
    if (!found) throw error;
    if (found !== 'unsure') return found;
    const detail = 'The Pod may have been made all the same. So the state keeps it, and the next plan finds out.';
    session.call.report({ ...toDiagnostic(error), detail });
    return undefined;
  }
}
