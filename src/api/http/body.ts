import { messageOf } from '../../errors.ts';
import { MAX_DEPTH } from '../../manifest/limits.ts';
import { badRequest, refusal, tooLarge } from '../refusals.ts';
import type { Call } from './call.ts';

export function mediaTypeOf({ request }: Call): string {
  return (request.headers['content-type'] ?? 'application/json').replace(/\s*;.*/s, '').toLowerCase();
}

/** The body as a JSON value, or nothing if there is none. */
export async function readBody(call: Call, accepted: readonly string[] = ['application/json']): Promise<unknown> {
  const bytes = await receive(call);
  if (bytes.length === 0) return undefined;
  if (!accepted.includes(mediaTypeOf(call))) {
    const message = `the body of the request was in an unknown format - accepted media types include: ${accepted.join(', ')}`;
    throw refusal(415, 'UnsupportedMediaType', message);
  }
  let body: unknown;
  try {
    body = JSON.parse(bytes.toString());
  } catch (error) {
    throw badRequest(`the body of the request is not JSON: ${messageOf(error)}`);
  }
  if (isTooDeep(body, MAX_DEPTH))
    throw badRequest(`the body of the request is nested more than ${MAX_DEPTH} levels deep`);
  return body;
}

/** The rest of a body that is too large is read and dropped, as a client may not listen until it has sent it all. */
function receive({ request, limits, signal }: Call): Promise<Buffer> {
  let timer: NodeJS.Timeout;
  return new Promise<Buffer>((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > limits.bodyBytes) reject(tooLarge('a request', limits.bodyBytes));
      else chunks.push(chunk);
    });
    request.on('end', () => resolve(Buffer.concat(chunks)));
    signal.addEventListener('abort', () => reject(badRequest('the request was cut off')));
    timer = setTimeout(
      () => reject(refusal(408, 'Timeout', `the body did not arrive within ${limits.bodyMs} ms`)),
      limits.bodyMs,
    );
  }).finally(() => clearTimeout(timer));
}

function isTooDeep(value: unknown, levels: number): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return levels < 0 || Object.values(value).some((child) => isTooDeep(child, levels - 1));
}
