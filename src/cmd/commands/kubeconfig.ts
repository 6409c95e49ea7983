import { type Command, InvalidArgumentError } from 'commander';
import { dump } from 'js-yaml';
import { readRecordedAddress } from '../../apiserver/server/address.ts';
import { type Credentials, loadCredentials, SERVER_NAME } from '../../apiserver/server/certificates.ts';
import { LxpodError } from '../../base/errors.ts';
import { pathsFromEnv } from '../../base/host/paths.ts';
import { type HostPort, joinHostPort, parseHostPort } from '../../base/net.ts';
import { printWarning } from '../cli/messages.ts';
import { withApi } from '../cli/resource/connect.ts';

const EXAMPLES = `
Examples:
  (umask 077 && sudo lxpod kubeconfig > ~/.kube/lxpod)
  lxpod kubeconfig --server pi.example.net`;

export function register(program: Command): void {
  program
    .command('kubeconfig')
    .description('Print a kubeconfig for the local API. It gives root access to this host, so keep it secret.')
    .option('--server <host[:port]>', 'how the client reaches this host (default: where the API listens)', parseServer)
    .addHelpText('after', EXAMPLES)
    .action(printKubeconfig);
}

function parseServer(text: string): KubeconfigFlags['server'] {
  const parsed = parseHostPort(text.trim().replace(/^https:\/\/(.*?)\/?$/, '$1'));
  if (!parsed?.host) throw new InvalidArgumentError('Write it as pi.example.net, 192.0.2.7:26443 or [2001:db8::7].');
  return parsed;
}

interface KubeconfigFlags {
  /** A port of 0 means the port that the daemon listens on. */
  readonly server?: HostPort;
}

const NAME = 'lxpod';
const LOOPBACK = /^(127\.[\d.]+|::1|localhost)$/;
const WILDCARDS = ['0.0.0.0', '::'];

function printKubeconfig({ server }: KubeconfigFlags): Promise<void> {
  return withApi(async () => {
    const paths = pathsFromEnv();
    const listening = await readRecordedAddress(paths);
    if (!listening) {
      throw new LxpodError('unavailable', 'the daemon that is running has no TLS endpoint', { hint: 'Restart it.' });
    }
    const host = server?.host ?? (WILDCARDS.includes(listening.host) ? '127.0.0.1' : listening.host);
    if (listening.isStandIn) {
      const hint = 'choose one with `lxpod serve --api-address`';
      printWarning(`port ${listening.port} lasts only until the daemon stops; ${hint}`);
    }
    if (LOOPBACK.test(listening.host) && !LOOPBACK.test(host)) {
      printWarning('the API listens on loopback only; open it with `lxpod serve --api-address 0.0.0.0`');
    }
    const address = { host, port: server?.port || listening.port };
    process.stdout.write(dump(createKubeconfig(address, await loadCredentials(paths)), { lineWidth: -1 }));
  });
}

function createKubeconfig({ host, port }: HostPort, { ca, admin }: Credentials): object {
  const encode = (pem: string): string => Buffer.from(pem).toString('base64');
  const cluster = {
    server: `https://${joinHostPort(host, port)}`,
    'tls-server-name': SERVER_NAME,
    'certificate-authority-data': encode(ca),
  };
  const user = { 'client-certificate-data': encode(admin.cert), 'client-key-data': encode(admin.key) };
  return {
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: NAME, cluster }],
    users: [{ name: NAME, user }],
    contexts: [{ name: NAME, context: { cluster: NAME, user: NAME } }],
    'current-context': NAME,
  };
}
