import { pathNotFound } from '../refusals.ts';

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
