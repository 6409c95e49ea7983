import type { Library } from '../interpreter/dispatcher.ts';
import { charge } from '../types/cost.ts';
import { CelMap, type Value, Wrapped } from '../types/values.ts';
import { parserFunctions } from './opaque-types.ts';

const TYPE = 'kubernetes.URL';
const SYNTAX = /^(?:([a-z][a-z\d+.-]*):|(?=\/|\*$))(?:\/\/(?:[^/?#]*@)?([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#.*)?$/i;
const HOST = /^(?:\[([^\]]*)\]|([^\s[\]\\^`{|}]*?))(?::(\d*))?$/;

type Url = Wrapped<Record<'scheme' | 'host' | 'hostname' | 'port' | 'path' | 'query', string>>;

/** Parses a URL as Go does. JavaScript's `URL` would drop a default port, resolve `..`, and reject a bare path. */
export function parseUrl(text: string): Url | undefined {
  const [whole, scheme = '', host = '', path = '', query = ''] = SYNTAX.exec(text) ?? [];
  const [authority, bracketed, plain = '', port = ''] = HOST.exec(host) ?? [];
  if (!whole || authority === undefined || plain.includes(':') || /\p{Cc}/u.test(text)) return undefined;
  if (/%(?![\da-f]{2})/i.test(path)) return undefined;
  const hostname = bracketed ?? plain;
  return new Wrapped(
    TYPE,
    { scheme: scheme.toLowerCase(), host, hostname, port, path: path.startsWith('/') ? path : '', query },
    text,
  );
}

function parseQuery({ value }: Url): Value {
  charge(value.query.length);
  const values = new Map<string, string[]>();
  for (const [key, each] of new URLSearchParams(value.query)) {
    if (!values.get(key)?.push(each)) values.set(key, [each]);
  }
  return [...values].reduce((map, [key, list]) => map.add(key, list), new CelMap());
}

function escapedPath({ value }: Url): Value {
  charge(value.path.length);
  return value.path.replace(/[^\w\-.~$&+,/:;=@!'()*[\]%]+/g, (text) =>
    Buffer.from(text).toString('hex').toUpperCase().replace(/../g, '%$&'),
  );
}

export const URLS: Library = {
  ...parserFunctions('url', 'isURL', parseUrl),
  [`${TYPE}#getScheme()`]: ({ value }: Url) => value.scheme,
  [`${TYPE}#getHost()`]: ({ value }: Url) => value.host,
  [`${TYPE}#getHostname()`]: ({ value }: Url) => value.hostname,
  [`${TYPE}#getPort()`]: ({ value }: Url) => value.port,
  [`${TYPE}#getEscapedPath()`]: escapedPath,
  [`${TYPE}#getQuery()`]: parseQuery,
};
