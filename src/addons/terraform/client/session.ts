// The requests of one call from Terraform. Each has a time limit, and fails with its cause.
import { setTimeout as sleep } from 'node:timers/promises';
import { hasCode, LxpodError } from '../../../base/errors.ts';
import { monotonicNow } from '../../../base/host/clock.ts';
import { Client, type Resource } from '../../../client/client.ts';
import { hasReason, StatusError } from '../../../client/status-error.ts';
import { type Pod, PODS } from '../../../kube/types/core.ts';
import type { CallContext } from '../plugin/provider.ts';
import type { Settings } from './settings.ts';

export interface PodName {
  readonly namespace: string;
  readonly name: string;
}

export interface RequestOptions {
  /** On the monotonic clock. It shortens the usual limit of a request. */
  readonly deadline?: number;
  /** Goes on when the user interrupts, as only its answer can say what exists. */
  readonly isUninterruptible?: boolean;
}

const REQUEST_TIMEOUT_MS = { least: 5000, usual: 30_000 };
const POLL_INTERVAL_MS = { first: 20, last: 1000 };

export class Session {
  readonly settings: Settings;
  readonly call: CallContext;
  #client: Client | undefined;

  static async run<T>(settings: Settings, call: CallContext, work: (session: Session) => Promise<T>): Promise<T> {
    const session = new Session(settings, call);
    return work(session).finally(() => session.#client?.close());
  }

  private constructor(settings: Settings, call: CallContext) {
    this.settings = settings;
    this.call = call;
  }

  get client(): Client {
    const { transport } = this.settings;
    if (!transport) {
      const hint = 'Apply what they depend on first, with -target.';
      throw new LxpodError('wrong-state', "the provider's settings are not known yet", { hint });
    }
    const onWarning = (detail: string): void =>
      this.call.report({ severity: 'warning', summary: 'The API warns', detail });
    return (this.#client ??= new Client(transport, { onWarning }));
  }

  pods(namespace: string | undefined): Resource<Pod> {
    return this.client.resource(PODS, namespace);
  }

  async request<T>(send: (signal: AbortSignal) => Promise<T>, options: RequestOptions = {}): Promise<T> {
    const { deadline = Infinity, isUninterruptible } = options;
    const { transport } = this.client;
    const stop = isUninterruptible ? [] : [this.call.signal];
    // A credential plugin may wait for a person, so its time doesn't count.
    await transport.prepare?.(stop[0]);
    const limit = Math.max(REQUEST_TIMEOUT_MS.least, Math.min(REQUEST_TIMEOUT_MS.usual, deadline - monotonicNow()));
    const timeout = new AbortController();
    const message = `the API at ${transport.address} timed out: no answer in ${Math.round(limit / 1000)} s`;
    const timer = setTimeout(() => timeout.abort(new LxpodError('timeout', message)), limit);
    const signal = AbortSignal.any([timeout.signal, ...stop]);
    try {
      return await send(signal);
    } catch (error) {
      signal.throwIfAborted();
      throw this.#withHint(error);
    } finally {
      clearTimeout(timer);
    }
  }

  /** Nothing only if the server says that this Pod doesn't exist. Any other 404 says nothing about it. */
  async find({ namespace, name }: PodName, options?: RequestOptions): Promise<Pod | undefined> {
    const get = (signal: AbortSignal): Promise<Pod> => this.pods(namespace).get(name, { signal });
    try {
      const pod = await this.request(get, options);
      if (pod?.kind !== 'Pod') throw this.#notKubernetesError('an object that is no Pod');
      return pod;
    } catch (error) {
      if (isPodNotFound(error)) return undefined;
      throw error;
    }
  }

  /** Reads a Pod until `isDone`, or returns false at the deadline. A server that is away gets until then to return. */
  async poll(address: PodName, deadline: number, isDone: (pod: Pod | undefined) => boolean): Promise<boolean> {
    for (let interval = POLL_INTERVAL_MS.first; ; interval = Math.min(1.25 * interval, POLL_INTERVAL_MS.last)) {
      const isLast = monotonicNow() >= deadline;
      const found = await this.find(address, { deadline }).catch((error: unknown) => {
        if (monotonicNow() >= deadline || !isTransient(error)) throw error;
        return 'away' as const;
      });
      if (found !== 'away' && isDone(found)) return true;
      if (isLast) return false;
      const { signal } = this.call;
      await sleep(Math.max(0, Math.min(interval, deadline - monotonicNow())), undefined, { signal }).catch(() =>
        signal.throwIfAborted(),
      );
    }
  }

  #withHint(error: unknown): unknown {
    const { address } = this.client.transport;
    if (error instanceof SyntaxError) return this.#notKubernetesError('text that is not JSON');
    if (error instanceof StatusError && error.status.code === 401) {
      const hint = 'It is missing, wrong or expired. Over http:// none is sent.';
      return new LxpodError('failed', `the API at ${address} refused the credential: 401 Unauthorized`, { hint });
    }
    if (error instanceof StatusError && isNotFromKubernetes(error)) {
      return this.#notKubernetesError(`${error.status.code} ${error.message.slice(0, 200)}`);
    }
    if (!this.settings.isLocal || !(error instanceof LxpodError) || !error.cause) return error;
    const hint = hasCode(error.cause, 'EACCES')
      ? 'Only root may use this socket. Others set config_path to a file from `sudo lxpod kubeconfig`.'
      : "Start lxpod's daemon with `sudo lxpod serve`, or its unit. For a cluster, set config_path or host.";
    return new LxpodError(error.code, error.message, { hint, cause: error.cause });
  }

  #notKubernetesError(answer: string): LxpodError {
    const hint = 'Is this the address of a Kubernetes API?';
    return new LxpodError('failed', `the server at ${this.client.transport.address} answered ${answer}`, { hint });
  }
}

/** Kubernetes refuses with a Status, and says what it hasn't found. */
function isNotFromKubernetes({ status: { code = 0, kind, details } }: StatusError): boolean {
  return code === 404 ? !details : code < 500 && kind !== 'Status';
}

export function isPodNotFound(error: unknown): boolean {
  return hasReason(error, 'NotFound') && error.status.details?.kind === 'pods';
}

/** Whether the server gave no verdict, so that a write may or may not have happened. */
export function isTransient(error: unknown): boolean {
  return hasCode(error, 'unavailable', 'timeout') || (error instanceof StatusError && (error.status.code ?? 0) >= 500);
}

export function idOf({ namespace, name }: PodName): string {
  return `${namespace}/${name}`;
}

export function podNameOf({ metadata }: Pod): PodName {
  return { namespace: metadata?.namespace || 'default', name: metadata?.name ?? '' };
}
