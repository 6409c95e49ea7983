import { isDeepStrictEqual } from 'node:util';
import { generatePodStatus } from '../life/status.ts';
import type { PodState, Reason } from '../life/view.ts';
import { containerStatuses, formatPod, findContainer, type PodStatus } from '../spec.ts';
import { TerminationMessages } from './termination-messages.ts';
import type { PodContext } from './types.ts';

/** Tells a Pod's observer each new status. */
export class StatusManager {
  readonly #context: PodContext;
  readonly #messages: TerminationMessages;
  #last: PodStatus | undefined;

  /** `onReady` is called when a report that had to wait can be made. */
  constructor(context: PodContext, onReady: () => void) {
    this.#context = context;
    this.#messages = new TerminationMessages(context, onReady);
  }

  /** Returns false if the report has to wait. */
  report(view: PodState, pendingResize: Reason | undefined): boolean {
    const { host, observer, pod } = this.#context;
    const messages = this.#messages.get(view.containers);
    if (!messages) return false;
    const previous = this.#last ?? pod.status;
    const status = generatePodStatus(view, { hostIps: host.node.ips, messages, pendingResize, previous });
    if (isDeepStrictEqual(status, this.#last)) return true;
    this.#last = status;
    for (const name of namesInBackOff(status).filter((each) => !namesInBackOff(previous).includes(each))) {
      const message = `Back-off restarting failed container ${name} in pod ${formatPod(pod)}`;
      this.#context.recordEvent('Warning', 'BackOff', message, findContainer(pod, name));
    }
    observer.onStatus(status);
    return true;
  }
}

function namesInBackOff(status: PodStatus | undefined): string[] {
  return containerStatuses(status).flatMap(({ name, state }) =>
    state?.waiting?.reason === 'CrashLoopBackOff' ? name : [],
  );
}
