import { getOwn } from '../../../base/json.ts';
import {
  matchesFields,
  matchesLabels,
  parseFieldSelector,
  parseLabelSelector,
} from '../../../kube/machinery/selector.ts';
import type { KubeObject, List } from '../../../kube/types/meta.ts';
import { type KeyedObject, storageKey } from '../../../kube/types/object-key.ts';
import { badRequest, continueExpired, parseOrBadRequest, tooLargeResourceVersion } from '../../errors.ts';
import { convertByWebhook } from '../../registry/conversion.ts';
import type { Strategy } from '../../registry/strategies/strategy.ts';
import type { Reply, ResourceContext } from '../request/context.ts';
import { negotiateView } from './view.ts';

/** Where a page starts. Every page of a list shows the objects as they were at the first page's revision. */
interface ContinueToken {
  readonly revision: number;
  /** The storage key of the previous page's last object. */
  readonly after: string;
}

/** The revision in the token that replaces an expired one. The list then goes on with the objects as they are. */
const LATEST = 0;

const COMMON_FIELDS: NonNullable<Strategy['selectableFields']> = {
  'metadata.name': ({ metadata }) => metadata?.name,
  'metadata.namespace': ({ metadata }) => metadata?.namespace,
};

export async function list(context: ResourceContext): Promise<Reply> {
  const { registry, kind, query } = context;
  const [view, matches] = [negotiateView(context), selectionPredicate(context)];
  const { revision, after } = readContinueToken(context);
  const remaining = registry.store.list(kind.name, revision).filter(({ key }) => storageKey(key) > after);
  const entries = (await convertForSelectors(context, remaining)).filter(({ object }) => matches(object));

  const limit = query.integer('limit') ?? 0;
  const page = limit > 0 ? entries.slice(0, limit) : entries;
  const last = page.at(-1);
  const metadata: List['metadata'] = { resourceVersion: String(revision) };
  if (last && page.length < entries.length) {
    metadata.continue = encodeContinueToken({ revision, after: storageKey(last.key) });
    metadata.remainingItemCount = entries.length - page.length;
  }
  const objects = page.map(({ object }) => object);
  return { body: view.list(await convertByWebhook(kind, objects), metadata) };
}

/** Returns the current objects that the request selects, ready for its View. */
export async function selectObjects(context: ResourceContext): Promise<readonly KubeObject[]> {
  const { registry, kind } = context;
  const matches = selectionPredicate(context);
  const entries = await convertForSelectors(context, registry.store.list(kind.name));
  return convertByWebhook(kind, entries.map(({ object }) => object).filter(matches));
}

/** A conversion webhook can change labels and fields, so selectors must see its results. */
async function convertForSelectors(context: ResourceContext, entries: KeyedObject[]): Promise<KeyedObject[]> {
  const { kind, query, namespace } = context;
  if (!kind.strategy.converter || !(query.text('labelSelector') || query.text('fieldSelector'))) return entries;
  const candidates = entries.filter(({ key }) => namespace === undefined || key.namespace === namespace);
  const converted = await convertByWebhook(
    kind,
    candidates.map(({ object }) => object),
  );
  return candidates.map(({ key, object }, index) => ({ key, object: converted[index] ?? object }));
}

/** The request's `resourceVersion`, or `undefined` if any will do. */
export function requestedRevision({ query, registry: { store } }: ResourceContext): number | undefined {
  const text = query.text('resourceVersion') ?? '0';
  if (!/^\d+$/.test(text)) throw badRequest(`invalid resource version: ${JSON.stringify(text)}`);
  if (Number(text) > store.revision) throw tooLargeResourceVersion(Number(text), store.revision);
  return Number(text) || undefined;
}

function readContinueToken(context: ResourceContext): ContinueToken {
  const { query, registry } = context;
  const requested = requestedRevision(context);
  const token = query.text('continue');
  if (token === undefined) {
    const isExact = query.text('resourceVersionMatch') === 'Exact';
    return { revision: isExact && requested ? requested : registry.store.revision, after: '' };
  }
  if (requested) throw badRequest('specifying resource version is not allowed when using continue');
  const [, revision, after] = /^(\d+) (.+)$/s.exec(Buffer.from(token, 'base64url').toString()) ?? [];
  if (!after || Number(revision) > registry.store.revision)
    throw badRequest('invalid continue token: this server did not give it');
  if (Number(revision) === LATEST) return { revision: registry.store.revision, after };
  if (Number(revision) < registry.store.history.start)
    throw continueExpired(encodeContinueToken({ revision: LATEST, after }));
  return { revision: Number(revision), after };
}

function encodeContinueToken({ revision, after }: ContinueToken): string {
  return Buffer.from(`${revision} ${after}`).toString('base64url');
}

/** Returns a function that tests whether an object is in the request's namespace and matches its selectors. */
export function selectionPredicate(context: ResourceContext): (object: KubeObject) => boolean {
  const { kind, namespace, query } = context;
  const { selectableFields } = kind.strategy;
  const labels = parseOrBadRequest(() => parseLabelSelector(query.text('labelSelector') ?? ''));
  const fields = parseOrBadRequest(() => parseFieldSelector(query.text('fieldSelector') ?? ''));
  const readers = { ...COMMON_FIELDS, ...selectableFields };
  const unknown = fields.find(({ field }) => !getOwn(readers, field))?.field;
  if (unknown !== undefined) {
    if (selectableFields) throw badRequest(`field label not supported: ${unknown}`);
    throw badRequest(`"${unknown}" is not a known field selector: only "metadata.name", "metadata.namespace"`);
  }
  return (object) =>
    (namespace === undefined || namespace === object.metadata?.namespace) &&
    matchesLabels(labels, object.metadata?.labels) &&
    matchesFields(fields, (field) => readers[field]?.(object)) &&
    !isHidden(context, object);
}

/**
 * Helm sees no placeholder. It refuses to install a chart if one of its objects exists, and at an uninstall it would wait
 * for the placeholder that comes back to go too.
 */
export function isHidden({ kind, request }: ResourceContext, object: KubeObject): boolean {
  return Boolean(kind.strategy.isPlaceholder?.(object) && request.headers['user-agent']?.startsWith('Helm/'));
}
