import { execFile } from 'node:child_process';
import { readFile } from 'node:fs/promises';
import { promisify } from 'node:util';
import { errorMessage, hasCode, LxpodError } from '../../base/errors.ts';
import { clockStep, monotonicNow } from '../../base/host/clock.ts';
import { tryParseJson } from '../../base/json.ts';
import type { ExecConfig, RestConfig } from './rest-config.ts';

export interface Credential {
  readonly token?: string;
  readonly cert?: string;
  readonly key?: string;
  /** When to fetch a new credential, on the monotonic clock. */
  readonly renewAt: number;
}

interface ExecCredential {
  status?: { token?: string; clientCertificateData?: string; clientKeyData?: string; expirationTimestamp?: string };
}

const TOKEN_FILE_TTL_MS = 60_000;
const PLUGIN_TIMEOUT_MS = 5 * 60_000;
/** A credential is renewed this early, so that it doesn't expire on its way to the server. */
const EXPIRY_MARGIN_MS = 10_000;

/**
 * Reads the token file, or runs the credential plugin. As in kubectl, the plugin is skipped if a static credential is
 * set.
 */
export async function fetchCredential(config: RestConfig, signal?: AbortSignal): Promise<Credential> {
  const { token, tokenFile, cert, key, username, exec } = config;
  if (tokenFile) {
    const text = await readFile(tokenFile, 'utf8').catch((cause: unknown) => {
      throw new LxpodError('failed', `cannot read the token: ${errorMessage(cause)}`, { cause });
    });
    return { token: text, cert, key, renewAt: monotonicNow() + TOKEN_FILE_TTL_MS };
  }
  if (!exec || token || cert || username) return { token, cert, key, renewAt: Infinity };

  // A parser's error message could quote the secret.
  const status = (tryParseJson(await runPlugin(exec, config, signal)) as ExecCredential | undefined)?.status;
  if (!status?.token && !status?.clientCertificateData) {
    const message = `the credential plugin ${exec.command} printed no ExecCredential with a token or a certificate`;
    throw new LxpodError('failed', message);
  }
  const renewAt = Date.parse(status.expirationTimestamp ?? '') - clockStep() - EXPIRY_MARGIN_MS || Infinity;
  return { token: status.token, cert: status.clientCertificateData, key: status.clientKeyData, renewAt };
}

async function runPlugin(plugin: ExecConfig, config: RestConfig, signal?: AbortSignal): Promise<string> {
  const { apiVersion, command, args = [] } = plugin;
  const cluster = {
    server: config.server,
    'tls-server-name': config.serverName,
    'insecure-skip-tls-verify': config.insecure,
    'certificate-authority-data': config.ca && Buffer.from(config.ca).toString('base64'),
    'proxy-url': config.proxy,
  };
  const spec = { interactive: false, ...(plugin.provideClusterInfo && { cluster }) };
  const KUBERNETES_EXEC_INFO = JSON.stringify({ apiVersion, kind: 'ExecCredential', spec });
  const env = { ...process.env, ...plugin.env, KUBERNETES_EXEC_INFO };
  const running = promisify(execFile)(command, args, { env, signal, timeout: PLUGIN_TIMEOUT_MS });
  running.child.stdin?.end();
  const { stdout } = await running.catch((cause: Error & { stderr?: string; code?: unknown; signal?: unknown }) => {
    signal?.throwIfAborted();
    // Node.js's own error message is not used, because it includes the arguments, which may be secret.
    const ending = `it ended with ${String(cause.code ?? cause.signal)}`;
    const isMissing = hasCode(cause, 'ENOENT');
    const what = isMissing ? 'is not installed' : `failed: ${cause.stderr?.trim() || ending}`;
    const hint = isMissing ? plugin.installHint : undefined;
    throw new LxpodError('failed', `the credential plugin ${command} ${what}`, { hint, cause });
  });
  return stdout;
}
