// Which handler answers which verb of which resource. Discovery is made from the same table.
import { getOwn } from '../../../base/json.ts';
import { REVIEW_GROUPS } from '../../../kube/types/auth.ts';
import { badRequest, methodNotAllowed, pathNotFound } from '../../errors.ts';
import type { Kind } from '../../registry/kinds.ts';
import { getObject } from '../../registry/operation.ts';
import type { Reply, RequestContext } from '../request/context.ts';
import { list } from './list.ts';
import { createEviction } from './pod-actions.ts';
import { connect, type Connector, getLog } from './pod-streams.ts';
import { METRICS_GROUP, serveResourceMetrics } from './resource-metrics.ts';
import { createReview } from './reviews.ts';
import { getScale, patchScale, updateScale } from './scale.ts';
import { createToken } from './token.ts';
import { negotiateView } from './view.ts';
import { watch } from './watch.ts';
import { create, createBinding, deleteCollection, deleteOne, patch, toOperation, update } from './write.ts';

type Handlers = Readonly<Record<string, (context: RequestContext, kind: Kind) => Reply | Promise<Reply>>>;

function get(context: RequestContext, kind: Kind): Reply {
  return { body: negotiateView(context, kind).one(getObject(toOperation(context, kind))) };
}

async function requireUpgrade(context: RequestContext, kind: Kind): Promise<never> {
  await connect(context, kind);
  throw badRequest('Upgrade request required');
}

const COLLECTION: Handlers = { list, watch, create, deletecollection: deleteCollection };
const SUBRESOURCE: Handlers = { get, update, patch };
const OBJECT: Handlers = { ...SUBRESOURCE, delete: deleteOne };
const SCALE: Handlers = { get: getScale, update: updateScale, patch: patchScale };
const CONNECT: Handlers = { get: requireUpgrade, create: requireUpgrade };

/** The subresources that do more than read and write a part of their object. */
const SPECIAL_SUBRESOURCES: Readonly<Record<string, Handlers>> = {
  'pods/attach': CONNECT,
  'pods/binding': { create: createBinding },
  'pods/eviction': { create: createEviction },
  'pods/exec': CONNECT,
  'pods/log': { get: getLog },
  'pods/portforward': CONNECT,
  'serviceaccounts/token': { create: createToken },
};

function subresourceHandlers(kind: Kind, subresource: string): Handlers | undefined {
  const isUpdatable = subresource === 'status' || getOwn(kind.strategy.subresources, subresource);
  if (isUpdatable && subresource === 'scale') return SCALE;
  return isUpdatable ? SUBRESOURCE : getOwn(SPECIAL_SUBRESOURCES, `${kind.name}/${subresource}`);
}

/** Of the subresources that Kubernetes gives a kind, those that are served here. */
export function servedSubresources(kind: Kind): Kind['subresources'] {
  return kind.subresources.filter(({ name }) => subresourceHandlers(kind, name));
}

export function serveResource(context: RequestContext): Reply | Promise<Reply> {
  if (context.info.group === METRICS_GROUP) return serveResourceMetrics(context);
  if (REVIEW_GROUPS.includes(context.info.group)) return createReview(context);
  const { kind, handlers } = resolveHandlers(context);
  const handler = getOwn(handlers, context.verb);
  if (!handler) throw methodNotAllowed();
  return handler(context, kind);
}

export function connectResource(context: RequestContext): Promise<Connector> {
  const { kind, handlers } = resolveHandlers(context);
  if (handlers !== CONNECT) throw badRequest('only exec, attach and portforward take an upgrade');
  return connect(context, kind);
}

function resolveHandlers({ registry, info, verb }: RequestContext): { kind: Kind; handlers: Handlers } {
  const { apiVersion, plural, namespace, name, subresource } = info;
  const kind = registry.kinds.byPath(apiVersion, plural);
  if (!kind || (!kind.namespaced && namespace !== undefined)) throw pathNotFound();
  const isAllNamespaces = kind.namespaced && namespace === undefined;
  if (isAllNamespaces && name !== undefined) throw pathNotFound();
  const { verbs } =
    subresource === undefined ? kind : (servedSubresources(kind).find((served) => served.name === subresource) ?? {});
  if (!verbs) throw pathNotFound();
  if (!verbs.includes(verb) || (isAllNamespaces && verb !== 'list' && verb !== 'watch')) throw methodNotAllowed();
  if (subresource !== undefined) return { kind, handlers: subresourceHandlers(kind, subresource) ?? {} };
  return { kind, handlers: name === undefined ? COLLECTION : OBJECT };
}
