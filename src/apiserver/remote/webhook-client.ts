// Sends reviews to admission and conversion webhooks.
import type { IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { Agent, request, type RequestOptions } from 'node:https';
import type { SecureContextOptions } from 'node:tls';
import { withTimeout } from '../../base/concurrency.ts';
import { errorMessage, hasCode, LxpodError } from '../../base/errors.ts';
import { isObject, type JsonObject, stringifyJson, tryParseJson } from '../../base/json.ts';
import { joinHostPort } from '../../base/net.ts';
import type { WebhookClientConfig } from '../../kube/types/admission.ts';
import { LIMITS } from '../limits.ts';
import type { Store } from '../storage/store.ts';
import { resolveService } from './service-resolver.ts';

const IDLE_TIMEOUT_MS = 90_000;
const STOPPING_TIMEOUT_MS = 2000;
const MAX_QUOTED_CHARACTERS = 2048;

type Connection = Omit<RequestOptions, 'headers'> & SecureContextOptions & { headers?: OutgoingHttpHeaders };

export class WebhookClient {
  readonly #store: Store;
  /** It keeps connections apart by address, server name and CA, so one is never reused under another's trust. */
  readonly #agent = new Agent({ keepAlive: true, timeout: IDLE_TIMEOUT_MS, maxFreeSockets: 25 });
  readonly #calls = new Set<AbortController>();
  #isStopping = false;

  constructor(store: Store) {
    this.#store = store;
  }

  /**
   * Posts a review and returns the JSON object that the webhook answers. The messages of its errors are
   * kube-apiserver's. Their code is `cancelled` after `hurry` or `signal` has ended the call, which says nothing about
   * the webhook.
   */
  async post(
    config: WebhookClientConfig,
    review: object,
    timeoutSeconds: number,
    signal?: AbortSignal,
  ): Promise<JsonObject> {
    const url = `${urlOf(config)}?timeout=${timeoutSeconds}s`;
    const body = Buffer.from(stringifyJson(review));
    const { status, text } = await this.#cancellable(signal, (cancel) =>
      withTimeout(timeoutSeconds * 1000, cancel, async (timeout) => {
        try {
          return await send(url, { ...this.#connectionOptions(config), signal: timeout }, body);
        } catch (cause) {
          if (cancel.aborted) throw new LxpodError('cancelled', 'the call to a webhook was cancelled');
          const reason = timeout.aborted ? 'context deadline exceeded' : errorMessage(cause);
          throw new LxpodError('unavailable', `Post "${url}": ${reason}`, { cause });
        }
      }),
    );
    const answer = tryParseJson(text);
    if (status < 200 || status > 206) throw new LxpodError('failed', describeFailure(status, text, answer));
    if (!isObject(answer)) throw new LxpodError('failed', 'the response is not a JSON object');
    return answer;
  }

  /** Gives each call, begun or yet to come, only a moment to finish, so that no webhook holds up the daemon's exit. */
  hurry(): void {
    this.#isStopping = true;
    for (const call of this.#calls) cancelSoon(call);
  }

  close(): void {
    this.#isStopping = true;
    for (const call of this.#calls) call.abort();
    this.#agent.destroy();
  }

  async #cancellable<T>(signal: AbortSignal | undefined, work: (cancel: AbortSignal) => Promise<T>): Promise<T> {
    const call = new AbortController();
    const cancel = (): void => call.abort();
    if (signal?.aborted) cancel();
    if (this.#isStopping) cancelSoon(call);
    signal?.addEventListener('abort', cancel);
    this.#calls.add(call);
    try {
      return await work(call.signal);
    } finally {
      this.#calls.delete(call);
      signal?.removeEventListener('abort', cancel);
    }
  }

  #connectionOptions({ service, caBundle }: WebhookClientConfig): Connection {
    // As in Go, each certificate of the bundle is trusted, also if it isn't a root.
    const trust = caBundle ? { ca: Buffer.from(caBundle, 'base64'), allowPartialTrustChain: true } : {};
    if (!service) return { agent: this.#agent, ...trust };
    const { namespace, name, port = 443 } = service;
    const endpoint = resolveService(this.#store, service);
    const servername = `${name}.${namespace}.svc`;
    const headers = { host: joinHostPort(servername, port) };
    return { agent: this.#agent, ...trust, hostname: endpoint.host, port: endpoint.port, servername, headers };
  }
}

function cancelSoon(call: AbortController): void {
  setTimeout(() => call.abort(), STOPPING_TIMEOUT_MS).unref();
}

function urlOf({ url = '', service }: WebhookClientConfig): string {
  if (!service) return url;
  const { namespace, name, port = 443, path } = service;
  return `https://${name}.${namespace}.svc:${port}${path || '/'}`;
}

async function send(url: string, options: Connection, body: Buffer): Promise<{ status: number; text: string }> {
  const headers = { ...options.headers, accept: 'application/json, */*', 'content-type': 'application/json' };
  const sent = request(url, { ...options, method: 'POST', headers });
  let response: IncomingMessage;
  try {
    response = await new Promise((resolve, reject) => sent.on('response', resolve).on('error', reject).end(body));
  } catch (error) {
    // The webhook closed an idle connection just as it was taken from the pool.
    if (sent.reusedSocket && hasCode(error, 'ECONNRESET', 'EPIPE')) return send(url, options, body);
    throw error;
  }
  // A conversion webhook returns every object that it was sent, so the limit grows with the review.
  const limit = LIMITS.webhookResponseBytes + 2 * body.length;
  return { status: response.statusCode ?? 0, text: await readResponse(response, limit) };
}

/** Throws as soon as the body exceeds `limit` bytes. */
export async function readResponse(response: IncomingMessage, limit: number): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > limit) throw new LxpodError('failed', `the response is larger than ${limit} bytes`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

function describeFailure(status: number, text: string, answer: unknown): string {
  if (isObject(answer) && answer.kind === 'Status' && typeof answer.message === 'string') return answer.message;
  if (status === 404) return 'the server could not find the requested resource';
  const quoted = JSON.stringify(text.trim().slice(0, MAX_QUOTED_CHARACTERS));
  if (status >= 500) return `an error on the server (${quoted}) has prevented the request from succeeding`;
  return `the server responded with the status code ${status}: ${quoted}`;
}
