import { createReadStream } from 'node:fs';
import { stat } from 'node:fs/promises';
import { buffer } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { ignoring } from '../../../base/errors.ts';
import { INTERFACES_CONDITION } from '../../../kube/machinery/interfaces.ts';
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

// Kubelet's limits on termination messages.
const MAX_MESSAGE_BYTES = 4096;
const MAX_POD_MESSAGE_BYTES = 12 * 1024;
const MAX_LOG_LINES = 80;
const MAX_LOG_BYTES = 2048;

/** Generates the Pod's status, and passes it to the observer whenever it has changed. */
export class StatusManager {
  readonly #context: PodContext;
  readonly #onReady: () => void;
  /** The termination messages of exited containers, by container ID. Each is read once. */
  readonly #messages = new Map<string, string>();
  readonly #reading = new Set<string>();
  #last: PodStatus | undefined;

  /** `onReady` is called when a report that had to wait can be repeated. */
  constructor(context: PodContext, onReady: () => void) {
    this.#context = context;
    this.#onReady = onReady;
  }

  /** Returns false, and reports nothing, while a termination message is being read: no exit is reported without it. */
  report(state: PodState, pendingResize: Reason | undefined): boolean {
    const { host, observer, pod } = this.#context;
    const messages = this.#messages;
    for (const id of messages.keys()) if (!state.containers.some((run) => run.id === id)) messages.delete(id);
    for (const run of state.containers) {
      if (run.exit && !messages.has(run.id) && !this.#reading.has(run.id)) void this.#loadMessage(run);
    }
    if (this.#reading.size > 0) return false;

    const previous = this.#last ?? pod.status;
    const status = generatePodStatus(state, { hostIps: host.node.ips, messages, pendingResize, previous });
    if (isDeepStrictEqual(status, this.#last)) return true;
    this.#last = status;
    for (const name of namesInBackOff(status).filter((each) => !namesInBackOff(previous).includes(each))) {
      const message = `Back-off restarting failed container ${name} in pod ${formatPod(pod)}`;
      this.#context.recordEvent('Warning', 'BackOff', message, findContainer(pod, name));
    }
    this.#recordCardChange(previous, status);
    observer.onStatus(status);
    return true;
  }

  #recordCardChange(...statuses: [before: PodStatus | undefined, after: PodStatus]): void {
    const [before, after] = statuses.map((each) => each?.conditions?.find(({ type }) => type === INTERFACES_CONDITION));
    if (!after?.message || after.message === before?.message) return;
    if (after.status === 'True') this.#context.recordEvent('Normal', 'InterfacesReady', after.message);
    else this.#context.recordEvent('Warning', 'InterfaceNotReady', after.message);
  }

  async #loadMessage(run: Container): Promise<void> {
    this.#reading.add(run.id);
    const bytes = await readTerminationMessage(this.#context, run).catch(this.#context.host.onWarning);
    const limit = Math.floor(MAX_POD_MESSAGE_BYTES / podContainers(this.#context.pod).length);
    this.#messages.set(run.id, bytes?.toString('utf8', 0, limit) ?? '');
    this.#reading.delete(run.id);
    this.#onReady();
  }
}

function namesInBackOff(status: PodStatus | undefined): string[] {
  const waiting = containerStatuses(status).filter(({ state }) => state?.waiting?.reason === 'CrashLoopBackOff');
  return waiting.map(({ name }) => name);
}

async function readTerminationMessage({ files, pod }: PodContext, run: Container): Promise<Buffer | undefined> {
  const written = await readFileTail(files.terminationMessage(run.config)).catch(ignoring('ENOENT'));
  const fallsBack = findContainer(pod, run.config.name)?.spec.terminationMessagePolicy === 'FallbackToLogsOnError';
  if (written?.length || !fallsBack || run.exit?.code === 0 || !run.logPath) return written;
  return (await buffer(formatLog(readLog(run.logPath, { tail: MAX_LOG_LINES })))).subarray(-MAX_LOG_BYTES);
}

async function readFileTail(path: string): Promise<Buffer> {
  const start = Math.max((await stat(path)).size - MAX_MESSAGE_BYTES, 0);
  return buffer(createReadStream(path, { start, end: start + MAX_MESSAGE_BYTES - 1 }));
}
