import type { IncomingMessage } from 'node:http';

import type { TimingLabels } from '../../../base/timings.ts';
import { parseFieldSelector } from '../../../kube/machinery/selector.ts';
import type { Action } from '../../authz/rules.ts';
import { pathNotFound, resourceName } from '../../errors.ts';
import type { Kinds } from '../../registry/kinds.ts';
import { QueryParameters } from './parameters.ts';

/** What the path of a resource says. */
export interface RequestInfo {
  readonly group: string;
  readonly apiVersion: string;
  readonly plural: string;
  readonly namespace?: string;
  readonly name?: string;
  readonly subresource?: string;
}

/** Returns nothing for a path that names no resource, such as those of discovery. */
export function parseRequestInfo(path: string): RequestInfo | undefined {
  const [root, ...parts] = path.split('/').filter(Boolean).map(decodeSegment);
  if (root !== 'api' && root !== 'apis') return undefined;
  const group = root === 'apis' ? parts.shift() : '';
  const version = parts.shift();
  if (group === undefined || parts.length === 0) return undefined;
  // A Namespace's own subresources stand where the resources in it do.
  const isInNamespace =
    parts[0] === 'namespaces' && parts.length > 2 && !['status', 'finalize'].includes(parts[2] ?? '');
  const namespace = isInNamespace ? parts.splice(0, 2)[1] : undefined;
  const [plural = '', name, subresource, ...rest] = parts;
  if (rest.length > 0) throw pathNotFound();
  return { group, apiVersion: group ? `${group}/${version}` : `${version}`, plural, namespace, name, subresource };
}

/** The verb that discovery and RBAC know a request by. */
export function toVerb(method: string, info: RequestInfo, isWatch: boolean): string {
  const isCollection = info.name === undefined;
  if (method === 'GET') return !isCollection ? 'get' : isWatch ? 'watch' : 'list';
  if (method === 'DELETE') return isCollection ? 'deletecollection' : 'delete';
  return { POST: 'create', PUT: 'update' }[method] ?? method.toLowerCase();
}

function decodeSegment(segment: string): string {
  try {
    const text = decodeURIComponent(segment);
    if (!text.includes('/')) return text;
  } catch {
    // It names nothing, like one with a slash.
  }
  throw pathNotFound();
}

const VERBS = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection'];

export function splitUrl({ url = '' }: IncomingMessage): { path: string; parameters: QueryParameters } {
  const [, path = '', query = ''] = /^([^?]*)\??(.*)$/s.exec(url) ?? [];
  return { path: path.replace(/\/$/, ''), parameters: new QueryParameters(query) };
}

/** What a request asks for. It has no route if it names no resource. */
export function parseRequest(
  request: IncomingMessage,
): ReturnType<typeof splitUrl> & { route?: RequestInfo; verb: string } {
  const { path, parameters } = splitUrl(request);
  const info = parseRequestInfo(path);
  const method = request.method ?? 'GET';
  const verb = info ? toVerb(method, info, parameters.flag('watch')) : method.toLowerCase();
  return { path, parameters, route: info, verb };
}

/** What the metrics say of a request. Anyone can make up paths and methods, so only built-in ones are named. */
export function metricLabels(request: IncomingMessage, kinds: Kinds): Omit<TimingLabels['api'], 'code'> {
  try {
    const { route: info, verb } = parseRequest(request);
    const resource = !info ? 'none' : kinds.isBuiltIn(resourceName(info)) ? resourceName(info) : 'other';
    return { verb: VERBS.includes(verb) ? verb : 'other', resource };
  } catch {
    return { verb: 'other', resource: 'other' };
  }
}

/** A request for a resource in the terms of RBAC's rules. */
export function toAttributes(
  info: RequestInfo,
  verb: string,
  parameters: QueryParameters,
): Action & { namespace?: string } {
  const { group, plural: resource, subresource } = info;
  // So a rule with `resourceNames` lets a client watch its own objects, one by one.
  const name = info.name ?? (verb === 'list' || verb === 'watch' ? selectedName(parameters) : undefined);
  // A Namespace counts as being in itself, so that a RoleBinding there can give rights to it.
  const namespace = info.namespace ?? (group === '' && resource === 'namespaces' ? info.name : undefined);
  return { verb, group, resource, subresource, namespace, name };
}

function selectedName(parameters: QueryParameters): string | undefined {
  try {
    const requirements = parseFieldSelector(parameters.text('fieldSelector') ?? '');
    return requirements.find(({ field, equal }) => field === 'metadata.name' && equal)?.value;
  } catch {
    // The handler refuses it.
    return undefined;
  }
}
