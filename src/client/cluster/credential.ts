import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { hasCode, LxpodError, errorMessage } from '../../base/errors.ts';
import { clockStep, monotonicNow } from '../../base/host/clock.ts';
import type { RestConfig, ExecConfig } from './rest-config.ts';

export interface Credential {
  readonly token?: string;
  readonly cert?: string;
  readonly key?: string;
  /** When to fetch another, in milliseconds since 1970. */
  readonly renewAt: number;
}

interface ExecCredential {
  status?: { token?: string; clientCertificateData?: string; clientKeyData?: string; expirationTimestamp?: string };
}

const TOKEN_FILE_LIFE_MS = 60_000;
const PLUGIN_TIMEOUT_MS = 5 * 60_000;
/** So that a credential doesn't expire on its way to the server. */
const MARGIN_MS = 10_000;

/** As in kubectl, a credential that is given outright keeps the plugin from running. */
export async function fetchCredential(access: RestConfig, signal?: AbortSignal): Promise<Credential> {
  const { token, tokenFile, cert, key, username, exec } = access;
  if (tokenFile) {
    const text = await readFile(tokenFile, 'utf8').catch((cause: unknown) => {
      throw new LxpodError('failed', `cannot read the token: ${errorMessage(cause)}`, { cause });
    });
    return { token: text, cert, key, renewAt: monotonicNow() + TOKEN_FILE_LIFE_MS };
  }
  if (!exec || token || cert || username) return { token, cert, key, renewAt: Infinity };

  const status = parse(await runPlugin(exec, access, signal))?.status;
  if (!status?.token && !status?.clientCertificateData) {
    const message = `the credential plugin ${exec.command} printed no ExecCredential with a token or a certificate`;
    throw new LxpodError('failed', message);
  }
  const renewAt = Date.parse(status.expirationTimestamp ?? '') - clockStep() - MARGIN_MS || Infinity;
  return { token: status.token, cert: status.clientCertificateData, key: status.clientKeyData, renewAt };
}

async function runPlugin(plugin: ExecConfig, access: RestConfig, signal?: AbortSignal): Promise<string> {
  const { apiVersion, command, args = [] } = plugin;
  const cluster = {
    server: access.server,
    'tls-server-name': access.serverName,
    'insecure-skip-tls-verify': access.insecure,
    'certificate-authority-data': access.ca && Buffer.from(access.ca).toString('base64'),
    'proxy-url': access.proxy,
  };
  const spec = { interactive: false, ...(plugin.provideClusterInfo && { cluster }) };
  const KUBERNETES_EXEC_INFO = JSON.stringify({ apiVersion, kind: 'ExecCredential', spec });
  const env = { ...process.env, ...plugin.env, KUBERNETES_EXEC_INFO };
  const running = promisify(execFile)(command, args, { env, signal, timeout: PLUGIN_TIMEOUT_MS });
  running.child.stdin?.end();
  const { stdout } = await running.catch((cause: Error & { stderr?: string; code?: unknown; signal?: unknown }) => {
    signal?.throwIfAborted();
    // Node.js's own message has the arguments, which may be secret.
    const ending = `it ended with ${String(cause.code ?? cause.signal)}`;
    const isMissing = hasCode(cause, 'ENOENT');
    const what = isMissing ? 'is not installed' : `failed: ${cause.stderr?.trim() || ending}`;
    const hint = isMissing ? plugin.installHint : undefined;
    throw new LxpodError('failed', `the credential plugin ${command} ${what}`, { hint, cause });
  });
  return stdout;
}

/** The parser's complaint is dropped, as it would quote the secret. */
function parse(text: string): ExecCredential | undefined {
  try {
    return JSON.parse(text) as ExecCredential;
  } catch {
    return undefined;
  }
}
