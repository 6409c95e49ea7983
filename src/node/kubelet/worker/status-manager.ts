import { open } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '../../../base/errors.ts';
import type { Container } from '../../../runtime/runtime.ts';
import {
  containerStatuses,
  findContainer,
  formatPod,
  podContainers,
  type PodStatus,
  type Reason,
} from '../../pod/spec.ts';
import { formatLog } from '../logs/format.ts';
import { readLog } from '../logs/read.ts';
import type { PodState } from '../plan/pod-state.ts';
import { generatePodStatus } from '../plan/pod-status.ts';
import type { PodContext } from './context.ts';

/** Generates the Pod's status, and passes it to the observer whenever it has changed. */
export class StatusManager {
  readonly #context: PodContext;
  readonly #messages: TerminationMessages;
  #last: PodStatus | undefined;

  /** `onReady` is called when a report that had to wait for a termination message can be repeated. */
  constructor(context: PodContext, onReady: () => void) {
    this.#context = context;
    this.#messages = new TerminationMessages(context, onReady);
  }

  /** Returns false, and reports nothing, while a termination message is still being read. */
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

// Kubelet's limits on termination messages.
const MAX_MESSAGE_BYTES = 4096;
const MAX_POD_MESSAGE_BYTES = 12 * 1024;
const MAX_LOG_LINES = 80;
const MAX_LOG_BYTES = 2048;

/** Reads and caches the termination messages of a Pod's exited containers. */
export class TerminationMessages {
  readonly #context: PodContext;
  readonly #onRead: () => void;
  readonly #messages = new Map<string, string>();
  readonly #reading = new Set<string>();

  constructor(context: PodContext, onRead: () => void) {
    this.#context = context;
    this.#onRead = onRead;
  }

  /**
   * Returns the messages by container ID, or undefined while one is being read, so that no exit is reported without its
   * message.
   */
  get(containers: readonly Container[]): ReadonlyMap<string, string> | undefined {
    for (const id of this.#messages.keys()) if (!containers.some((each) => each.id === id)) this.#messages.delete(id);
    for (const container of containers) {
      if (container.exit && !this.#messages.has(container.id) && !this.#reading.has(container.id))
        void this.#fetch(container);
    }
    return this.#reading.size === 0 ? this.#messages : undefined;
  }

  async #fetch(container: Container): Promise<void> {
    this.#reading.add(container.id);
    const bytes = await this.#readMessage(container).catch(this.#context.host.onWarning);
    const limit = Math.floor(MAX_POD_MESSAGE_BYTES / podContainers(this.#context.pod).length);
    this.#messages.set(container.id, bytes?.toString('utf8', 0, limit) ?? '');
    this.#reading.delete(container.id);
    this.#onRead();
  }

  async #readMessage({ config, exit, logPath }: Container): Promise<Buffer | undefined> {
    const { files, pod } = this.#context;
    const written = await readFileTail(files.terminationMessage(config));
    const fallsBack = findContainer(pod, config.name)?.spec.terminationMessagePolicy === 'FallbackToLogsOnError';
    if (written?.length || !fallsBack || exit?.code === 0 || !logPath) return written;
    return (await buffer(formatLog(readLog(logPath, { tail: MAX_LOG_LINES })))).subarray(-MAX_LOG_BYTES);
  }
}

async function readFileTail(path: string): Promise<Buffer | undefined> {
  const file = await open(path).catch(ignoring('ENOENT'));
  if (!file) return undefined;
  try {
    const position = Math.max((await file.stat()).size - MAX_MESSAGE_BYTES, 0);
    const result = await file.read({ buffer: Buffer.alloc(MAX_MESSAGE_BYTES), position });
    return result.buffer.subarray(0, result.bytesRead);
  } finally {
    await file.close();
  }
}
