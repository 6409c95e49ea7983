import { RBAC_GROUP } from '../../../kube/types/auth.ts';
import type { Store } from '../../storage/store.ts';

interface RevocableStream {
  /** Throws if the stream's request would now be rejected. */
  authorize(): unknown;
  close(): unknown;
}

const TOKEN_BOUND_RESOURCES = ['nodes', 'pods', 'secrets', 'serviceaccounts'];

/**
 * Closes a watch, a log or a session when its token is revoked or its permission is withdrawn. It subscribes to the store
 * before any watch does, so a watch never sends a change that was written after it lost its permission.
 */
export class StreamRevoker {
  readonly #streams = new Set<RevocableStream>();

  constructor(store: Store) {
    store.subscribe(({ key: { resource }, before, after }) => {
      const mayRevoke = resource.endsWith(RBAC_GROUP) ? before : !after && TOKEN_BOUND_RESOURCES.includes(resource);
      if (mayRevoke) for (const stream of this.#streams) closeIfUnauthorized(stream);
    });
  }

  track(stream: RevocableStream, until: AbortSignal): void {
    this.#streams.add(stream);
    until.addEventListener('abort', () => this.#streams.delete(stream));
  }
}

function closeIfUnauthorized(stream: RevocableStream): void {
  try {
    stream.authorize();
  } catch {
    // The client gets the error when it reconnects.
    stream.close();
  }
}
