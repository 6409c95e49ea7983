import { setMaxListeners } from 'node:events';
import { hasCode, LxpodError } from '../../../base/errors.ts';
import type { Client } from '../../../client/client.ts';
import { type Pod, PODS } from '../../../kube/types/core.ts';
import type { Stored } from '../../../kube/types/object-meta.ts';
import { NEWLINE } from '../../../node/kubelet/logs/format.ts';
import type { Output, Voice } from './output.ts';

export interface LogsOptions {
  readonly output: Output;
  /** Whether there will be only one container to hear from. */
  readonly isAlone: boolean;
  readonly onError: (error: unknown) => void;
}

const uidsOf = (pods: readonly Stored[]): Set<string> => new Set(pods.map(({ metadata }) => metadata.uid));

/** Passes on the output of each run of each container, once. */
export class Logs {
  readonly #client: Client;
  readonly #options: LogsOptions;
  readonly #closing = new AbortController();
  readonly #seen = new Set<string>();
  /** The UIDs of the Pods whose logs the daemon has broken off. */
  readonly #cutOff = new Set<string>();
  /** Each with its Pod's UID. */
  readonly #following = new Map<Promise<void>, string>();

  constructor(client: Client, options: LogsOptions) {
    this.#client = client;
    this.#options = options;
    setMaxListeners(0, this.#closing.signal);
  }

  notice(pod: Stored<Pod>): void {
    const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
    for (const status of [...initContainerStatuses, ...containerStatuses]) {
      const { name, state, lastState, containerID } = status;
      const prefix = this.#options.isAlone ? '' : `[${pod.metadata.name}/${name}] `;
      const voice = { prefix, isAside: initContainerStatuses.includes(status) };
      // A short run may have given way to the next before any status showed it.
      const runs = [
        { id: lastState?.terminated?.containerID, previous: true },
        { id: state?.waiting ? undefined : containerID, previous: false },
      ];
      for (const { id, previous } of runs) {
        if (!id || this.#seen.has(id)) continue;
        this.#seen.add(id);
        for (const stream of ['stdout', 'stderr'] as const)
          this.#track(pod, this.#follow(pod, { name, previous, stream, voice }));
      }
    }
  }

  /** Waits for the logs of these Pods that have begun. Each ends with its container. */
  drain(pods: readonly Stored[]): Promise<void> {
    const uids = uidsOf(pods);
    return this.#wait((uid) => uids.has(uid));
  }

  /** Waits for the logs of the Pods that are gone, and drops those of the Pods that stay. */
  async close(staying: readonly Stored[]): Promise<void> {
    const uids = uidsOf(staying);
    await this.#wait((uid) => !uids.has(uid));
    this.#closing.abort();
  }

  async #wait(isChosen: (uid: string) => boolean): Promise<void> {
    await Promise.all([...this.#following].filter(([, uid]) => isChosen(uid)).map(([following]) => following));
  }

  #track({ metadata }: Stored, following: Promise<void>): void {
    const tracked = following
      .catch((cause: unknown) => {
        if (this.#closing.signal.aborted || hasCode(cause, 'not-found', 'invalid')) return;
        if (!hasCode(cause, 'ECONNRESET')) return this.#options.onError(cause);
        if (this.#cutOff.has(metadata.uid)) return;
        this.#cutOff.add(metadata.uid);
        const hint = `\`lxpod logs -f ${metadata.name} -n ${metadata.namespace}\` shows the rest.`;
        const message = `the output of pod/${metadata.name} is cut off, as the daemon has stopped`;
        this.#options.onError(new LxpodError('unavailable', message, { hint, cause }));
      })
      .finally(() => this.#following.delete(tracked));
    this.#following.set(tracked, metadata.uid);
  }

  async #follow(
    { metadata }: Stored<Pod>,
    { name, previous, stream, voice }: { name: string; previous: boolean; stream: 'stdout' | 'stderr'; voice: Voice },
  ): Promise<void> {
    const path = this.#client.resource(PODS, metadata.namespace).path(metadata.name, 'log');
    const query = { container: name, previous, follow: true, stream: stream === 'stdout' ? 'Stdout' : 'Stderr' };
    for await (const chunk of (await this.#client.stream({
      path,
      query,
      signal: this.#closing.signal,
    })) as AsyncIterable<Buffer>) {
      await this.#options.output.write(
        voice,
        [...linesOf(chunk)].map((text) => ({ time: '', stream, text })),
      );
    }
  }
}

function* linesOf(chunk: Buffer): Generator<Buffer> {
  for (let start = 0, end; start < chunk.length; start = end) {
    end = chunk.indexOf(NEWLINE, start) + 1 || chunk.length;
    yield chunk.subarray(start, end);
  }
}
