import { hasCode, LxpodError } from '../../base/errors.ts';
import { formatValue } from '../manifest/json.ts';
import { matchesFields, matchesLabels, parseFieldSelector, parseLabelSelector } from '../manifest/selector.ts';
import { toText } from './jmespath/text.ts';
import type { AnyObject, Resolver, ServiceCall } from './types.ts';

const PATH = /^\/(?:api\/(v1)|apis\/([^/]+\/[^/]+))(?:\/namespaces\/([^/]+))?\/([^/]+)(?:\/([^/]+))?\/?$/;

/** Answers a call from the environment's mocks, or else a GET of the API from its objects. */
export function callApi(call: ServiceCall, resolver: Resolver, confinedTo?: string): unknown {
  const [path = '', query] = call.url.trim().split('?');
  const [, core, apiVersion = core, namespace = '', plural, name] = PATH.exec(path) ?? [];
  if (confinedTo !== undefined && path.startsWith('/') && namespace !== confinedTo) {
    throw new LxpodError(
      'invalid',
      `a policy in the namespace ${formatValue(confinedTo)} can't read ${formatValue(path)}`,
    );
  }
  try {
    return resolver.call(call);
  } catch (error) {
    if (!hasCode(error, 'unsupported') || call.method !== 'GET' || !apiVersion || !plural) throw error;
  }
  const type = resolver.resource(apiVersion, plural);
  const found = type && name ? resolver.get({ apiVersion, plural, namespace, name }) : undefined;
  if (!type || (name && !found)) throw new LxpodError('not-found', `nothing is at ${formatValue(path)}`);
  if (found) return found;

  const parameters = new URLSearchParams(query);
  const labels = parseLabelSelector(parameters.get('labelSelector') ?? '');
  const fields = parseFieldSelector(parameters.get('fieldSelector') ?? '');
  const items = resolver
    .list({ apiVersion, plural, namespace })
    .filter(
      (item) => matchesLabels(labels, item.metadata?.labels) && matchesFields(fields, (field) => textAt(item, field)),
    );
  return { apiVersion, kind: `${type.kind}List`, metadata: {}, items };
}

function textAt(object: AnyObject, field: string): string {
  return toText(
    field.split('.').reduce<unknown>((parent, key) => (parent as AnyObject | undefined)?.[key], object) ?? '',
  );
}
