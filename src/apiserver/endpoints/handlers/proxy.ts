// The `proxy` subresources of Pods, Services and Nodes.
import type { IncomingMessage } from 'node:http';
import { unescape } from 'node:querystring';
import { type Duplex, duplexPair, type Transform } from 'node:stream';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import { getOwn } from '../../../base/json.ts';
import { joinHostPort } from '../../../base/net.ts';
import type { KubeObject } from '../../../kube/types/meta.ts';
import { badRequest } from '../../errors.ts';
import { afterCommit } from '../../registry/admission.ts';
import { getObject } from '../../registry/operation.ts';
import {
  kubeletPort,
  nodeTarget,
  parseProxyName,
  podTarget,
  type ProxyName,
  serviceTarget,
} from '../../remote/proxy-target.ts';
import { type Backend, endToEndHeaders, forward, forwardUpgrade, relay } from '../../remote/reverse-proxy.ts';
import type { Reply, ResourceContext } from '../request/context.ts';
import { toOperation } from '../request/options.ts';
import { admitConnect, type Connector, optionsType } from './pod-streams.ts';

/** With these, a Pod could open the API's origin to other web sites. */
const CORS_HEADERS = /^access-control-allow-(credentials|headers|methods|origin)$/;
const DECODERS: Record<string, () => Transform> = {
  gzip: createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
};

export async function serveProxy(context: ResourceContext): Promise<Reply> {
  const { request, subpath, verb } = context;
  const backend = await admitProxy(context);
  const { prefix, search } = splitProxyUrl(context);
  // Without the slash, a browser would resolve the page's relative links outside the proxy.
  if (!subpath && verb === 'get')
    return { code: 301, headers: { location: `${prefix}/${search}` }, stream: async (client) => void client.end() };
  const response = await forward(request, { ...backend, headers: { 'x-forwarded-uri': prefix + (subpath || '/') } });
  const hosts = [request.headers.host, backend.host && joinHostPort(backend.host, backend.port ?? '')];
  return toReply(request, response, (link) => rewriteLink(link, prefix, hosts));
}

export async function connectProxy(context: ResourceContext): Promise<Connector> {
  return forwardUpgrade(context.request, await admitProxy(context));
}

async function admitProxy(context: ResourceContext): Promise<Backend> {
  const { kind, name = '', subpath, signal } = context;
  const type = optionsType(`${kind.kind}ProxyOptions`, { path: { type: 'string' } });
  const sent = unescape(subpath) || undefined;
  const admitted = await admitConnect<KubeObject & { path?: string }>(context, type, { path: sent });
  const proxied = parseProxyName(name);
  if (!proxied) throw badRequest(`invalid ${kind.singular} request ${JSON.stringify(name)}`);
  const backend = findBackend(context, proxied);
  await afterCommit(toOperation(context), admitted);
  // The client's own spelling is kept unless admission has changed the path, because `%2F` is not `/` to every server.
  const { path = '' } = admitted.object;
  const escaped = admitted.object.path === sent ? subpath : path.split('/').map(encodeURIComponent).join('/');
  return { ...backend, signal, path: escaped.replace(/^\/?/, '/') + splitProxyUrl(context).search };
}

function findBackend(context: ResourceContext, proxied: ProxyName): Backend {
  const { plural, registry } = context;
  const object = getObject({ ...toOperation(context), name: proxied.name });
  const isKubelet = plural === 'nodes' && (!proxied.port || Number(proxied.port) === kubeletPort(object));
  if (isKubelet && proxied.name === context.pods().nodeName)
    return { createConnection: () => connectToKubelet(context) };
  const target =
    plural === 'services'
      ? serviceTarget(registry.store, object, proxied)
      : (plural === 'pods' ? podTarget : nodeTarget)(object, proxied);
  // As in kube-apiserver, TLS isn't verified: no authority is known for a Pod, and it gets no credential.
  return { ...target, protocol: `${proxied.scheme}:`, agent: false, rejectUnauthorized: false, servername: '' };
}

/** The daemon's own kubelet is reached in memory, so it needs neither its port nor a credential. */
function connectToKubelet({ pods }: ResourceContext): Duplex {
  const [near, far] = duplexPair();
  // The two ends of a pair pass on a clean end, but not their destruction.
  near.on('close', () => far.destroy());
  far.on('close', () => near.push(null));
  pods().accept(far);
  return near;
}

/** Returns the URL's path up to and including `/proxy`, and its query with the `?`. */
function splitProxyUrl({ request: { url = '' }, subpath }: ResourceContext): { prefix: string; search: string } {
  const [path = ''] = url.split('?', 1);
  // A path that starts with two slashes would name another host in a link.
  return { prefix: path.slice(0, path.length - subpath.length).replace(/^\/+/, '/'), search: url.slice(path.length) };
}

/** Makes an absolute link to one of `hosts` lead through the proxy. Any other link is right as it is. */
function rewriteLink(link: string, prefix: string, [clientHost, backendHost]: (string | null | undefined)[]): string {
  const [, origin = '', host, path = ''] = /^((?:https?:)?\/\/([^/?#]*))?(.*)$/is.exec(link) ?? [];
  const isBackend = host === backendHost || `${host}:80` === backendHost || `${host}:443` === backendHost;
  if (!path.startsWith('/') || (origin && host !== clientHost && !isBackend)) return link;
  return (host === clientHost ? origin : '') + (path.startsWith(prefix) ? '' : prefix) + path;
}

async function toReply(
  request: IncomingMessage,
  response: IncomingMessage,
  rewrite: (link: string) => string,
): Promise<Reply> {
  const { statusCode: code = 0, headers: received } = response;
  const headers = Object.fromEntries(
    Object.entries(endToEndHeaders(response)).filter(([name]) => !CORS_HEADERS.test(name)),
  );
  if (received.location) headers.location = rewrite(received.location);
  const encoding = received['content-encoding'];
  const decoder = encoding && getOwn(DECODERS, encoding);
  const hasWholeBody = request.method !== 'HEAD' && ![204, 206, 304].includes(code);
  const isPage = hasWholeBody && /^text\/html\s*(;|$)/i.test(received['content-type'] ?? '');
  if (!isPage || (encoding && !decoder)) return { code, headers, stream: (client) => relay(response, client) };

  const { rewriteLinks } = await import('../../remote/rewrite-links.ts');
  delete headers['content-length'];
  delete headers['content-encoding'];
  const page = decoder ? response.compose<Transform>(decoder()) : response;
  return { code, headers, stream: (client) => relay(rewriteLinks(page, rewrite), client) };
}
