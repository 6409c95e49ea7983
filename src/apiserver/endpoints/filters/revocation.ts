import { RBAC_GROUP } from '../../../kube/types/auth.ts';
import type { Change } from '../../storage/history.ts';
import type { Store } from '../../storage/store.ts';

export interface RevocableStream {
  /** Throws if its sender may no longer have it. */
  check(): unknown;
  close(): unknown;
}

const TOKEN_BOUND_RESOURCES = ['nodes', 'pods', 'secrets', 'serviceaccounts'];

/** Cuts a watch, a log or a session off when its token dies or its right is withdrawn. */
export class StreamRevoker {
  readonly #streams = new Set<RevocableStream>();

  /** It hears of a change before any watch does, so none passes on what is written after its right has gone. */
  constructor(store: Store) {
    store.subscribe((change) => {
      if (mayRevoke(change)) for (const stream of this.#streams) this.#review(stream);
    });
  }

  track(stream: RevocableStream, until: AbortSignal): void {
    this.#streams.add(stream);
    until.addEventListener('abort', () => this.#streams.delete(stream));
  }

  #review(stream: RevocableStream): void {
    try {
      stream.check();
    } catch {
      // The client asks again, and so learns the reason.
      stream.close();
    }
  }
}

function mayRevoke({ key: { resource }, before, after }: Change): boolean {
  return resource.endsWith(`.${RBAC_GROUP}`)
    ? before !== undefined
    : !after && TOKEN_BOUND_RESOURCES.includes(resource);
}
