// Access to the Kubernetes API during one RPC from Terraform, with time-outs and errors that say what to do.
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

interface RequestOptions {
  /** Finishes the request even if the user interrupts Terraform. Set it when the state depends on the response. */
  readonly isUninterruptible?: boolean;
}

const REQUEST_TIMEOUT_MS = { min: 5000, max: 30_000 };
const POLL_INTERVAL_MS = { initial: 20, max: 1000 };

/** Wraps a method of a resource or data source, so that each call gets its own session. */
export function withSession<Input, Output>(
  settings: () => Settings,
  method: (session: Session, input: Input) => Promise<Output>,
): (input: Input, call: CallContext) => Promise<Output> {
  return async (input, call) => {
    const session = new Session(settings(), call);
    return method(session, input).finally(() => session.close());
  };
}

export class Session {
  readonly settings: Settings;
  readonly call: CallContext;
  #client: Client | undefined;
  #deadline = Infinity;

  constructor(settings: Settings, call: CallContext) {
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

  /** Sets the operation's deadline, which ends `poll` and can shorten the time-out of each request. */
  startDeadline(timeoutMs: number): void {
    this.#deadline = monotonicNow() + timeoutMs;
  }

  get #remainingMs(): number {
    return Math.max(0, this.#deadline - monotonicNow());
  }

  pods(namespace: string | undefined): Resource<Pod> {
    return this.client.resource(PODS, namespace);
  }

  async request<T>(send: (signal: AbortSignal) => Promise<T>, { isUninterruptible }: RequestOptions = {}): Promise<T> {
    const { transport } = this.client;
    const stop = isUninterruptible ? [] : [this.call.signal];
    // A credential plugin may prompt the user, so the time-out starts after it has run.
    await transport.prepare?.(stop[0]);
    const limit = Math.max(REQUEST_TIMEOUT_MS.min, Math.min(REQUEST_TIMEOUT_MS.max, this.#remainingMs));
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

  /** Returns `undefined` only if the API server reports that this Pod doesn't exist. Any other 404 throws. */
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

  /** Polls a Pod until `isDone`, or returns false at the deadline. Transient errors are retried until the deadline. */
  async poll(podName: PodName, isDone: (pod: Pod | undefined) => boolean): Promise<boolean> {
    const { signal } = this.call;
    for (let interval = POLL_INTERVAL_MS.initial; ; interval = Math.min(1.25 * interval, POLL_INTERVAL_MS.max)) {
      const isLast = this.#remainingMs === 0;
      const found = await this.find(podName).catch((error: unknown) => {
        if (this.#remainingMs === 0 || !isTransient(error)) throw error;
        return 'unavailable' as const;
      });
      if (found !== 'unavailable' && isDone(found)) return true;
      if (isLast) return false;
      await sleep(Math.min(interval, this.#remainingMs), undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }

  close(): void {
    this.#client?.close();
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

/** A Kubernetes API server sends its errors as a Status, and a 404 has details on what was not found. */
function isNotFromKubernetes({ status: { code = 0, kind, details } }: StatusError): boolean {
  return code === 404 ? !details : code < 500 && kind !== 'Status';
}

export function isPodNotFound(error: unknown): boolean {
  return hasReason(error, 'NotFound') && error.status.details?.kind === 'pods';
}

/** Whether the request ended without a definite answer, so that a write may or may not have happened. */
export function isTransient(error: unknown): boolean {
  return hasCode(error, 'unavailable', 'timeout') || (error instanceof StatusError && (error.status.code ?? 0) >= 500);
}

export function idOf({ namespace, name }: PodName): string {
  return `${namespace}/${name}`;
}

export function podNameOf({ metadata }: Pod): PodName {
  return { namespace: metadata?.namespace || 'default', name: metadata?.name ?? '' };
}
