import { Agent, type IncomingMessage, request } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { errorMessage, hasCode, LxpodError } from '../base/errors.ts';
import { parseJson, stringifyJson } from '../base/json.ts';
import {
  type DeleteOptions,
  type KubeObject,
  type List,
  PATCH_TYPES,
  type PatchType,
  type ResourceType,
  type Status,
  type WatchEvent,
} from '../kube/types/meta.ts';
import { StatusError } from './status-error.ts';
import type { Transport } from './transport.ts';

export type Query = Readonly<Record<string, string | number | boolean | readonly string[] | undefined>>;

interface Request {
  readonly method?: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string;
  readonly query?: Query;
  /** Sent as JSON. */
  readonly body?: unknown;
  readonly contentType?: string;
  readonly accept?: string;
  readonly signal?: AbortSignal;
}

interface ClientOptions {
  /** The User-Agent header. The API also uses it as the default field manager. */
  readonly name?: string;
  /** Called with each of the server's warnings, such as that a field is deprecated. */
  readonly onWarning?: (message: string) => void;
}

const MAX_ATTEMPTS = 10;

/**
 * A client for the Kubernetes API, whether lxpod's own or a cluster's. An error response throws a `StatusError`, and a
 * server that can't be reached throws an `LxpodError` with the code `unavailable`.
 */
export class Client {
  readonly transport: Transport;
  readonly #agent = new Agent({ keepAlive: true, maxFreeSockets: 8 });
  readonly #options: ClientOptions;

  constructor(transport: Transport, options: ClientOptions = {}) {
    this.transport = transport;
    this.#options = options;
    this.#agent.createConnection = () => transport.connect();
  }

  /** A typed client for one kind, in `namespace` or else in all namespaces. */
  resource<T>(type: ResourceType<T>, namespace?: string): Resource<T> {
    return new Resource(this, type, namespace);
  }

