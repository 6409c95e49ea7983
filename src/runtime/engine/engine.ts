import { type IncomingMessage, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { type ErrorCode, hasCode, ignoring, LxpodError, wrapError } from '../../base/errors.ts';
import { timed } from '../../base/timings.ts';
import { DEFAULT_PROJECT, ENGINE_KINDS, type EngineAddress, engineAddresses, type EngineKind } from './discover.ts';

/** The part of `GET /1.0` that lxpod reads. */
interface ServerInfo {
  readonly auth: string;
  readonly environment: {
    readonly server: string;
    readonly server_version: string;
    readonly server_pid: number;
    readonly server_name: string;
    readonly server_clustered: boolean;
    readonly driver_version: string;
  };
}

export interface Operation<T> {
  readonly id: string;
  readonly status_code: number;
  readonly err: string;
  readonly metadata: T;
}

interface CallOptions {
  /** Sent as JSON, unless it is bytes. */
  readonly body?: object;
  readonly headers?: Readonly<Record<string, string>>;
  readonly signal?: AbortSignal;
}

interface EngineResponse<T> {
  readonly type: 'sync' | 'async' | 'error';
  readonly error: string;
  readonly error_code: number;
  readonly metadata: T;
}

type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

const PRODUCTS = {
  incus: { title: 'Incus', client: 'incus', oldest: 6 },
  lxd: { title: 'LXD', client: 'lxc', oldest: 5 },
} as const;
const STATUS_CODES: Readonly<Record<number, ErrorCode>> = { 404: 'not-found', 409: 'exists' };
const OPERATION_SUCCEEDED = 200;

/** A client for the REST API that LXD and Incus share. It holds no connection, so it survives an engine's restart. */
export class Engine {
  readonly kind: EngineKind;
  readonly socket: string;
  /** Every request names it. The engine falls back to `default` for what the project doesn't keep apart. */
  readonly project: string;
  /** `LXD` or `Incus`, for messages. */
  readonly title: string;
  /** The engine's own command, for hints. */
  readonly client: string;

  constructor({ kind, socket, project = DEFAULT_PROJECT }: EngineAddress) {
    this.kind = kind;
    this.socket = socket;
    this.project = project;
    this.title = PRODUCTS[kind].title;
    this.client = PRODUCTS[kind].client;
  }

  /** What a record must store to reach the same engine and project again. */
  get address(): EngineAddress {
    const { kind, socket, project } = this;
    return project === DEFAULT_PROJECT ? { kind, socket } : { kind, socket, project };
  }

  inProject(project: string): Engine {
    return new Engine({ ...this.address, project });
  }

  /** Returns the server's description. Throws `unsupported` if the engine is too old. */
  async info(signal?: AbortSignal): Promise<ServerInfo> {
    const info = await this.call<ServerInfo>('GET', '/1.0', { signal });
    const { oldest } = PRODUCTS[this.kind];
    const version = info.environment.server_version;
    if (Number.parseInt(version) < oldest) {
      throw new LxpodError('unsupported', `${this.title} ${version} is too old: lxpod needs ${oldest}.0 or later`);
    }
    return info;
  }

  /** Makes one request. If the request starts an operation, the result is that operation. */
  async call<T>(method: Method, path: string, options: CallOptions = {}): Promise<T> {
    return (await this.#request<T>(method, path, options)).metadata;
  }

  /** Gets a resource, or returns undefined if it doesn't exist. */
  find<T>(path: string, signal?: AbortSignal): Promise<T | undefined> {
    return this.call<T>('GET', path, { signal }).catch(ignoring('not-found'));
  }

  /** Makes a request, and waits for the operation if it starts one. Which requests do so varies between versions. */
  async callAndWait(method: Method, path: string, options: CallOptions = {}): Promise<void> {
    const { type, metadata } = await this.#request<Operation<unknown>>(method, path, options);
    if (type === 'async') await this.wait(metadata.id, options.signal);
  }

  async wait<T>(operationId: string, signal?: AbortSignal): Promise<T> {
    const done = await this.call<Operation<T>>('GET', `/1.0/operations/${operationId}/wait`, { signal });
    if (done.status_code !== OPERATION_SUCCEEDED) throw new LxpodError('failed', `${this.title}: ${done.err}`);
    return done.metadata;
  }

  #request<T>(method: Method, path: string, options: CallOptions): Promise<EngineResponse<T>> {
    const url = this.project === DEFAULT_PROJECT ? path : withParameter(path, 'project', this.project);
    const resource = /^\/1\.0\/([a-z-]+)/.exec(path)?.[1] ?? 'server';
    return timed('engine', { method, resource }, async () => {
      const reply = await this.#send<T>(method, url, options).catch((cause: unknown) => {
        options.signal?.throwIfAborted();
        const hint = hasCode(cause, 'EACCES') ? 'Run lxpod as root.' : '`lxpod doctor` says what is missing.';
        throw wrapError('unavailable', `cannot reach ${this.title} at ${this.socket}`, cause, hint);
      });
      if (reply.type !== 'error') return reply;
      throw new LxpodError(STATUS_CODES[reply.error_code] ?? 'failed', `${this.title}: ${reply.error}`);
    });
  }

  async #send<T>(method: Method, path: string, { body, headers, signal }: CallOptions): Promise<EngineResponse<T>> {
    // Connections aren't pooled, because the engine accepts no other connection while a new one is silent.
    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      request({ socketPath: this.socket, agent: false, method, path, headers, signal }, resolve)
        .on('error', reject)
        .end(body instanceof Uint8Array ? body : body && JSON.stringify(body));
    });
    return (await json(response)) as EngineResponse<T>;
  }
}

