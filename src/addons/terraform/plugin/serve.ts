// The plugin process, as HashiCorp's go-plugin expects it: the handshake on standard output, mutual TLS and shutdown.
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createSecureServer, createServer, type Http2Server } from 'node:http2';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import type { TLSSocket } from 'node:tls';
import { LxpodError } from '../../../base/errors.ts';
import { issueCertificate } from '../../../base/x509.ts';
import { handleUnaryCall, MAX_MESSAGE_BYTES, type Methods } from './grpc.ts';
import { createMethods, SCHEMA_METHOD } from './handlers.ts';
import type { Provider } from './provider.ts';

/** Not a secret. It only detects that a person has run the plugin by mistake. */
const MAGIC_COOKIE = 'd602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2';
const PROTOCOL_VERSION = '6';
/** A socket's path is limited to 108 bytes, and the plugin appends its own directory and file name. */
const MAX_DIRECTORY_BYTES = 80;
/** In megabytes. With the default, Node.js would refuse new calls while large responses are being sent. */
const LIMITS = { maxSessionMemory: (4 * MAX_MESSAGE_BYTES) / 1e6 };

/**
 * Serves the Terraform process that started this one, and exits with it. `schemaFile` holds the response to
 * `SCHEMA_METHOD`, which the build writes because reading it is faster than computing it.
 */
export async function servePlugin(provider: Provider, { schemaFile }: { schemaFile: string }): Promise<void> {
  const { TF_PLUGIN_MAGIC_COOKIE, PLUGIN_PROTOCOL_VERSIONS = PROTOCOL_VERSION, PLUGIN_CLIENT_CERT } = process.env;
  if (TF_PLUGIN_MAGIC_COOKIE !== MAGIC_COOKIE) {
    throw new LxpodError('usage', 'this is a plugin, which Terraform or OpenTofu starts by itself');
  }
  if (!PLUGIN_PROTOCOL_VERSIONS.split(',').includes(PROTOCOL_VERSION)) {
    throw new LxpodError('unsupported', 'this provider needs Terraform 1.0 or later, or OpenTofu');
  }
  // Ctrl-C reaches the plugin too. It must keep running, or Terraform would lose responses that belong in its state.
  process.on('SIGINT', () => {}).on('SIGTERM', () => {});
  const parent = process.ppid;
  setInterval(() => process.ppid === parent || process.exit(1), 1000).unref();

  const base = resolve(process.env.PLUGIN_UNIX_SOCKET_DIR || tmpdir());
  const directory = mkdtempSync(join(Buffer.byteLength(base) > MAX_DIRECTORY_BYTES ? '/tmp' : base, 'lxpod-plugin-'));
  process.on('exit', () => rmSync(directory, { recursive: true, force: true }));
  const socket = join(directory, 'sock');
  const methods = createMethods(provider, () => setImmediate(() => process.exit(0)));
  methods.set(SCHEMA_METHOD, async () => readFileSync(schemaFile));
  const { certificate } = await listen(methods, { socket, clientCertificate: PLUGIN_CLIENT_CERT });
  process.stdout.write(`1|${PROTOCOL_VERSION}|unix|${socket}|grpc|${certificate}\n`);
}

/** Returns the server's certificate as the handshake encodes it. Without a client certificate, TLS is off. */
export async function listen(
  methods: Methods,
  { socket, clientCertificate }: { socket: string; clientCertificate?: string },
): Promise<{ server: Http2Server; certificate: string }> {
  const { server, certificate } = clientCertificate
    ? createTlsServer(new X509Certificate(clientCertificate))
    : { server: createServer(LIMITS), certificate: undefined };
  server.on('stream', (stream, headers) => handleUnaryCall(methods, stream, headers));
  await once(server.listen(socket), 'listening');
  return { server, certificate: certificate?.raw.toString('base64').replace(/=+$/, '') ?? '' };
}

/**
 * Accepts only the client that presents this exact certificate. Passing it as `ca` would make Node.js parse all public
 * CA certificates too, which takes longer than the rest of the start-up.
 */
function createTlsServer(client: X509Certificate): { server: Http2Server; certificate: X509Certificate } {
  // Terraform trusts this self-signed certificate because the handshake prints it.
  const keyPair = issueCertificate({ subject: 'CN=localhost', dnsNames: ['localhost'] });
  const tls = { ...keyPair, ca: [], requestCert: true, rejectUnauthorized: false };
  const server = createSecureServer({ ...LIMITS, ...tls }).on('session', (session) => {
    if (!(session.socket as TLSSocket).getPeerX509Certificate()?.raw.equals(client.raw)) session.destroy();
  });
  return { server, certificate: new X509Certificate(keyPair.cert) };
}
