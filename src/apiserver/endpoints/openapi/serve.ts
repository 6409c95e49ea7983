// Serves `/openapi/v2` and `/openapi/v3`. A document is built for each request and not kept, as it is large and rarely
// needed. Its ETag is known without building it.
import { createHash, randomUUID } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { stringifyJson } from '../../../base/json.ts';
import { crdKey } from '../../../kube/types/object-key.ts';
import { pathNotFound, statusError } from '../../errors.ts';
import { type Kind, toKind } from '../../registry/kinds.ts';
import type { Registry } from '../../registry/operation.ts';
import { REVIEW_RESOURCES } from '../handlers/reviews.ts';
import { servedSubresources } from '../handlers/routes.ts';
import { type HandlerOptions, rawReply, type Reply } from '../request/context.ts';
import { buildV2, buildV3 } from './document.ts';
import { encodeDocument } from './gnostic.ts';
import { groupVersionPath } from './operations.ts';

const V3 = '/openapi/v3';
const JSON_TYPE = 'application/json';
const PROTOBUF_TYPE = 'application/com.github.proto-openapi.spec.v2.v1.0+protobuf';
/** Part of every ETag, because another run of the daemon may be another release, with other built-in kinds. */
const RUN_ID = randomUUID();

export async function serveOpenApi(
  request: IncomingMessage,
  path: string,
  { registry, aggregator }: HandlerOptions,
): Promise<Reply> {
  const all = [
    ...registry.kinds.all().map((kind) => ({ ...kind, subresources: servedSubresources(kind) })),
    ...REVIEW_RESOURCES.map((resource) => toKind(resource)),
  ];
  if (path === V3) {
    const remote = aggregator.list().filter((apiService) => aggregator.discovery(apiService)?.hasOpenApi);
    const roots = [
      ...all.map(groupVersionPath).filter((root) => !aggregator.route(root)),
      ...remote.map(({ spec }) => `/apis/${spec.group}/${spec.version}`),
    ];
    const paths = Object.fromEntries(roots.map((root) => [root.slice(1), { serverRelativeURL: V3 + root }]));
    return { body: { paths } };
  }
  const isV2 = path === '/openapi/v2';
  const kinds = isV2 ? all : all.filter((kind) => V3 + groupVersionPath(kind) === path);
  if (kinds.length === 0) throw pathNotFound();

  const type = negotiateType(request, isV2 ? [JSON_TYPE, PROTOBUF_TYPE] : [JSON_TYPE]);
  const ETag = etagOf(type, kinds, registry);
  const headers = { 'Content-Type': type, 'Cache-Control': 'no-cache, private', Vary: 'Accept, Accept-Encoding', ETag };
  if (request.headers['if-none-match']?.includes(ETag)) return { ...rawReply(type, ''), code: 304, headers };
  const document = isV2 ? buildV2(kinds) : buildV3(kinds);
  const content = type === JSON_TYPE ? stringifyJson(document) : encodeDocument(document);
  if (!request.headers['accept-encoding']?.includes('gzip')) return { ...rawReply(type, content), headers };
  return { ...rawReply(type, await promisify(gzip)(content)), headers: { ...headers, 'Content-Encoding': 'gzip' } };
}

function negotiateType({ headers }: IncomingMessage, offered: readonly string[]): string {
  for (const range of (headers.accept || '*/*').split(',')) {
    // client-go asks for protobuf by an older name, with `@` before the version.
    const type = range.replace(/;.*/s, '').trim().replace('@', '.');
    if (offered.includes(type)) return type;
    if (type === '*/*' || type === 'application/*') return JSON_TYPE;
  }
  throw statusError(406, 'NotAcceptable', `only the following media types are accepted: ${offered.join(', ')}`, {});
}

function etagOf(type: string, kinds: readonly Kind[], { store }: Registry): string {
  const crdVersions = kinds.map(({ name }) => store.get(crdKey(name))?.object.metadata?.resourceVersion);
  return `"${createHash('sha256')
    .update([RUN_ID, type, ...crdVersions].join())
    .digest('hex')}"`;
}
