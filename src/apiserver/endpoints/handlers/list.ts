import { errorMessage } from '../../../base/errors.ts';
import { getOwn } from '../../../base/json.ts';
import {
  matchesFields,
  matchesLabels,
  parseFieldSelector,
  parseLabelSelector,
} from '../../../kube/machinery/selector.ts';
import type { KubeObject, List } from '../../../kube/types/meta.ts';
import { storageKey } from '../../../kube/types/object-key.ts';
import { badRequest, tooLargeResourceVersion } from '../../errors.ts';
import type { Kind } from '../../registry/kinds.ts';
import type { Strategy } from '../../registry/strategies/strategy.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { negotiateView } from './view.ts';

/** Where a page ends. Every page shows the objects as they were at the first one. */
interface ContinueToken {
  readonly revision: number;
  readonly after: string;
}

export function list(context: RequestContext, kind: Kind): Reply {
  const {
    registry: { store },
    parameters,
  } = context;
  const view = negotiateView(context, kind);
  const matches = selectionPredicate(context, kind.strategy);
  const { revision, after } = readContinueToken(context);
  const entries = store
    .list(kind.name, revision)
    .filter(({ key, object }) => storageKey(key) > after && matches(object));

  const limit = parameters.integer('limit') ?? 0;
  const page = limit > 0 ? entries.slice(0, limit) : entries;
  const last = page.at(-1);
  const metadata: List['metadata'] = { resourceVersion: String(revision) };
  if (last && page.length < entries.length) {
    metadata.continue = Buffer.from(`${revision} ${storageKey(last.key)}`).toString('base64url');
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
export function requestedRevision({ parameters, registry: { store } }: RequestContext): number | undefined {
  const text = parameters.text('resourceVersion') ?? '0';
  if (!/^\d+$/.test(text)) throw badRequest(`invalid resource version: ${JSON.stringify(text)}`);
  if (Number(text) > store.revision) throw tooLargeResourceVersion(Number(text), store.revision);
  return Number(text) || undefined;
}

function readContinueToken(context: RequestContext): ContinueToken {
  const {
    parameters,
    registry: { store },
  } = context;
  const requested = requestedRevision(context);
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

const COMMON_FIELDS: NonNullable<Strategy['selectableFields']> = {
  'metadata.name': ({ metadata }) => metadata?.name,
  'metadata.namespace': ({ metadata }) => metadata?.namespace,
};

/** Tells whether an object is in the request's namespace, and matches its selectors. */
export function selectionPredicate(
  { info, parameters }: RequestContext,
  strategy: Strategy,
): (object: KubeObject) => boolean {
  const labels = parseSelector(parseLabelSelector, parameters.text('labelSelector'));
  const fields = parseSelector(parseFieldSelector, parameters.text('fieldSelector'));
  const readers = { ...COMMON_FIELDS, ...strategy.selectableFields };
  const unknown = fields.find(({ field }) => !getOwn(readers, field))?.field;
  if (unknown !== undefined) {
    const known = 'only "metadata.name", "metadata.namespace"';
    throw badRequest(
      strategy.selectableFields
        ? `field label not supported: ${unknown}`
        : `"${unknown}" is not a known field selector: ${known}`,
    );
  }
  return (object) =>
    (info.namespace === undefined || info.namespace === object.metadata?.namespace) &&
    matchesLabels(labels, object.metadata?.labels) &&
    matchesFields(fields, (field) => readers[field]?.(object));
}

function parseSelector<T>(parser: (text: string) => T, text = ''): T {
  try {
    return parser(text);
  } catch (error) {
    throw badRequest(errorMessage(error));
  }
}
