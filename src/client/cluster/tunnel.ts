import { request as requestHttp } from 'node:http';
import { request as requestHttps } from 'node:https';
import { Duplex, PassThrough, pipeline } from 'node:stream';
import { urlToHttpOptions } from 'node:url';

/** A connection to `target`, a host and port, through an HTTP proxy. It can be written to at once. */
export function tunnel(proxy: URL, target: string): Duplex {
  const [readable, writable] = [new PassThrough(), new PassThrough()];
  const near = Duplex.from({ readable, writable });
  const fail = (what: string): unknown => near.destroy(new Error(`the proxy at ${proxy.host} ${what}`));
  const { hostname, port, auth } = urlToHttpOptions(proxy);
  const headers = {
    host: target,
    ...(auth && { 'proxy-authorization': `Basic ${Buffer.from(auth).toString('base64')}` }),
  };
  const request = proxy.protocol === 'https:' ? requestHttps : requestHttp;
  const call = request({ hostname, port, method: 'CONNECT', path: target, headers, agent: false });
  call.on('connect', ({ statusCode, statusMessage }, socket) => {
    pipeline(writable, socket, readable, () => {});
    if (statusCode !== 200) fail(`answered ${statusCode} ${statusMessage}`);
  });
  call.on('error', (error) => fail(`failed: ${error.message}`));
  near.on('close', () => call.destroy());
  call.end();
  return near;
}
