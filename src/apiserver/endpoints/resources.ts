// Which handler answers which verb of which resource. Discovery is made from the same table.
import { own } from '../../kube/manifest/json.ts';
import { badRequest, methodNotAllowed, noSuchPath } from '../refusals.ts';
import { getObject } from '../registry/generic/operation.ts';
import type { Kind } from '../registry/kinds/served.ts';
import type { Answer, Call } from './call.ts';
import { evict } from './eviction.ts';
import { list } from './list.ts';
import { metrics, METRICS_GROUP } from './metrics.ts';
import { connect, type Connector, log } from './pod-streams.ts';
import { review, REVIEW_GROUPS } from './reviews.ts';
import { getScale, patchScale, updateScale } from './scale.ts';
import { createToken } from './token.ts';
import { chooseView } from './view.ts';
import { watch } from './watch.ts';
import { bind, create, operationOf, patch, remove, removeCollection, update } from './write.ts';

type Handlers = Readonly<Record<string, (call: Call, kind: Kind) => Answer | Promise<Answer>>>;

function get(call: Call, kind: Kind): Answer {
  return { body: chooseView(call, kind).one(getObject(operationOf(call, kind))) };
}

async function needsUpgrade(call: Call, kind: Kind): Promise<never> {
  await connect(call, kind);
  throw badRequest('Upgrade request required');
}

const COLLECTION: Handlers = { list, watch, create, deletecollection: removeCollection };
const PART: Handlers = { get, update, patch };
const OBJECT: Handlers = { ...PART, delete: remove };
const SCALE: Handlers = { get: getScale, update: updateScale, patch: patchScale };
const STREAM: Handlers = { get: needsUpgrade, create: needsUpgrade };

/** The subresources that do more than read and write a part of their object. */
const ACTIONS: Readonly<Record<string, Handlers>> = {
  'pods/attach': STREAM,
  'pods/binding': { create: bind },
  'pods/eviction': { create: evict },
  'pods/exec': STREAM,
  'pods/log': { get: log },
  'pods/portforward': STREAM,
  'serviceaccounts/token': { create: createToken },
};

function handlersOf(kind: Kind, subresource: string): Handlers | undefined {
  const isPart = subresource === 'status' || own(kind.behaviour.parts, subresource);
  if (isPart && subresource === 'scale') return SCALE;
  return isPart ? PART : own(ACTIONS, `${kind.name}/${subresource}`);
}

/** Of the subresources that Kubernetes gives a kind, those that are served here. */
export function servedSubresources(kind: Kind): Kind['subresources'] {
  return kind.subresources.filter(({ name }) => handlersOf(kind, name));
}

export function answerResource(call: Call): Answer | Promise<Answer> {
  if (call.route.group === METRICS_GROUP) return metrics(call);
  if (REVIEW_GROUPS.includes(call.route.group)) return review(call);
  const { kind, handlers } = resolve(call);
  const handler = own(handlers, call.verb);
  if (!handler) throw methodNotAllowed();
  return handler(call, kind);
}

export function connectResource(call: Call): Promise<Connector> {
  const { kind, handlers } = resolve(call);
  if (handlers !== STREAM) throw badRequest('only exec, attach and portforward take an upgrade');
  return connect(call, kind);
}

function resolve({ backend, route, verb }: Call): { kind: Kind; handlers: Handlers } {
  const { apiVersion, plural, namespace, name, subresource } = route;
  const kind = backend.kinds.atPath(apiVersion, plural);
  if (!kind || (!kind.namespaced && namespace !== undefined)) throw noSuchPath();
  const isEverywhere = kind.namespaced && namespace === undefined;
  if (isEverywhere && name !== undefined) throw noSuchPath();
  const { verbs } =
    subresource === undefined ? kind : (servedSubresources(kind).find((served) => served.name === subresource) ?? {});
  if (!verbs) throw noSuchPath();
  if (!verbs.includes(verb) || (isEverywhere && verb !== 'list' && verb !== 'watch')) throw methodNotAllowed();
  if (subresource !== undefined) return { kind, handlers: handlersOf(kind, subresource) ?? {} };
  return { kind, handlers: name === undefined ? COLLECTION : OBJECT };
}
