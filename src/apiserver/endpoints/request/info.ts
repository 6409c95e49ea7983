// Parses the method and the URL of a request.
import type { IncomingMessage } from 'node:http';
import { fromInteger, isInt64, type JsonNumber } from '../../../base/json.ts';
import type { TimingLabels } from '../../../base/timings.ts';
import { parseFieldSelector } from '../../../kube/machinery/selector.ts';
import { apiVersionOf } from '../../../kube/types/group-version.ts';
import type { Attributes } from '../../authz/rbac.ts';
import { badRequest, pathNotFound, resourceName } from '../../errors.ts';
import type { Kinds } from '../../registry/kinds.ts';

/** What a request for a resource asks for, as in kube-apiserver's RequestInfo. */
export interface RequestInfo {
  /** The verb by which discovery and RBAC know the request, such as `list`. */
  readonly verb: string;
  readonly group: string;
  readonly apiVersion: string;
  readonly plural: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly subresource?: string;
  /** The rest of the path after the subresource, as it was sent. Only `proxy` and aggregated APIs give it a meaning. */
  readonly subpath: string;
}

const VERBS = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection'];

export function splitUrl({ url = '' }: IncomingMessage): { path: string; query: QueryParameters } {
  const [, path = '', query = ''] = /^([^?]*)\??(.*)$/s.exec(url) ?? [];
  return { path: path.replace(/\/$/, ''), query: new QueryParameters(query) };
}

/** Returns `undefined` for a path that names no resource, such as one of discovery. */
export function parseRequestInfo(request: IncomingMessage): RequestInfo | undefined {
  const { query } = splitUrl(request);
  let [subpath = ''] = (request.url ?? '').split('?', 1);
  const nextSegment = (): string | undefined => {
    const [read = '', segment] = /^\/*([^/]+)/.exec(subpath) ?? [];
    subpath = subpath.slice(read.length);
    return segment && decodeSegment(segment);
  };
  const root = nextSegment();
  if (root !== 'api' && root !== 'apis') return undefined;
  const group = root === 'apis' ? nextSegment() : '';
  const version = nextSegment();
  let [plural, name, subresource] = [nextSegment(), nextSegment(), nextSegment()];
  if (group === undefined || plural === undefined) return undefined;
  let namespace: string | undefined;
  // In `namespaces/NAME/X`, X is a resource in the Namespace, unless it is one of the Namespace's own subresources.
  if (plural === 'namespaces' && subresource && !['status', 'finalize'].includes(subresource))
    [namespace, plural, name, subresource] = [name, subresource, nextSegment(), nextSegment()];
  const { method = 'GET' } = request;
  const verb = toVerb(method === 'HEAD' && subresource === 'proxy' ? 'GET' : method, name === undefined, query);
  return {
    verb,
    group,
    apiVersion: apiVersionOf({ group, version }),
    plural,
    namespace,
    name,
    subresource,
    subpath,
  };
}

/** Whether the response is a stream that may last for as long as the client wants. */
export function isLongRunning(info: RequestInfo | undefined): boolean {
  return info?.verb === 'watch' || info?.subresource === 'log' || info?.subresource === 'proxy';
}

function toVerb(method: string, isCollection: boolean, query: QueryParameters): string {
  if (method === 'GET') return !isCollection ? 'get' : query.flag('watch') ? 'watch' : 'list';
  if (method === 'DELETE') return isCollection ? 'deletecollection' : 'delete';
  return { POST: 'create', PUT: 'update' }[method] ?? method.toLowerCase();
}

function decodeSegment(segment: string): string {
  try {
    const text = decodeURIComponent(segment);
    if (!text.includes('/')) return text;
  } catch {
    // A malformed escape can't be part of a name either.
  }
  throw pathNotFound();
}

/** The request's labels in the metrics. Any client can invent paths and methods, so only built-in ones get a label. */
export function metricLabels(request: IncomingMessage, kinds: Kinds): Omit<TimingLabels['api'], 'code'> {
  try {
    const info = parseRequestInfo(request);
    const verb = info?.verb ?? request.method?.toLowerCase() ?? '';
    const resource = !info ? 'none' : kinds.isBuiltIn(resourceName(info)) ? resourceName(info) : 'other';
    return { verb: VERBS.includes(verb) ? verb : 'other', resource };
  } catch {
    return { verb: 'other', resource: 'other' };
  }
}

/** The attributes by which a request for a resource is authorized. */
export function toAttributes(info: RequestInfo, query: QueryParameters): Omit<Attributes, 'user'> {
  const { verb, group, plural: resource, subresource } = info;
  // With the name from the field selector, a rule with `resourceNames` can allow a watch of one object.
  const name = info.name ?? (verb === 'list' || verb === 'watch' ? selectedName(query) : undefined);
  // A Namespace counts as being in itself, so that a RoleBinding in it can grant access to it.
  const namespace = info.namespace ?? (group === '' && resource === 'namespaces' ? info.name : undefined);
  return { verb, group, resource, subresource, namespace, name };
}

function selectedName(query: QueryParameters): string | undefined {
  try {
    const requirements = parseFieldSelector(query.text('fieldSelector') ?? '');
    return requirements.find(({ field, equal }) => field === 'metadata.name' && equal)?.value;
  } catch {
    // The handler reports the invalid selector.
    return undefined;
  }
}

/** A request's query string. Its methods throw a 400 for a malformed value. */
export class QueryParameters {
  readonly #query: URLSearchParams;

  constructor(query: string) {
    this.#query = new URLSearchParams(query);
  }

  /** An empty value counts as missing. */
  text(name: string): string | undefined {
    return this.#query.get(name) || undefined;
  }

  all(name: string): string[] {
    return this.#query.getAll(name);
  }

  flag(name: string): boolean {
    return this.#query.has(name) && !/^(0|false)$/i.test(this.#query.get(name) ?? '');
  }

  /** Reads a count or a timeout, where rounding a huge value does no harm. */
  integer(name: string): number | undefined {
    const value = this.int64(name);
    return value === undefined ? undefined : Number(value);
  }

  int64(name: string): JsonNumber | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    if (/^-?\d{1,19}$/.test(text) && isInt64(BigInt(text))) return fromInteger(BigInt(text));
    throw badRequest(`${name} must be a whole number, not ${JSON.stringify(text)}`);
  }
}