export function withParameter(path: string, name: string, value: string): string {
  return `${path}${path.includes('?') ? '&' : '?'}${name}=${encodeURIComponent(value)}`;
}

/** Finds the engine that runs on this host, in its default project. `kind` is the user's choice, if there is one. */
export async function findEngine(kind?: EngineKind): Promise<Engine> {
  const addresses = engineAddresses(kind ? [kind] : ENGINE_KINDS);
  for (const address of addresses) {
    const engine = new Engine(address);
    try {
      await engine.info();
      return engine;
    } catch (error) {
      if (!(error instanceof LxpodError && hasCode(error.cause, 'ENOENT', 'ECONNREFUSED'))) throw error;
    }
  }
  const tried = addresses.map((address) => `${PRODUCTS[address.kind].title} at ${address.socket}`).join(' or ');
  throw new LxpodError('unavailable', `no engine is running: found no ${tried}`, {
    hint: '`lxpod doctor` says how to install or start one.',
  });
}

/**
 * Starts an operation and waits for it. `signal` aborts only the wait and never the request, because a clean-up can
 * wait for an operation that the engine lists, but not for a request that is still in flight.
 */
export async function postAndWait(
  engine: Engine,
  path: string,
  { body, signal }: { body: object; signal?: AbortSignal },
): Promise<void> {
  signal?.throwIfAborted();
  const { id } = await engine.call<Operation<unknown>>('POST', path, { body });
  await engine.wait(id, signal);
}

export interface RunningTask {
  readonly id: string;
  /** What the engine calls this kind of operation, such as `Restarting instance`. */
  readonly description: string;
  /** The URLs of what it works on, in one text. */
  readonly subjects: string;
}

/** Lists the running operations, but for sessions such as an exec. */
export async function listRunningTasks(engine: Engine, signal?: AbortSignal): Promise<RunningTask[]> {
  type Running = Omit<RunningTask, 'subjects'> & {
    class: string;
    resources: object | null;
    metadata: { entity_url?: string } | null;
  };
  const { running = [] } = await engine.call<{ running?: Running[] }>('GET', '/1.0/operations?recursion=1', { signal });
  // Since LXD 6.8, `resources` is empty, and the metadata names the subject.
  return running
    .filter((each) => each.class === 'task')
    .map(({ id, description, resources, metadata }) => ({
      id,
      description,
      subjects: JSON.stringify([resources, metadata?.entity_url]),
    }));
}

/** Waits for the running operations whose subject has this name, and ignores how they end. */
export async function waitForOperations(engine: Engine, name: string, signal?: AbortSignal): Promise<void> {
  const related = (await listRunningTasks(engine, signal)).filter(({ subjects }) => subjects.includes(name));
  for (const { id } of related) await engine.wait(id, signal).catch(ignoring('failed', 'not-found'));
}
