import { errorMessage } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { listEventsOf } from '../../../client/events.ts';
import type { Pod } from '../../../kube/manifest/kinds.ts';
import type { Session } from '../session.ts';

const MAX_EVENTS = 20;
const EVENTS_TIMEOUT_MS = 5000;

/** What the Pod's status and its events say of why it is not where it should be. */
export async function describePodStatus(session: Session, pod: Pod): Promise<string> {
  const { reason, message, conditions = [], initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const unscheduled = conditions.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  const containers = [...initContainerStatuses, ...containerStatuses].map(({ name, state }) => {
    const { waiting, terminated } = state ?? {};
    if (waiting) return line(`${name} is waiting`, waiting.reason, waiting.message);
    return terminated?.exitCode
      ? line(`${name} exited with ${terminated.exitCode}`, terminated.reason, terminated.message)
      : '';
  });
  const events = await session
    .request((signal) => listEventsOf(session.client, pod, signal), { deadline: monotonicNow() + EVENTS_TIMEOUT_MS })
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
