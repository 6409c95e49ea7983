import { isDeepStrictEqual } from 'node:util';
import { podStatus } from '../life/status.ts';
import type { PodView, Reason } from '../life/view.ts';
import { containerStatuses, fullName, memberNamed, type PodStatus } from '../spec.ts';
import { TerminationMessages } from './termination-messages.ts';
import type { PodContext } from './types.ts';

/** Tells a Pod's observer each new status. */
export class StatusReporter {
  readonly #context: PodContext;
  readonly #messages: TerminationMessages;
  #last: PodStatus | undefined;

  /** `onReady` is called when a report that had to wait can be made. */
  constructor(context: PodContext, onReady: () => void) {
    this.#context = context;
    this.#messages = new TerminationMessages(context, onReady);
  }

  /** Returns false if the report has to wait. */
  report(view: PodView, resizeRefusal: Reason | undefined): boolean {
    const { host, observer, pod } = this.#context;
    const messages = this.#messages.of(view.containers);
    if (!messages) return false;
    const previous = this.#last ?? pod.status;
    const status = podStatus(view, { hostIps: host.machine.ips, messages, resizeRefusal, previous });
    if (isDeepStrictEqual(status, this.#last)) return true;
    this.#last = status;
    for (const name of backingOff(status).filter((each) => !backingOff(previous).includes(each))) {
      const message = `Back-off restarting failed container ${name} in pod ${fullName(pod)}`;
      this.#context.event('Warning', 'BackOff', message, memberNamed(pod, name));
    }
    observer.status(status);
    return true;
  }
}

function backingOff(status: PodStatus | undefined): string[] {
  return containerStatuses(status).flatMap(({ name, state }) =>
    state?.waiting?.reason === 'CrashLoopBackOff' ? name : [],
  );
}
