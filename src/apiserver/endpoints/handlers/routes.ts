// Maps each verb of each resource and subresource to its handler. Discovery is generated from the same tables.
import { getOwn } from '../../../base/json.ts';
import { REVIEW_GROUPS } from '../../../kube/types/auth.ts';
import { METRICS_GROUP } from '../../../kube/types/metrics.ts';
import { badRequest, methodNotAllowed, notFound, pathNotFound } from '../../errors.ts';
import type { Kind } from '../../registry/kinds.ts';
import { getObject } from '../../registry/operation.ts';
import type { Reply, RequestContext, ResourceContext } from '../request/context.ts';
import { toOperation } from '../request/options.ts';
import { isHidden, list } from './list.ts';
import { createBinding, createEviction } from './pod-actions.ts';
import { connect, connectLog, type Connector, getLog } from './pod-streams.ts';
import { connectProxy, serveProxy } from './proxy.ts';
import { serveResourceMetrics } from './resource-metrics.ts';
import { createReview } from './reviews.ts';
import { getScale, patchScale, updateScale } from './scale.ts';
import { createToken } from './token.ts';
import { presenter } from './view.ts';
import { watch } from './watch.ts';
import { create, deleteCollection, deleteOne, patch, update } from './write.ts';

type Handlers = Readonly<Record<string, (context: ResourceContext) => Reply | Promise<Reply>>>;

const COLLECTION: Handlers = { list, watch, create, deletecollection: deleteCollection };
const SUBRESOURCE: Handlers = { get, update, patch };
const OBJECT: Handlers = { ...SUBRESOURCE, delete: deleteOne };
const SCALE: Handlers = { get: getScale, update: updateScale, patch: patchScale };
const CONNECT: Handlers = { get: requireUpgrade, create: requireUpgrade };
const PROXY: Handlers = Object.fromEntries(
  ['get', 'create', 'update', 'patch', 'delete', 'options'].map((verb) => [verb, serveProxy]),
);

/** The subresources that do something other than read and write a part of their object. */
const SPECIAL_SUBRESOURCES: Readonly<Record<string, Handlers>> = {
  'nodes/proxy': PROXY,
  'pods/attach': CONNECT,
  'pods/binding': { create: createBinding },
  'pods/eviction': { create: createEviction },
  'pods/exec': CONNECT,
  'pods/log': { get: getLog },
  'pods/portforward': CONNECT,
  'pods/proxy': PROXY,
  'serviceaccounts/token': { create: createToken },
  'services/proxy': PROXY,
};

export function serveResource(context: RequestContext): Reply | Promise<Reply> {
  assertNoSubpath(context);
  if (context.group === METRICS_GROUP) return serveResourceMetrics(context);
  if (REVIEW_GROUPS.includes(context.group)) return createReview(context);
  const { kind, handlers } = resolveHandlers(context);
  const handler = getOwn(handlers, context.verb);
  if (!handler) throw methodNotAllowed();
  if (kind.strategy.converter) context.onWebhookCall(kind.name);
  return handler({ kind, ...context });
}

/** Serves a request that upgrades its connection to SPDY or WebSocket. */
export function connectResource(context: RequestContext): Promise<Connector> {
  assertNoSubpath(context);
  const { kind, handlers } = resolveHandlers(context);
  if (handlers === PROXY) return connectProxy({ ...context, kind });
  if (handlers.get === getLog) return connectLog({ ...context, kind });
  if (handlers !== CONNECT) throw badRequest('only log, exec, attach, portforward and proxy take an upgrade');
  return connect({ ...context, kind });
}

/** The subresources of a kind that lxpod serves. Kubernetes has more. */
export function servedSubresources(kind: Kind): Kind['subresources'] {
  return kind.subresources.filter(({ name }) => subresourceHandlers(kind, name));
}

function assertNoSubpath({ subresource, subpath }: RequestContext): void {
  if (subresource !== 'proxy' && /[^/]/.test(subpath)) throw pathNotFound();
}

function resolveHandlers(context: RequestContext): { kind: Kind; handlers: Handlers } {
  const { registry, verb, apiVersion, plural, namespace, name, subresource } = context;
  const kind = registry.kinds.byPath(apiVersion, plural);
  if (!kind || (!kind.namespaced && namespace !== undefined)) throw pathNotFound();
  const isAllNamespaces = kind.namespaced && namespace === undefined;
  if (isAllNamespaces && name !== undefined) throw pathNotFound();
  const served = subresource === undefined ? kind : servedSubresources(kind).find((each) => each.name === subresource);
  if (!served) throw pathNotFound();
  // Discovery has no verb for the method OPTIONS, which a proxy forwards too.
  const hasVerb = served.verbs.includes(verb) || subresource === 'proxy';
  if (!hasVerb || (isAllNamespaces && verb !== 'list' && verb !== 'watch')) throw methodNotAllowed();
  if (subresource !== undefined) return { kind, handlers: subresourceHandlers(kind, subresource) ?? {} };
  return { kind, handlers: name === undefined ? COLLECTION : OBJECT };
}

function subresourceHandlers({ name, strategy }: Kind, subresource: string): Handlers | undefined {
  if (subresource === 'scale' && strategy.scaling) return SCALE;
  if (subresource === 'status' || getOwn(strategy.subresources, subresource)) return SUBRESOURCE;
  return getOwn(SPECIAL_SUBRESOURCES, `${name}/${subresource}`);
}

async function get(context: ResourceContext): Promise<Reply> {
  const object = getObject(toOperation(context));
  if (isHidden(context, object)) throw notFound(context.kind, context.name ?? '');
  return { body: await presenter(context)(object) };
}

/** Validates and admits the request first, so that the client gets the more specific error if there is one. */
async function requireUpgrade(context: ResourceContext): Promise<never> {
  await connect(context);
  throw badRequest('Upgrade request required');
}
