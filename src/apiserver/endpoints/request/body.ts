// Reads a request's body: JSON, YAML or Kubernetes' protobuf.
import { hasDuplicateKeys, parseJson } from '../../../base/json.ts';
import { decode } from '../../../kube/machinery/decode/decode.ts';
import { formatFieldErrors } from '../../../kube/machinery/field.ts';
import { MAX_DEPTH } from '../../../kube/machinery/limits.ts';
import type { Schema } from '../../../kube/machinery/schema/schema.ts';
import { type KubeObject, PATCH_TYPES } from '../../../kube/types/meta.ts';
import { badRequest, entityTooLarge, parseOrBadRequest, statusError } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';
import { readObject } from '../../registry/decode.ts';
import { type Body, describeFields } from '../../registry/field-validation.ts';
import type { Operation } from '../../registry/operation.ts';
import type { RequestContext } from './context.ts';

const PROTOBUF = 'application/vnd.kubernetes.protobuf';
const YAML_TYPES: readonly string[] = ['application/yaml', PATCH_TYPES.apply];

export function mediaTypeOf({ request }: RequestContext): string {
  return (request.headers['content-type'] ?? 'application/json').replace(/\s*;.*/s, '').toLowerCase();
}

/** Reads and decodes the request's object. */
export async function readSentObject(
  context: RequestContext,
  operation: Operation,
  maxBytes?: number,
): Promise<KubeObject> {
  const { value, ...source } = await readBody(context, operation.kind.schema, maxBytes);
  return readObject(operation, value, source);
}

/** Reads and decodes a body that isn't the request's object, such as DeleteOptions. Unknown fields cause a warning. */
export async function decodeBody<T extends KubeObject>(context: RequestContext, schema: Schema): Promise<T> {
  const body = await readBody(context, schema);
  const { object, errors } = decode<T>(body.value ?? {}, { schema });
  const malformed = errors.filter(({ type }) => type !== 'Unknown');
  if (malformed.length > 0) throw badRequest(formatFieldErrors(malformed));
  for (const message of describeFields(body, errors)) context.warn(message);
  return object;
}

/** The value of an empty body is `undefined`. Throws a 415 unless the body has one of these media types. */
export async function readJson(context: RequestContext, accepted: readonly string[]): Promise<Body> {
  return parseText(context, await readBytes(context), accepted);
}

/** A built-in kind may be sent as protobuf. */
async function readBody(context: RequestContext, { $ref }: Schema, maxBytes?: number): Promise<Body> {
  const bytes = await readBytes(context, maxBytes);
  if (bytes.length > 0 && $ref && mediaTypeOf(context) === PROTOBUF) {
    const { decodeProtobuf, hasMessage } = await import('./protobuf.ts');
    if (hasMessage($ref)) return parse("Kubernetes' protobuf", () => ({ value: decodeProtobuf(bytes, $ref) }));
  }
  return parseText(context, bytes, ['application/json', 'application/yaml']);
}

async function parseText(context: RequestContext, bytes: Buffer, accepted: readonly string[]): Promise<Body> {
  if (bytes.length === 0) return { value: undefined };
  if (!accepted.includes(mediaTypeOf(context))) {
    const message = `the body of the request was in an unknown format - accepted media types include: ${accepted.join(', ')}`;
    throw statusError(415, 'UnsupportedMediaType', message);
  }
  const text = bytes.toString();
  const isYaml = YAML_TYPES.includes(mediaTypeOf(context));
  if (!isYaml) {
    const body = parse('JSON', () => ({ value: parseJson(text) }));
    // JSON with duplicate keys is parsed again as YAML below, because only that parser can name the keys.
    if (context.query.text('fieldValidation') === 'Ignore' || !hasDuplicateKeys(text, body.value)) return body;
  }
  const { readValue } = await import('../../../kube/manifest/read.ts');
  return parse(isYaml ? 'YAML' : 'JSON', () => ({ ...readValue(text), isYaml }));
}

function parse(format: string, parser: () => Body): Body {
  const body = parseOrBadRequest(parser, `the body of the request is not ${format}: `);
  if (isTooDeep(body.value, MAX_DEPTH))
    throw badRequest(`the body of the request is nested more than ${MAX_DEPTH} levels deep`);
  return body;
}

/**
 * The rest of an oversized body is read and discarded, because a client may not read the response until it has sent it
 * all.
 */
function readBytes({ request, signal }: RequestContext, maxBytes = LIMITS.bodyBytes): Promise<Buffer> {
  let timer: NodeJS.Timeout;
  return new Promise<Buffer>((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > maxBytes) reject(entityTooLarge('a request', maxBytes));
      else chunks.push(chunk);
    });
    request.on('end', () => resolve(Buffer.concat(chunks)));
    signal.addEventListener('abort', () => request.readableEnded || reject(badRequest('the request was cut off')));
    const timeoutMs = LIMITS.bodyTimeoutMs;
    const timeOut = (): void => reject(statusError(408, 'Timeout', `the body did not arrive within ${timeoutMs} ms`));
    timer = setTimeout(timeOut, timeoutMs);
  }).finally(() => clearTimeout(timer));
}

function isTooDeep(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels < 0 || Object.values(value).some((child) => isTooDeep(child, levels - 1));
}
