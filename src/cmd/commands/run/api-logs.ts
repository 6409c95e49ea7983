import { setMaxListeners } from 'node:events';
import { hasCode, LxpodError } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { type Pod, PODS } from '../../../kube/types/core.ts';
import type { Stored } from '../../../kube/types/meta.ts';
import { NEWLINE } from '../../../node/kubelet/logs/format.ts';
import { statusesOf } from '../../cli/diagnosis/pod.ts';
import type { LogWriter, Output } from './output.ts';

/** Copies the logs of Pods in the API to the output. Each container instance is copied once. */
export class LogCopier {
  readonly #client: Client;
  readonly #output: Output;
  readonly #closing = new AbortController();
  readonly #seenContainerIds = new Set<string>();
  /** The UIDs of the Pods whose logs were cut off, so that each is reported once. */
  readonly #cutOff = new Set<string>();
  /** The copies in progress, each with its Pod's UID. */
  readonly #copies = new Map<Promise<void>, string>();

  constructor(client: Client, output: Output) {
    this.#client = client;
    this.#output = output;
    setMaxListeners(0, this.#closing.signal);
  }

  /** Starts copying the logs of the containers that are new in this status of the Pod. */
  copyNewLogs(pod: Stored<Pod>): void {
    for (const status of statusesOf(pod)) {
      const { name: container, state, lastState, containerID } = status;
      const isInit = pod.status?.initContainerStatuses?.includes(status) === true;
      const write = this.#output.logWriter({ pod: pod.metadata.name, container, isInit });
      // A short-lived container may have been restarted before any status showed it running.
      const instances = [
        { id: lastState?.terminated?.containerID, previous: true },
        { id: state?.waiting ? undefined : containerID, previous: false },
      ];
      for (const { id, previous } of instances) {
        if (!id || this.#seenContainerIds.has(id)) continue;
        this.#seenContainerIds.add(id);
        for (const stream of ['stdout', 'stderr'] as const) {
          const copy = this.#copy(pod, { container, previous, stream }, write)
            .catch((error: unknown) => this.#onError(pod, error))
            .finally(() => this.#copies.delete(copy));
          this.#copies.set(copy, pod.metadata.uid);
        }
      }
    }
  }

  /** Waits for the copies that have begun for the matching Pods. Each ends when its container does. */
  async drain(matches: (podUid: string) => boolean): Promise<void> {
    await Promise.all([...this.#copies].filter(([, uid]) => matches(uid)).map(([copy]) => copy));
  }

  /** Waits for the logs of the Pods that are gone, and drops those of the Pods that outlive the run. */
  async close(): Promise<void> {
    const staying = new Set((await this.#client.resource(PODS).list()).items.map(({ metadata }) => metadata?.uid));
    await this.drain((uid) => !staying.has(uid));
    this.#closing.abort();
  }

  async #copy(
    { metadata }: Stored<Pod>,
    { stream, ...instance }: { container: string; previous: boolean; stream: 'stdout' | 'stderr' },
    write: LogWriter,
  ): Promise<void> {
    const path = this.#client.resource(PODS, metadata.namespace).path(metadata.name, 'log');
    const query = { ...instance, follow: true, stream: stream === 'stdout' ? 'Stdout' : 'Stderr' };
    const log: AsyncIterable<Buffer> = await this.#client.stream({ path, query, signal: this.#closing.signal });
    for await (const chunk of log) await write([...splitLines(chunk)].map((text) => ({ stream, text })));
  }

  #onError({ metadata: { name, namespace, uid } }: Stored, cause: unknown): void {
    if (this.#closing.signal.aborted || hasCode(cause, 'not-found', 'invalid')) return;
    if (!hasCode(cause, 'ECONNRESET')) return this.#output.note(cause);
    if (this.#cutOff.has(uid)) return;
    this.#cutOff.add(uid);
    const hint = `\`lxpod logs -f ${name} -n ${namespace}\` shows the rest.`;
    const message = `the output of pod/${name} is cut off, as the daemon has stopped`;
    this.#output.note(new LxpodError('unavailable', message, { hint, cause }));
  }
}

/** Each piece keeps its line break. The last may have none. */
function* splitLines(chunk: Buffer): Generator<Buffer> {
  for (let start = 0, end; start < chunk.length; start = end) {
    end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length;
    yield chunk.subarray(start, end);
  }
}
