import { once } from 'node:events';
import { createServer } from 'node:http';

/**
 * A small OCI registry on loopback, over plain HTTP, for faults that a real one won't make on demand. `requests` lists
 * the paths asked for. Set `onBlob(blob, response)` to take a blob's answer over; return false from it to decline.
 */
export async function startRegistry({ login } = {}) {
  const content = new Map();
  const server = createServer((request, response) => {
    registry.requests.push(request.url);
    const refuse = (status, code, message, headers) =>
      response
        .writeHead(status, { 'content-type': 'application/json', ...headers })
        .end(JSON.stringify({ errors: [{ code, message }] }));
    if (login && request.headers.authorization !== `Basic ${btoa(login)}`) {
      return refuse(401, 'UNAUTHORIZED', 'authentication required', { 'www-authenticate': 'Basic realm="test"' });
    }
    if (request.url === '/v2/') return response.end('{}');
    const [, repository, kind, name] = /^\/v2\/(.+)\/(manifests|blobs)\/(.+)$/.exec(request.url) ?? [];
    const blob = content.get(name) ?? content.get(`${repository}:${name}`);
    if (!blob) return refuse(404, 'MANIFEST_UNKNOWN', 'manifest unknown');
    response.setHeader('content-type', blob.mediaType).setHeader('content-length', blob.size);
    if (kind === 'manifests' || !registry.onBlob || registry.onBlob(blob, response) === false) response.end(blob.bytes);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const host = `127.0.0.1:${server.address().port}`;
  const registry = {
    host,
    requests: [],
    onBlob: undefined,
    /** Takes `repository:tag` and an image from oci.ts, and returns its full name. */
    push(name, { manifest, blobs }) {
      content.set(name, manifest);
      for (const blob of [manifest, ...blobs]) content.set(blob.digest, blob);
      return `${host}/${name}`;
    },
    timesFetched: ({ digest }) => registry.requests.filter((path) => path.endsWith(`/blobs/${digest}`)).length,
    close: () => server.close().closeAllConnections(),
  };
  return registry;
}
