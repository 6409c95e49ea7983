import type { IncomingMessage } from 'node:http';
import { LxpodError, messageOf } from '../base/errors.ts';
import { parseJson } from '../kube/manifest/json-text.ts';
import type { KubeObject } from '../kube/manifest/kinds.ts';
import {
  type DeleteOptions,
  type List,
  PATCH_TYPES,
  type PatchType,
  type ResourceType,
  type Status,
  type WatchEvent,
} from '../kube/types/types.ts';
import { StatusError } from './api-error.ts';
import type { Client, Query, Request } from './client.ts';

export interface Selectors {
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
}

export interface ListOptions extends Selectors {
  readonly limit?: number;
  readonly continue?: string;
  readonly signal?: AbortSignal;
}

export interface WatchOptions extends Selectors {
  /** Without it, the watch begins with an `ADDED` for each object that exists. */
  readonly resourceVersion?: string;
  readonly accept?: string;
  readonly signal?: AbortSignal;
}

export interface WriteOptions {
  /** Such as `status`. */
  readonly subresource?: string;
  readonly dryRun?: boolean;
  readonly fieldValidation?: 'Strict' | 'Warn' | 'Ignore';
  readonly fieldManager?: string;
  readonly signal?: AbortSignal;
}

export interface PatchOptions extends WriteOptions {
  /** `apply` is server-side apply, which needs a `fieldManager`. */
  readonly type?: PatchType;
  /** Whether an apply takes fields from their owners. */
  readonly force?: boolean;
}

/** The objects of one kind. `create` and `update` take the namespace from the object, if it names one. */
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

  /** Each item gets its `apiVersion` and `kind`, which a cluster leaves out. */
  async list({ signal, ...query }: ListOptions = {}): Promise<List<T>> {
    const list = await this.#client.json<List<T>>({ path: this.path(), query, signal });
    const { apiVersion, kind } = this.type;
    return { ...list, items: list.items.map((item) => ({ apiVersion, kind, ...item })) };
  }

  create(object: T & KubeObject, options: WriteOptions = {}): Promise<T> {
    const path = this.#pathIn(object.metadata?.namespace || this.#namespace);
    return this.#write({ method: 'POST', path, body: this.#typed(object) }, options);
  }

  /** Refused with `Conflict` if the object's `resourceVersion` or `uid` is set, and is no longer the stored one. */
  update(object: T & KubeObject, options: WriteOptions = {}): Promise<T> {
    const { namespace, name = '' } = object.metadata ?? {};
    const path = this.#pathIn(namespace || this.#namespace, name, options.subresource);
    return this.#write({ method: 'PUT', path, body: this.#typed(object) }, options);
  }

  /** A merge patch, unless `type` says otherwise. */
  patch(name: string, patch: unknown, options: PatchOptions = {}): Promise<T> {
    const path = this.path(name, options.subresource);
    const contentType = PATCH_TYPES[options.type ?? 'merge'];
    return this.#write({ method: 'PATCH', path, contentType, body: patch }, options);
  }

  /** Returns the object as it last was, or for some kinds a Status. */
  delete(name: string, options: DeleteOptions = {}, signal?: AbortSignal): Promise<T | Status> {
    return this.#client.json({ method: 'DELETE', path: this.path(name), body: options, signal });
  }

  /** One connection's events. Throws `Expired` if `resourceVersion` is too old; `Cache` deals with all that. */
  async *watch({ signal, accept, ...options }: WatchOptions = {}): AsyncGenerator<WatchEvent<T>> {
    const query = { ...options, watch: true, allowWatchBookmarks: true };
    for await (const line of lines(await this.#client.stream({ path: this.path(), query, accept, signal }))) {
      const event = parseJson(line) as WatchEvent<T> | { type: 'ERROR'; object: Status };
      if (event.type === 'ERROR') throw new StatusError(event.object);
      yield event;
    }
  }

  #write(request: Request, options: PatchOptions): Promise<T> {
    return this.#client.json({ ...request, query: writeQuery(options), signal: options.signal });
  }

  #typed(object: KubeObject): KubeObject {
    return { apiVersion: this.type.apiVersion, kind: this.type.kind, ...object };
  }

  #pathIn(namespace: string | undefined, name?: string, subresource?: string): string {
    const { apiVersion, plural, namespaced } = this.type;
    const scope = namespaced && namespace !== undefined ? `/namespaces/${segment(namespace)}` : '';
    const object = name === undefined ? '' : `/${segment(name)}${subresource ? `/${segment(subresource)}` : ''}`;
    return `${apiVersion.includes('/') ? '/apis' : '/api'}/${apiVersion}${scope}/${plural}${object}`;
  }
}

/** An empty name would address the whole collection, and a deletion would take all of it. */
function segment(name: string): string {
  if (/^\.{0,2}$|[/%]/.test(name)) throw new LxpodError('invalid', `${JSON.stringify(name)} cannot be a name`);
  return encodeURIComponent(name);
}

function writeQuery({ dryRun, fieldValidation, fieldManager, type, force }: PatchOptions): Query {
  return {
    dryRun: dryRun ? 'All' : undefined,
    fieldValidation,
    fieldManager,
    force: type === 'apply' ? force : undefined,
  };
}

async function* lines(response: IncomingMessage): AsyncGenerator<string> {
  let rest = '';
  try {
    for await (const chunk of response.setEncoding('utf8') as AsyncIterable<string>) {
      const parts = chunk.split('\n');
      parts[0] = rest + parts[0];
      rest = parts.pop() ?? '';
      yield* parts.filter(Boolean);
    }
  } catch (cause) {
    throw new LxpodError('unavailable', `the watch was cut off: ${messageOf(cause)}`, { cause });
  }
}