  async json<T>(options: Request): Promise<T> {
    return parseJson(await this.#read(await this.stream(options))) as T;
  }

  /** Resolves once the response's headers have arrived. After a 429 response it waits and retries. */
  async stream(options: Request): Promise<IncomingMessage> {
    for (let attempt = 1; ; attempt++) {
      await this.transport.prepare?.(options.signal);
      const response = await this.#send(options);
      for (const header of response.headersDistinct.warning ?? []) this.#options.onWarning?.(warningText(header));
      if ((response.statusCode ?? 500) < 300) return response;
      if (response.statusCode === 401) this.transport.onUnauthorized?.();
      const error = await this.readError(response);
      if (response.statusCode !== 429 || attempt === MAX_ATTEMPTS) throw error;
      await sleep(1000 * (Number(response.headers['retry-after']) || 1));
    }
  }

  /** Reads an unsuccessful response, and turns it into an error. */
  async readError(response: IncomingMessage): Promise<StatusError> {
    const body = await this.#read(response);
    const { statusCode: code } = response;
    // Use the HTTP status code, as the JSON from a gateway may have no `code` or an unrelated one.
    if (response.headers['content-type']?.startsWith('application/json'))
      return new StatusError({ ...(parseJson(body) as Status), code });
    // Kubernetes answers in plain text for a group that it doesn't serve.
    return new StatusError({ code, reason: code === 404 ? 'NotFound' : undefined, message: body.trim() });
  }

  /** Closes every connection, which also ends the watches. */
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
      let hasResponse = false;
      const path = (this.transport.basePath ?? '') + pathWithQuery(options);
      const outgoing = request({ agent: this.#agent, method, path, headers, signal });
      outgoing.on('response', (response) => {
        hasResponse = true;
        resolve(response);
      });
      outgoing.on('error', (error) => {
        if (hasResponse) return;
        // The server may have closed an idle connection just as it was reused. Only a GET is safe to send twice.
        const canRetry = outgoing.reusedSocket && method === 'GET' && hasCode(error, 'ECONNRESET', 'EPIPE');
        if (canRetry) resolve(this.#send(options));
        else reject(signal?.aborted ? error : this.#unreachable(error));
      });
      outgoing.end(body);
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
    const message = `cannot reach the API at ${this.transport.address}: ${errorMessage(cause)}`;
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

export interface Selectors {
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
}

interface ListOptions extends Selectors {
  readonly limit?: number;
  readonly continue?: string;
  readonly signal?: AbortSignal;
}

interface WatchOptions extends Selectors {
  /** Without a version, the watch begins with an `ADDED` event for each existing object. */
  readonly resourceVersion?: string;
  readonly accept?: string;
  readonly signal?: AbortSignal;
}

export interface WriteOptions {
  /** Such as `status`. */
  readonly subresource?: string;
  readonly dryRun?: boolean;
  /** For a dry run, a Namespace or a ServiceAccount to treat as existing. Only the local API has this. */
  readonly assume?: readonly KubeObject[];
  readonly fieldValidation?: 'Strict' | 'Warn' | 'Ignore';
  readonly fieldManager?: string;
  readonly signal?: AbortSignal;
}

interface PatchOptions extends WriteOptions {
  /** `apply` is server-side apply, which needs a `fieldManager`. */
  readonly type?: PatchType;
  /** Whether an apply takes conflicting fields over from other field managers. */
  readonly force?: boolean;
}

/** The verbs for one kind: client-go's ResourceInterface. `create` and `update` prefer the object's own namespace. */
export class Resource<T = KubeObject> {
  readonly type: ResourceType<T>;
  readonly #client: Client;
  readonly #namespace: string | undefined;

  constructor(client: Client, type: ResourceType<T>, namespace: string | undefined) {
    this.#client = client;
    this.type = type;
    this.#namespace = namespace;
  }

  /** The URL path of the collection, of one object, or of one of its subresources. */
  path(name?: string, subresource?: string): string {
    return this.#pathIn(this.#namespace, name, subresource);
  }

  get(name: string, options: { subresource?: string; signal?: AbortSignal } = {}): Promise<T> {
    return this.#client.json({ path: this.path(name, options.subresource), signal: options.signal });
  }

  /** Fills in each item's `apiVersion` and `kind`, which kube-apiserver leaves out of a list. */
  async list({ signal, ...query }: ListOptions = {}): Promise<List<T>> {
    const list = await this.#client.json<List<T>>({ path: this.path(), query, signal });
    const { apiVersion, kind } = this.type;
    return { ...list, items: list.items.map((item) => ({ apiVersion, kind, ...item })) };
  }

  create(object: T & KubeObject, options: WriteOptions = {}): Promise<T> {
    const path = this.#pathIn(object.metadata?.namespace || this.#namespace);
    return this.#write({ method: 'POST', path, body: this.#withTypeMeta(object) }, options);
  }

  /** Fails with `Conflict` if the object has a `resourceVersion` or a `uid` that differs from the stored one. */
  update(object: T & KubeObject, options: WriteOptions = {}): Promise<T> {
    const { namespace, name = '' } = object.metadata ?? {};
    const path = this.#pathIn(namespace || this.#namespace, name, options.subresource);
    return this.#write({ method: 'PUT', path, body: this.#withTypeMeta(object) }, options);
  }

  /** A merge patch, unless `type` says otherwise. */
  patch(name: string, patch: unknown, options: PatchOptions = {}): Promise<T> {
    const path = this.path(name, options.subresource);
    const contentType = PATCH_TYPES[options.type ?? 'merge'];
    return this.#write({ method: 'PATCH', path, contentType, body: patch }, options);
  }

  /** Returns the object's last state or, for some kinds, a Status. */
  delete(name: string, options: DeleteOptions = {}, signal?: AbortSignal): Promise<T | Status> {
    return this.#client.json({ method: 'DELETE', path: this.path(name), body: options, signal });
  }

  /** Yields the events of one connection. Throws `Expired` if the version is too old. `Reflector` handles reconnecting. */
  async *watch({ signal, accept, ...options }: WatchOptions = {}): AsyncGenerator<WatchEvent<T>> {
    const query = { ...options, watch: true, allowWatchBookmarks: true };
    for await (const line of readLines(await this.#client.stream({ path: this.path(), query, accept, signal }))) {
      const event = parseJson(line) as WatchEvent<T> | { type: 'ERROR'; object: Status };
      if (event.type === 'ERROR') throw new StatusError(event.object);
      yield event;
    }
  }

  #write(request: Request, options: PatchOptions): Promise<T> {
    const { dryRun, fieldValidation, fieldManager, type, force, signal } = options;
    const assume = options.assume?.map((object) => stringifyJson(object));
    const query = { dryRun: dryRun ? 'All' : undefined, assume, fieldValidation, fieldManager };
    return this.#client.json({ ...request, query: type === 'apply' ? { ...query, force } : query, signal });
  }

  #withTypeMeta(object: KubeObject): KubeObject {
    return { apiVersion: this.type.apiVersion, kind: this.type.kind, ...object };
  }

  #pathIn(namespace: string | undefined, name?: string, subresource?: string): string {
    const { apiVersion, plural, namespaced } = this.type;
    const scope = namespaced && namespace !== undefined ? `/namespaces${pathSegment(namespace)}` : '';
    const object = [name, subresource || undefined].map(pathSegment).join('');
    return `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}${scope}/${plural}${object}`;
  }
}

/** Rejects a name that would change the path. An empty name would address, and so could delete, the whole collection. */
function pathSegment(name: string | undefined): string {
  if (name === undefined) return '';
  if (/^\.{0,2}$|[/%]/.test(name)) throw new LxpodError('invalid', `${JSON.stringify(name)} cannot be a name`);
  return `/${encodeURIComponent(name)}`;
}

async function* readLines(response: IncomingMessage): AsyncGenerator<string> {
  let rest = '';
  try {
    for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
      const parts = chunk.split('\n');
      parts[0] = rest + parts[0];
      rest = parts.pop() ?? '';
      yield* parts.filter(Boolean);
    }
  } catch (cause) {
    throw new LxpodError('unavailable', `the watch was cut off: ${errorMessage(cause)}`, { cause });
  }
}
