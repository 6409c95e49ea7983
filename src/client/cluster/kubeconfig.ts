import { existsSync, readFileSync } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { errorMessage, LxpodError } from '../../base/errors.ts';
import { formatValue, getOwn, isObject } from '../../base/json.ts';
import type { PathSegment } from '../../kube/machinery/field.ts';
import { loadInputs } from '../../kube/manifest/load.ts';
import { type Manifest, readManifests } from '../../kube/manifest/read.ts';
import type { AuthInfo, ExecConfig, RestConfig, ServerConfig } from './rest-config.ts';

/** Entries to use instead of the current context, and instead of that context's cluster and user. */
interface ConfigOverrides {
  readonly context?: string;
  readonly cluster?: string;
  readonly user?: string;
}

/**
 * Reads and merges kubeconfig files as kubectl does: the first file to define a name or the current context wins.
 * Missing files are skipped, unless all are missing.
 */
export async function readKubeconfig(
  files: readonly string[],
  overrides: ConfigOverrides = {},
): Promise<{ access: RestConfig; namespace?: string }> {
  const present = files.filter((file) => existsSync(file));
  const { inputs, diagnostics } = await loadInputs(present.length > 0 ? present : files);
  const roots = inputs.flatMap(({ file, text }) => {
    const reading = readManifests(text, file);
    diagnostics.push(...reading.diagnostics);
    return reading.manifests.slice(0, 1).map((manifest) => new ConfigValue(manifest, [], manifest.object));
  });
  const error = diagnostics.find(({ severity }) => severity === 'error');
  if (error) {
    const place = error.rule === 'Unreadable' ? error.file : `${error.file}:${error.line}`;
    throw new LxpodError('invalid', `the kubeconfig ${place}: ${error.message}`, { hint: error.hint });
  }

  const find = (kind: keyof ConfigOverrides, name: string | undefined): ConfigValue | undefined => {
    if (!name) return undefined;
    const entries = roots.flatMap((root) => root.at(`${kind}s`).items());
    const entry = entries.find((each) => each.at('name').text() === name);
    if (entry) return entry.at(kind);
    const hint = `It has: ${entries.map((each) => each.at('name').text()).join(', ') || 'none'}.`;
    throw new LxpodError('not-found', `the kubeconfig ${files.join(', ')} has no ${kind} ${formatValue(name)}`, {
      hint,
    });
  };
  const current = roots.map((root) => root.at('current-context').text()).find(Boolean);
  const context = find('context', overrides.context || current);
  const cluster = find('cluster', overrides.cluster || context?.at('cluster').text());
  const user = find('user', overrides.user || context?.at('user').text());
  if (!cluster) {
    const what = context ? 'names no cluster in its context' : 'has no current context';
    throw new LxpodError('invalid', `the kubeconfig ${files.join(', ')} ${what}`);
  }
  const access = { ...readServerConfig(cluster), ...(user && readAuthInfo(user)) };
  return { access, namespace: context?.at('namespace').text() };
}

function readServerConfig(cluster: ConfigValue): ServerConfig {
  return {
    server: cluster.at('server').requiredText(),
    ca: cluster.pem('certificate-authority'),
    insecure: cluster.at('insecure-skip-tls-verify').flag(),
    serverName: cluster.at('tls-server-name').text(),
    proxy: cluster.at('proxy-url').text(),
  };
}

function readAuthInfo(user: ConfigValue): AuthInfo {
  if (user.at('auth-provider').value) user.at('auth-provider').fail('is not supported; use a plugin, under `exec`');
  const impersonation = {
    'impersonate-user': user.at('as').text(),
    'impersonate-uid': user.at('as-uid').text(),
    'impersonate-group': user.at('as-groups').texts(),
  };
  const extra = user.at('as-user-extra');
  const extras = Object.keys(extra.value ?? {}).map((key) => [
    `impersonate-extra-${encodeURIComponent(key)}`,
    extra.at(key).texts(),
  ]);
  const headers = [...Object.entries(impersonation), ...extras].filter(([, value]) => value?.length);
  return {
    cert: user.pem('client-certificate'),
    key: user.pem('client-key'),
    token: user.at('token').text(),
    tokenFile: user.at('tokenFile').file(),
    username: user.at('username').text(),
    password: user.at('password').text(),
    exec: user.at('exec').value ? readExecConfig(user.at('exec')) : undefined,
    impersonation: Object.fromEntries(headers) as AuthInfo['impersonation'],
  };
}

function readExecConfig(exec: ConfigValue): ExecConfig {
  const command = exec.at('command').requiredText();
  const variables = exec.at('env').items();
  return {
    apiVersion: exec.at('apiVersion').requiredText(),
    command: (command.includes('/') && exec.at('command').file()) || command,
    args: exec.at('args').texts(),
    env: Object.fromEntries(variables.map((each) => [each.at('name').requiredText(), each.at('value').text() ?? ''])),
    provideClusterInfo: exec.at('provideClusterInfo').flag(),
    installHint: exec.at('installHint').text(),
  };
}

/** A value in a kubeconfig, with its position for error messages. Those never quote the value, which may be secret. */
class ConfigValue {
  readonly value: unknown;
  readonly #manifest: Manifest;
  readonly #path: readonly PathSegment[];

  constructor(manifest: Manifest, path: readonly PathSegment[], value: unknown) {
    this.#manifest = manifest;
    this.#path = path;
    this.value = value ?? undefined;
  }

  at(key: string): ConfigValue {
    if (this.value !== undefined && !isObject(this.value)) this.fail('must be a map');
    return new ConfigValue(this.#manifest, [...this.#path, key], getOwn(this.value, key));
  }

  items(): ConfigValue[] {
    const list = this.value ?? [];
    if (!Array.isArray(list)) this.fail('must be a list');
    return list.map((item, index) => new ConfigValue(this.#manifest, [...this.#path, index], item));
  }

  text(): string | undefined {
    if (this.value !== undefined && typeof this.value !== 'string') this.fail('must be text; put it in quotes');
    return this.value || undefined;
  }

  requiredText(): string {
    return this.text() ?? this.fail('must be set');
  }

  texts(): string[] {
    return this.items().map((item) => item.text() ?? '');
  }

  flag(): boolean | undefined {
    if (this.value !== undefined && typeof this.value !== 'boolean') this.fail('must be true or false');
    return this.value;
  }

  /** A path, resolved against the kubeconfig's directory. */
  file(): string | undefined {
    const path = this.text();
    return path && resolve(dirname(this.#manifest.file), path);
  }

  /** The decoded value of `KEY-data`, or else the content of the file that `KEY` names. */
  pem(key: string): string | undefined {
    const data = this.at(`${key}-data`).text();
    if (data) return Buffer.from(data, 'base64').toString();
    const file = this.at(key).file();
    try {
      return file && readFileSync(file, 'utf8');
    } catch (error) {
      return this.at(key).fail(`can't be read: ${errorMessage(error)}`);
    }
  }

  fail(problem: string): never {
    const place = `${this.#manifest.file}:${this.#manifest.locate(this.#path).line}`;
    const name = this.#path.map((step) => (typeof step === 'number' ? `[${step}]` : `.${step}`)).join('');
    throw new LxpodError('invalid', `the kubeconfig ${place}: ${name.slice(1)} ${problem}`);
  }
}
