import { Agent, type IncomingMessage, request } from 'node:http';
import { hasCode, LxpodError, messageOf } from '../base/errors.ts';
import { parseJson, stringifyJson } from '../kube/manifest/json-text.ts';
import type { ResourceType, Status } from '../kube/types/types.ts';
import { StatusError } from './api-error.ts';
import { Resource } from './resource.ts';
import type { Transport } from './transport.ts';

export type Query = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

export interface Request {
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly query?: Query;
  /** Sent as JSON. */
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string;
  readonly signal?: AbortSignal;
}

export interface ClientOptions {
  /** Its user agent, and so the manager of the fields that it writes. */
  readonly name?: string;
  /** Hears the server's warnings, such as that a field is deprecated. */
  readonly onWarning?: (message: string) => void;
}

const MAX_ATTEMPTS = 10;

/** A client for Kubernetes' HTTP API. A refusal throws `ApiError`, and a server out of reach `unavailable`. */
export class Client {
  readonly transport: Transport;
  readonly #agent = new Agent({ keepAlive: true, maxFreeSockets: 8 });
  readonly #options: ClientOptions;

  constructor(transport: Transport, options: ClientOptions = {}) {
    this.transport = transport;
    this.#options = options;
    this.#agent.createConnection = () => transport.connect();
  }

  /** The objects of one kind: in `namespace`, or without it in all. */
  resource<T>(type: ResourceType<T>, namespace?: string): Resource<T> {
    return new Resource(this, type, namespace);
  }

  async json<T>(options: Request): Promise<T> {
    return parseJson(await this.#read(await this.stream(options))) as T;
  }

  /** Returns once the answer has begun. While the server says that it is too busy, it waits and asks again. */
  async stream(options: Request): Promise<IncomingMessage> {
    for (let attempt = 1; ; attempt++) {
      await this.transport.prepare?.(options.signal);
      const response = await this.#send(options);
      for (const header of response.headersDistinct.warning ?? []) this.#options.onWarning?.(warningText(header));
      if ((response.statusCode ?? 500) < 300) return response;
      if (response.statusCode === 401) this.transport.onUnauthorized?.();
      const refusal = await this.readError(response);
      if (response.statusCode !== 429 || attempt === MAX_ATTEMPTS) throw refusal;
      await new Promise((resolve) => setTimeout(resolve, 1000 * (Number(response.headers['retry-after']) || 1)));
    }
  }

  /** The error that an unsuccessful answer stands for. */
  async readError(response: IncomingMessage): Promise<StatusError> {
    const body = await this.#read(response);
    const { statusCode: code } = response;
    // A gateway's JSON has no code, or one of its own.
    if (response.headers['content-type']?.startsWith('application/json'))
      return new StatusError({ ...(parseJson(body) as Status), code });
    // Kubernetes answers in plain text for a group that it doesn't serve.
    return new StatusError({ code, reason: code === 404 ? 'NotFound' : undefined, message: body.trim() });
  }

  /** Ends every connection, and with them the watches. */
  close(): void {
    this.#agent.destroy();
  }

  #send(options: Request): Promise<IncomingMessage> {
    const { method = 'GET', signal } = options;
    const body = options.body === undefined ? undefined : Buffer.from(stringifyJson(options.body));
    const headers = {
      accept: options.accept ?? 'application/json',
      'user-agent': this.#options.name ?? 'lxpod',
      ...(body && { 'content-type': options.contentType ?? 'application/json', 'content-length': body.length }),
      ...this.transport.headers?.(),
    };
    return new Promise((resolve, reject) => {
      let answered = false;
      const path = (this.transport.basePath ?? '') + pathWithQuery(options);
      const call = request({ agent: this.#agent, method, path, headers, signal });
      call.on('response', (response) => {
        answered = true;
        resolve(response);
      });
      call.on('error', (error) => {
        if (answered) return;
        // The server may have closed an idle connection just as we used it. Only a read is safe to send twice.
        const wasStale = call.reusedSocket && method === 'GET' && hasCode(error, 'ECONNRESET', 'EPIPE');
        if (wasStale) resolve(this.#send(options));
        else reject(signal?.aborted ? error : this.#unreachable(error));
      });
      call.end(body);
    });
  }

  #read(response: IncomingMessage): Promise<string> {
    return new Promise((resolve, reject) => {
      const chunks: Buffer[] = [];
      response.on('data', (chunk: Buffer) => chunks.push(chunk));
      response.on('end', () => resolve(Buffer.concat(chunks).toString()));
      response.on('error', (error) => reject(this.#unreachable(error)));
    });
  }

  #unreachable(cause: unknown): LxpodError {
    const message = `cannot reach the API at ${this.transport.address}: ${messageOf(cause)}`;
    return new LxpodError('unavailable', message, { cause });
  }
}

export function pathWithQuery({ path, query = {} }: Pick<Request, 'path' | 'query'>): string {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value === undefined ? [] : [value].flat().map((item) => `${name}=${encodeURIComponent(item)}`),
  );
  return pairs.length > 0 ? `${path}?${pairs.join('&')}` : path;
}

/** The text of a header such as `299 - "text"`, which Node.js has read as Latin-1. */
function warningText(header: string): string {
  const quoted = /"((?:[^"\\]|\\.)*)"/.exec(header)?.[1] ?? header;
  return Buffer.from(quoted.replace(/\\(.)/g, '$1'), 'latin1').toString();
}
