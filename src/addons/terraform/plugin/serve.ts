// A plugin's life: the handshake on its standard output, and its end.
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

/** Not a secret: it only tells Terraform from a person who has run the program by mistake. */
const MAGIC_COOKIE = 'd602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2';
const PROTOCOL_VERSION = '6';
/** Leaves room for our own part, within the 108 bytes of a socket's path. */
const MAX_DIRECTORY_BYTES = 80;
/** In megabytes. Past it, Node.js would refuse further calls while large replies are on their way. */
const LIMITS = { maxSessionMemory: (4 * MAX_MESSAGE_BYTES) / 1e6 };

/**
 * Serves the Terraform that has started this process, and ends the process with it. `schemaFile` holds the provider's own
 * answer to `SCHEMA_METHOD`, which is quicker to read than to make.
 */
export async function servePlugin(provider: Provider, { schemaFile }: { schemaFile: string }): Promise<void> {
  const { TF_PLUGIN_MAGIC_COOKIE, PLUGIN_PROTOCOL_VERSIONS = PROTOCOL_VERSION, PLUGIN_CLIENT_CERT } = process.env;
  if (TF_PLUGIN_MAGIC_COOKIE !== MAGIC_COOKIE) {
    throw new LxpodError('usage', 'this is a plugin, which Terraform or OpenTofu starts by itself');
  }
  if (!PLUGIN_PROTOCOL_VERSIONS.split(',').includes(PROTOCOL_VERSION)) {
    throw new LxpodError('unsupported', 'this provider needs Terraform 1.0 or later, or OpenTofu');
  }
  // A Ctrl-C reaches the plugin too, but must not cost Terraform the answers that keep its state true.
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

/** `certificate` is the server's, as the handshake has it. Without a client's, there is no TLS. */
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
 * It serves only the holder of this very certificate. Given as an authority, that would have Node.js parse all the public
 * ones too, which takes longer than the rest of a start.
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
