import { errorMessage } from '../../../base/errors.ts';
import { hasDuplicateKeys, parseJson } from '../../../base/json.ts';
import { MAX_DEPTH } from '../../../kube/machinery/limits.ts';
import type { Schema } from '../../../kube/machinery/schema/schema.ts';
import { PATCH_TYPES } from '../../../kube/types/meta.ts';
import { badRequest, entityTooLarge, statusError } from '../../errors.ts';
import { LIMITS } from '../../limits.ts';
import type { RequestContext } from './context.ts';

const PROTOBUF = 'application/vnd.kubernetes.protobuf';
const YAML_TYPES: readonly string[] = ['application/yaml', PATCH_TYPES.apply];

export function mediaTypeOf({ request }: RequestContext): string {
  return (request.headers['content-type'] ?? 'application/json').replace(/\s*;.*/s, '').toLowerCase();
}

/** The object in the body, or nothing if there is none. A built-in kind may come as protobuf. */
export async function readBody(context: RequestContext, { $ref }: Schema, maxBytes?: number): Promise<unknown> {
  const bytes = await readBytes(context, maxBytes);
  if (bytes.length > 0 && $ref && mediaTypeOf(context) === PROTOBUF) {
    const { decodeProtobuf, hasMessage } = await import('./protobuf.ts');
    if (hasMessage($ref)) return parse("Kubernetes' protobuf", () => decodeProtobuf(bytes, $ref));
  }
  return parseText(context, bytes, ['application/json', 'application/yaml']);
}

/** The body as a JSON value in one of these media types, or nothing if there is none. */
export async function readJson(context: RequestContext, accepted: readonly string[]): Promise<unknown> {
  return parseText(context, await readBytes(context), accepted);
}

async function parseText(context: RequestContext, bytes: Buffer, accepted: readonly string[]): Promise<unknown> {
  if (bytes.length === 0) return undefined;
  if (!accepted.includes(mediaTypeOf(context))) {
    const message = `the body of the request was in an unknown format - accepted media types include: ${accepted.join(', ')}`;
    throw statusError(415, 'UnsupportedMediaType', message);
  }
  const text = bytes.toString();
  const validation = context.parameters.text('fieldValidation');
  const isYaml = YAML_TYPES.includes(mediaTypeOf(context));
  if (!isYaml) {
    const value = parse('JSON', () => parseJson(text));
    // Only the YAML reader can say which keys they are.
    if (validation === 'Ignore' || !hasDuplicateKeys(text, value)) return value;
  }
  const { readValue } = await import('../../../kube/manifest/read.ts');
  return parse(isYaml ? 'YAML' : 'JSON', () => {
    const { value, duplicateFields } = readValue(text);
    const duplicates = duplicateFields.map((field) => `duplicate field "${field}"`);
    if (duplicates.length > 0 && validation === 'Strict') throw new Error(duplicates.join(', '));
    if (validation !== 'Ignore') for (const duplicate of duplicates) context.warn(duplicate);
    return value;
  });
}

function parse(format: string, parser: () => unknown): unknown {
  let body: unknown;
  try {
    body = parser();
  } catch (error) {
    throw badRequest(`the body of the request is not ${format}: ${errorMessage(error)}`);
  }
  if (isTooDeep(body, MAX_DEPTH))
    throw badRequest(`the body of the request is nested more than ${MAX_DEPTH} levels deep`);
  return body;
}

/** The rest of a body that is too large is read and dropped, as a client may not listen until it has sent it all. */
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
    signal.addEventListener('abort', () => reject(badRequest('the request was cut off')));
    timer = setTimeout(
      () => reject(statusError(408, 'Timeout', `the body did not arrive within ${LIMITS.bodyTimeoutMs} ms`)),
      LIMITS.bodyTimeoutMs,
    );
  }).finally(() => clearTimeout(timer));
}

function isTooDeep(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels < 0 || Object.values(value).some((child) => isTooDeep(child, levels - 1));
}
