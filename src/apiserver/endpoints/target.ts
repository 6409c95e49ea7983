import type { IncomingMessage } from 'node:http';
import type { Labels } from '../../base/timings.ts';
import { resourceName } from '../refusals.ts';
import type { Kinds } from '../registry/kinds/served.ts';
import { Parameters } from './parameters.ts';
import { parseRoute, type Route, verbOf } from './route.ts';

const VERBS = ['get', 'list', 'watch', 'create', 'update', 'patch', 'delete', 'deletecollection'];

export function splitUrl({ url = '' }: IncomingMessage): { path: string; parameters: Parameters } {
  const [, path = '', query = ''] = /^([^?]*)\??(.*)$/s.exec(url) ?? [];
  return { path: path.replace(/\/$/, ''), parameters: new Parameters(query) };
}

/** What a request asks for. It has no route if it names no resource. */
export function targetOf(request: IncomingMessage): ReturnType<typeof splitUrl> & { route?: Route; verb: string } {
  const { path, parameters } = splitUrl(request);
  const route = parseRoute(path);
  const method = request.method ?? 'GET';
  const verb = route ? verbOf(method, route, parameters.flag('watch')) : method.toLowerCase();
  return { path, parameters, route, verb };
}

/** What the metrics say of a request. Anyone can make up paths and methods, so only built-in ones are named. */
export function labelsOf(request: IncomingMessage, kinds: Kinds): Omit<Labels['api'], 'code'> {
  try {
    const { route, verb } = targetOf(request);
    const resource = !route ? 'none' : kinds.isBuiltIn(resourceName(route)) ? resourceName(route) : 'other';
    return { verb: VERBS.includes(verb) ? verb : 'other', resource };
  } catch {
    return { verb: 'other', resource: 'other' };
  }
}
