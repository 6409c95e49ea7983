import type { EventInfo } from '../../../client/events.ts';
import type { StoredPod } from '../spec.ts';

/** Events that tell of trouble which no other message covers. */
const NOTED = new Set([
  'Unhealthy',
  'FailedPostStartHook',
  'FailedPreStopHook',
  'FailedToRetrieveImagePullSecret',
  'Evicted',
  'DeadlineExceeded',
]);

export function subjectOf({ metadata }: StoredPod, container: string | undefined): string {
  return container ? `container "${container}" in Pod "${metadata.name}"` : `Pod "${metadata.name}"`;
}

/** What someone who watches a run should know beside the containers' own output. */
export class Notes {
  readonly #say: (text: string) => void;
  readonly #last = new Map<string, string>();

  constructor(say: (text: string) => void) {
    this.#say = say;
  }

  /** A probe that keeps failing is told of once. */
  add(subject: string, text: string): void {
    if (this.#last.get(subject) !== text) this.#say(`${subject}: ${text}`);
    this.#last.set(subject, text);
  }

  addEvent(pod: StoredPod, { type, reason, message, fieldPath = '' }: EventInfo): void {
    const subject = subjectOf(pod, /\{(.*)\}/.exec(fieldPath)?.[1]);
    const isRestart = reason === 'Killing' && message.startsWith('Container');
    if (reason === 'BackOff' && type === 'Warning')
      this.#say(`${subject}: it keeps exiting, and restarts after a pause`);
    else if (isRestart || NOTED.has(reason)) this.add(subject, message.trim());
  }
}
