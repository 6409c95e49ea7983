import type { IncomingMessage } from 'node:http';
import type { TimingLabels } from '../../base/timings.ts';
import { resourceName } from '../refusals.ts';
import type { Kinds } from '../registry/kinds/served.ts';
import { QueryParameters } from './parameters.ts';
import { parseRequestInfo, type RequestInfo, toVerb } from './route.ts';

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
