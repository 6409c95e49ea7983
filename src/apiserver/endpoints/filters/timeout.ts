import type { IncomingMessage } from 'node:http';
import { timerDelay } from '../../../base/concurrency.ts';
import { parseDurationMs } from '../../../base/duration.ts';
import { badRequest, statusError } from '../../errors.ts';
import { isLongRunning, parseRequestInfo, splitUrl } from '../request/info.ts';

/**
 * Runs `serve`, and throws a 504 if it takes longer than the request's `timeout` parameter. As in kube-apiserver, a write
 * that has passed admission by then is still stored.
 */
export function withRequestTimeout<T>(request: IncomingMessage, serve: () => Promise<T>): Promise<T> {
  const text = splitUrl(request).query.text('timeout');
  if (text === undefined || isLongRunning(parseRequestInfo(request))) return serve();
  const ms = parseDurationMs(text);
  if (ms === undefined)
    throw badRequest(`invalid timeout specified in the request URL - ${JSON.stringify(text)} is not a duration`);
  if (ms <= 0) return serve();
  let timer: NodeJS.Timeout;
  return new Promise<T>((resolve, reject) => {
    const message = 'Timeout: request did not complete within the allotted timeout';
    timer = setTimeout(() => reject(statusError(504, 'Timeout', message, {})), timerDelay(ms));
    serve().then(resolve, reject);
  }).finally(() => clearTimeout(timer));
}
