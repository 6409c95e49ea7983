import { X509Certificate } from 'node:crypto';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { checkServerIdentity, connect as connectTls, createSecureContext, type SecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { request as requestHttp } from 'node:http';
import { request as requestHttps } from 'node:https';
import { Duplex, PassThrough, pipeline } from 'node:stream';

import { LxpodError, errorMessage } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import type { Transport } from '../transport.ts';
import { type Credential, fetchCredential } from './credential.ts';
import type { RestConfig } from './rest-config.ts';

const CONNECT_TIMEOUT_MS = 30_000;
const KEEP_ALIVE_MS = 30_000;

/** Reaches a cluster over TCP. It throws for settings that can't work, and connects only when it is used. */
export function clusterTransport(access: RestConfig): Transport {
  const url = serverUrl(access);
  const isTls = url.protocol === 'https:';
  const host = urlToHttpOptions(url).hostname ?? '';
  const port = Number(url.port) || (isTls ? 443 : 80);
  const proxy = access.proxy ? parseUrl(access.proxy, 'proxy') : undefined;
  if (proxy && !isTls) throw new LxpodError('unsupported', 'a proxy can only lead to an https:// server');
  if (access.insecure && access.ca) {
    throw new LxpodError('invalid', 'a certificate authority is given, but the check of the certificate is turned off');
  }

  let current: { credential: Credential; headers: Record<string, string>; secureContext?: SecureContext } | undefined;
  let renewal: Promise<void> | undefined;
  const renew = async (signal?: AbortSignal): Promise<void> => {
    const credential = await fetchCredential(access, signal);
    // As in kubectl, no secret travels in the clear.
    current = isTls
      ? { credential, headers: authorization(access, credential), secureContext: contextOf(access, credential) }
      : { credential, headers: {} };
  };
  let isStale = false;

  const dialTls = (): Socket => {
    const name = access.serverName || host;
    return connectTls({
      ...(proxy ? { socket: tunnel(proxy, `${url.hostname}:${port}`) } : { host, port }),
      secureContext: current?.secureContext,
      servername: isIP(name) ? undefined : name,
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
      rejectUnauthorized: !access.insecure,
    });
  };

  const basePath = url.pathname.replace(/\/+$/, '');
  return {
    address: url.origin + basePath,
    basePath,
    async prepare(signal) {
      if (current && !isStale && monotonicNow() < current.credential.renewAt) return;
      await (renewal ??= renew(signal).finally(() => (renewal = undefined)));
      isStale = false;
    },
    onUnauthorized: () => void (isStale = true),
    connect() {
      const socket = isTls ? dialTls() : connectTcp({ host, port });
      const giveUp = (): unknown => socket.destroy(new Error(`no connection after ${CONNECT_TIMEOUT_MS / 1000} s`));
      const timer = setTimeout(giveUp, CONNECT_TIMEOUT_MS).unref();
      socket.once(isTls ? 'secureConnect' : 'connect', () => clearTimeout(timer));
      // Without probes, a watch would wait for ever on a server that has lost power.
      return socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
    },
    headers: () => ({ host: url.host, ...access.impersonation, ...current?.headers }),
  };
}

/** As in kubectl, a bare host means https only if something about TLS is set. */
function serverUrl({ server, ca, cert, insecure }: RestConfig): URL {
  if (!server) throw new LxpodError('invalid', "the cluster's address is not set");
  const scheme = ca || cert || insecure ? 'https' : 'http';
  return parseUrl(server.includes('://') ? server : `${scheme}://${server}`, 'server');
}

function parseUrl(text: string, what: string): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url?.protocol === 'https:' || url?.protocol === 'http:') return url;
  const shown = JSON.stringify(text.replace(/\/\/.*@/, '//'));
  throw new LxpodError('invalid', `the ${what} ${shown} is not an http:// or https:// URL`);
}

function authorization({ username, password = '' }: RestConfig, credential: Credential): Record<string, string> {
  const token = credential.token?.trim();
  if (token && /[^ -~]/.test(token)) throw new LxpodError('invalid', 'the token is not one line of ASCII');
  if (token) return { authorization: `Bearer ${token}` };
  return username ? { authorization: `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}` } : {};
}

function contextOf({ ca }: RestConfig, { cert, key }: Credential): SecureContext {
  if (!cert !== !key) throw new LxpodError('invalid', 'a client certificate and its key are needed together');
  const attempt = <T>(what: string, work: () => T): T => {
    try {
      return work();
    } catch (cause) {
      const hint = 'It must be PEM, which starts with -----BEGIN.';
      throw new LxpodError('invalid', `cannot use ${what}: ${errorMessage(cause)}`, { hint, cause });
    }
  };
  // OpenSSL would pass over an authority that it can't read, and then blame the server.
  if (ca) attempt('the certificate authority', () => new X509Certificate(ca));
  return attempt('the client certificate and key', () => createSecureContext({ ca, cert, key, minVersion: 'TLSv1.2' }));
}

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
