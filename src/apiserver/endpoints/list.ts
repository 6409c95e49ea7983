import type { List } from '../../kube/types/types.ts';
import { badRequest, fromTheFuture } from '../refusals.ts';
import type { Kind } from '../registry/kinds/served.ts';
import { idOf } from '../storage/store.ts';
import type { Answer, Call } from './call.ts';
import { selectionOf } from './selection.ts';
import { chooseView } from './view.ts';

/** Where a page ends. Every page shows the objects as they were at the first one. */
interface Position {
  readonly revision: number;
  readonly after: string;
}

export function list(call: Call, kind: Kind): Answer {
  const {
    backend: { store },
    parameters,
  } = call;
  const view = chooseView(call, kind);
  const matches = selectionOf(call, kind.behaviour);
  const { revision, after } = startOf(call);
  const entries = store.list(kind.name, revision).filter(({ key, object }) => idOf(key) > after && matches(object));

  const limit = parameters.integer('limit') ?? 0;
  const page = limit > 0 ? entries.slice(0, limit) : entries;
  const last = page.at(-1);
  const metadata: List['metadata'] = { resourceVersion: String(revision) };
  if (last && page.length < entries.length) {
    metadata.continue = Buffer.from(`${revision} ${idOf(last.key)}`).toString('base64url');
    metadata.remainingItemCount = entries.length - page.length;
  }
  return {
    body: view.list(
      page.map(({ object }) => object),
      metadata,
    ),
  };
}

/** The request's `resourceVersion`. It is nothing for `0`, which means any. */
export function requestedRevision({ parameters, backend: { store } }: Call): number | undefined {
  const text = parameters.text('resourceVersion') ?? '0';
  if (!/^\d+$/.test(text)) throw badRequest(`invalid resource version: ${JSON.stringify(text)}`);
  if (Number(text) > store.revision) throw fromTheFuture(Number(text), store.revision);
  return Number(text) || undefined;
}

function startOf(call: Call): Position {
  const {
    parameters,
    backend: { store },
  } = call;
  const requested = requestedRevision(call);
  const token = parameters.text('continue');
  if (token === undefined) {
    const isExact = parameters.text('resourceVersionMatch') === 'Exact';
    return { revision: isExact && requested ? requested : store.revision, after: '' };
  }
  if (requested) throw badRequest('specifying resource version is not allowed when using continue');
  const [, revision, after] = /^(\d+) (.+)$/s.exec(Buffer.from(token, 'base64url').toString()) ?? [];
  if (!after || Number(revision) > store.revision)
    throw badRequest('invalid continue token: this server did not give it');
  return { revision: Number(revision), after };
}
