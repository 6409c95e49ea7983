import { X509Certificate } from 'node:crypto';
import { request as requestHttp } from 'node:http';
import { request as requestHttps } from 'node:https';
import { connect as connectTcp, isIP, type Socket } from 'node:net';
import { Duplex, PassThrough, pipeline } from 'node:stream';
import { checkServerIdentity, connect as connectTls, createSecureContext, type SecureContext } from 'node:tls';
import { urlToHttpOptions } from 'node:url';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { monotonicNow } from '../../base/host/clock.ts';
import type { Transport } from '../transport.ts';
import { type Credential, fetchCredential } from './credential.ts';
import type { RestConfig } from './rest-config.ts';

const CONNECT_TIMEOUT_MS = 30_000;
const KEEP_ALIVE_MS = 30_000;

/** A Transport to a cluster over TCP. Invalid settings throw at once; the first connection is made on first use. */
export function clusterTransport(config: RestConfig): Transport {
  const url = serverUrl(config);
  const isTls = url.protocol === 'https:';
  const host = urlToHttpOptions(url).hostname ?? '';
  const port = Number(url.port) || (isTls ? 443 : 80);
  const proxy = config.proxy ? parseUrl(config.proxy, 'proxy') : undefined;
  if (proxy && !isTls) throw new LxpodError('unsupported', 'a proxy can only lead to an https:// server');
  if (config.insecure && config.ca) {
    throw new LxpodError('invalid', 'a certificate authority is given, but the check of the certificate is turned off');
  }

  let current: { credential: Credential; headers: Record<string, string>; secureContext?: SecureContext } | undefined;
  let renewal: Promise<void> | undefined;
  const renew = async (signal?: AbortSignal): Promise<void> => {
    const credential = await fetchCredential(config, signal);
    // As in kubectl, credentials are never sent without TLS.
    current = isTls
      ? { credential, headers: authorization(config, credential), secureContext: secureContextOf(config, credential) }
      : { credential, headers: {} };
  };
  let wasRejected = false;

  const dialTls = (): Socket => {
    const name = config.serverName || host;
    return connectTls({
      ...(proxy ? { socket: connectThroughProxy(proxy, `${url.hostname}:${port}`) } : { host, port }),
      secureContext: current?.secureContext,
      servername: isIP(name) ? undefined : name,
      checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate),
      rejectUnauthorized: !config.insecure,
    });
  };

  const basePath = url.pathname.replace(/\/+$/, '');
  return {
    address: url.origin + basePath,
    basePath,
    async prepare(signal) {
      if (current && !wasRejected && monotonicNow() < current.credential.renewAt) return;
      await (renewal ??= renew(signal).finally(() => (renewal = undefined)));
      wasRejected = false;
    },
    onUnauthorized: () => void (wasRejected = true),
    connect() {
      const socket = isTls ? dialTls() : connectTcp({ host, port });
      const onTimeout = (): unknown => socket.destroy(new Error(`no connection after ${CONNECT_TIMEOUT_MS / 1000} s`));
      const timer = setTimeout(onTimeout, CONNECT_TIMEOUT_MS).unref();
      socket.once(isTls ? 'secureConnect' : 'connect', () => clearTimeout(timer));
      // Without TCP keep-alive, a watch would wait forever on a server that has lost power.
      return socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
    },
    headers: () => ({ host: url.host, ...config.impersonation, ...current?.headers }),
  };
}

/** As in kubectl, an address without a scheme means https only if a TLS setting is present. */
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

function secureContextOf({ ca }: RestConfig, { cert, key }: Credential): SecureContext {
  if (!cert !== !key) throw new LxpodError('invalid', 'a client certificate and its key are needed together');
  const attempt = <T>(what: string, work: () => T): T => {
    try {
      return work();
    } catch (cause) {
      const hint = 'It must be PEM, which starts with -----BEGIN.';
      throw new LxpodError('invalid', `cannot use ${what}: ${errorMessage(cause)}`, { hint, cause });
    }
  };
  // Check the authority first. OpenSSL would silently skip an unreadable one, and then blame the server's certificate.
  if (ca) attempt('the certificate authority', () => new X509Certificate(ca));
  return attempt('the client certificate and key', () => createSecureContext({ ca, cert, key, minVersion: 'TLSv1.2' }));
}

/** Connects to `target`, a host and port, with HTTP CONNECT. Writes are buffered until the proxy has answered. */
function connectThroughProxy(proxy: URL, target: string): Duplex {
  const [readable, writable] = [new PassThrough(), new PassThrough()];
  const tunnel = Duplex.from({ readable, writable });
  const fail = (what: string): unknown => tunnel.destroy(new Error(`the proxy at ${proxy.host} ${what}`));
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
  tunnel.on('close', () => call.destroy());
  call.end();
  return tunnel;
}
