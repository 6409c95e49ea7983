import type { Duplex } from 'node:stream';
import type { PodAccess } from '../client/pod-access.ts';
import { Collector } from './collector.ts';
import { serveCustomKinds } from './custom/serve.ts';
import { expireEvents } from './event-expiry.ts';
import { type Admitter, type Authenticator, type Authorizer, ROOT } from './guards.ts';
import { Server } from './http/server.ts';
import { SYSTEM_NAMESPACES } from './kinds/namespace.ts';
import { Kinds } from './kinds/served.ts';
import { type Limits, LIMITS } from './limits.ts';
import { createObject } from './objects/create.ts';
import { namespaceKey } from './objects/namespaces.ts';
import type { Backend } from './objects/operation.ts';
import { ownOperation } from './objects/own-operation.ts';
import { readObject } from './objects/read-object.ts';
import { withPolicies } from './policies/gate.ts';
import { Store } from './store/store.ts';

export interface ApiOptions {
  /** Where the store is. One process has it open at a time. */
  readonly folder: string;
  /** Throws `unavailable`, with the reason, while Pods can't be reached. */
  readonly pods: () => PodAccess;
  readonly admission?: readonly Admitter[];
  /** Without it, whoever is authenticated may do anything. */
  readonly authorize?: Authorizer;
  readonly limits?: Partial<Limits>;
  /** Hears of failures that are no client's fault. */
  readonly onWarning: (error: unknown) => void;
}

export interface Api {
  /** Serves a connection. Without `authenticate`, its peer is root: only a private socket may leave it out. */
  accept(socket: Duplex, authenticate?: Authenticator): void;
  /** Ends every connection, and waits for the writes that have begun. */
  close(): Promise<void>;
}

/** Kubernetes' API for one machine. The caller listens, and hands it the connections. */
export async function openApi(options: ApiOptions): Promise<Api> {
  const { folder, pods, admission = [], authorize = () => true, onWarning } = options;
  const limits = { ...LIMITS, ...options.limits };
  const store = await Store.open(folder, limits);
  const backend = withPolicies({ store, kinds: new Kinds(), admission }, onWarning);
  try {
    serveCustomKinds(backend);
    await createSystemNamespaces({ ...backend, admission: [] });
  } catch (error) {
    await store.close();
    throw error;
  }
  const collector = new Collector(backend, onWarning);
  const stopExpiry = expireEvents(store, limits, onWarning);
  const server = new Server({ backend, pods, authorize, limits, onWarning });
  return {
    accept: (socket, authenticate = () => ROOT) => server.accept(socket, authenticate),
    async close() {
      stopExpiry();
      await server.close();
      await collector.close();
      await store.close();
    },
  };
}

async function createSystemNamespaces(backend: Backend): Promise<void> {
  const missing = SYSTEM_NAMESPACES.map(namespaceKey).filter((key) => !backend.store.get(key));
  const creations = missing.map((key) => {
    const operation = ownOperation(backend, key);
    return createObject(operation, readObject(operation, { metadata: { name: key.name } }, 'body'));
  });
  await Promise.all(creations);
}
