// The `provider` block. Its settings are the same as those of HashiCorp's provider.
import { homedir } from 'node:os';
import { delimiter } from 'node:path';
import type { RE2JS } from 're2js';
import { LxpodError } from '../../../base/errors.ts';
import { pathsFromEnv } from '../../../base/host/paths.ts';
import { formatValue } from '../../../base/json.ts';
import type { ExecConfig, RestConfig } from '../../../client/cluster/rest-config.ts';
import { clusterTransport } from '../../../client/cluster/transport.ts';
import { apiSocket, type Transport, unixTransport } from '../../../client/transport.ts';
import { compilePattern } from '../../../kube/machinery/re2.ts';
import { isInternalKey } from '../model/normalize.ts';
import type { Attribute, Block } from '../plugin/schema.ts';
import { blocksOf, hasUnknown, stringAt, type Value, type Values } from '../plugin/values.ts';

export interface Settings {
  /** Unset while a connection setting is unknown, for example when the same run creates the cluster. */
  readonly transport?: Transport;
  /** Whether the provider uses the local API's socket. */
  readonly isLocal: boolean;
  /** Whether changes to this label or annotation are ignored when the configuration doesn't set it. */
  isIgnored(kind: 'labels' | 'annotations', key: string): boolean;
}

/** The scalar settings, each with the environment variable that is its default, and its description. */
const SCALARS = {
  config_path: ['KUBE_CONFIG_PATH', 'A kubeconfig file.'],
  config_context: ['KUBE_CTX', "A context in place of the kubeconfig's current one."],
  config_context_cluster: ['KUBE_CTX_CLUSTER', "A cluster in place of the context's."],
  config_context_auth_info: ['KUBE_CTX_AUTH_INFO', "A user in place of the context's."],
  host: ['KUBE_HOST', "The API server's URL."],
  cluster_ca_certificate: ['KUBE_CLUSTER_CA_CERT_DATA', "The authority of the server's certificate, in PEM."],
  insecure: ['KUBE_INSECURE', "Whether to skip the check of the server's certificate."],
  tls_server_name: ['KUBE_TLS_SERVER_NAME', "The name to look for in the server's certificate."],
  proxy_url: ['KUBE_PROXY_URL', 'An HTTP proxy.'],
  client_certificate: ['KUBE_CLIENT_CERT_DATA', "The client's certificate, in PEM."],
  client_key: ['KUBE_CLIENT_KEY_DATA', "The client's key, in PEM."],
  token: ['KUBE_TOKEN', 'A bearer token.'],
  username: ['KUBE_USER', 'A name for basic authentication.'],
  password: ['KUBE_PASSWORD', 'A password for basic authentication.'],
} as const;
const SENSITIVE = ['client_key', 'token', 'password'];

const stringList = (description: string): Attribute => ({ type: ['list', 'string'], mode: 'optional', description });
const scalars = Object.entries(SCALARS).map(([name, [variable, description]]): [string, Attribute] => [
  name,
  {
    type: name === 'insecure' ? 'bool' : 'string',
    mode: 'optional',
    description: `${description} The default is ${variable}.`,
    sensitive: SENSITIVE.includes(name),
  },
]);

export const SETTINGS_SCHEMA: Block = {
  description: "Pods on lxpod's local API, or with any of these settings on a cluster.",
  attributes: {
    ...Object.fromEntries(scalars),
    config_paths: stringList('Kubeconfig files to merge. The default is KUBE_CONFIG_PATHS.'),
    ignore_labels: stringList('Regular expressions for the labels that others manage.'),
    ignore_annotations: stringList('Regular expressions for the annotations that others manage.'),
  },
  blocks: {
    exec: {
      count: 'at-most-one',
      description: 'A program that prints a credential.',
      attributes: {
        api_version: { type: 'string', mode: 'required' },
        command: { type: 'string', mode: 'required' },
        args: { type: ['list', 'string'], mode: 'optional' },
        env: { type: ['map', 'string'], mode: 'optional', sensitive: true },
      },
    },
  },
};

export function validateSettings(config: Values): void {
  if (stringAt(config, 'config_path') && nonEmptyStrings(config.config_paths).length > 0) {
    throw new LxpodError('invalid', 'config_path and config_paths are both set', { hint: 'Keep one of the two.' });
  }
  compileIgnorePatterns(config);
}

export async function readSettings(config: Values): Promise<Settings> {
  const isIgnored = compileIgnorePatterns(config);
  const { ignore_labels: _labels, ignore_annotations: _annotations, ...connection } = config;
  if (hasUnknown(connection)) return { isLocal: false, isIgnored };
  const access = await resolveClusterAccess(config);
  const transport = access ? clusterTransport(access) : unixTransport(apiSocket(pathsFromEnv()));
  return { transport, isLocal: !access, isIgnored };
}

async function resolveClusterAccess(config: Values): Promise<RestConfig | undefined> {
  const { env } = process;
  const text = (name: keyof typeof SCALARS): string | undefined =>
    stringAt(config, name) ?? (env[SCALARS[name][0]] || undefined);
  const given: RestConfig = withoutUnset({
    server: text('host')?.trim(),
    ca: text('cluster_ca_certificate'),
    insecure: (config.insecure ?? parseInsecure(env.KUBE_INSECURE)) === true,
    serverName: text('tls_server_name'),
    proxy: text('proxy_url'),
    cert: text('client_certificate'),
    key: text('client_key'),
    token: text('token'),
    username: text('username'),
    password: text('password'),
    exec: blocksOf(config, 'exec').map(toCredentialPlugin)[0],
  });
  const overrides = withoutUnset({
    context: text('config_context'),
    cluster: text('config_context_cluster'),
    user: text('config_context_auth_info'),
  });

  const lists = [[stringAt(config, 'config_path')], config.config_paths, [env.KUBE_CONFIG_PATH]];
  const files = [...lists, env.KUBE_CONFIG_PATHS?.split(delimiter)]
    .map(nonEmptyStrings)
    .find((list) => list.length > 0);
  if (files) {
    const { readKubeconfig } = await import('../../../client/cluster/kubeconfig.ts');
    const paths = files.map((file) => file.replace(/^~(?=\/)/, homedir));
    const access = { ...(await readKubeconfig(paths, overrides)).access };
    if (given.insecure) delete access.ca;
    if (given.token) delete access.tokenFile;
    return { ...access, ...given };
  }
  // Incomplete cluster settings are an error. Falling back to the local API would create the Pods on this host.
  if (!given.server && Object.keys({ ...given, ...overrides }).length > 0) {
    throw new LxpodError('invalid', "some of a cluster's settings are given, but neither host nor config_path", {
      hint: 'Set one of the two. For the local API, remove the others, and any KUBE_* variables.',
    });
  }
  return given.server ? given : undefined;
}

function toCredentialPlugin(exec: Values): ExecConfig {
  return {
    apiVersion: stringAt(exec, 'api_version') ?? '',
    command: stringAt(exec, 'command') ?? '',
    args: ((exec.args ?? []) as (string | null)[]).map((each) => each ?? ''),
    env: Object.fromEntries(
      Object.entries((exec.env ?? {}) as Record<string, string>).filter(([, value]) => value !== null),
    ),
  };
}

function parseInsecure(text: string | undefined): boolean {
  if (/^(1|t|true)$/i.test(text ?? '')) return true;
  if (/^(0|f|false|)$/i.test(text ?? '')) return false;
  throw new LxpodError('invalid', `KUBE_INSECURE must be true or false, not ${formatValue(text)}`);
}

function compileIgnorePatterns(config: Values): Settings['isIgnored'] {
  const compile = (name: string): RE2JS[] =>
    nonEmptyStrings(config[name]).map((source) => {
      const pattern = compilePattern(source);
      if (pattern) return pattern;
      throw new LxpodError('invalid', `${name} has ${formatValue(source)}, which is no regular expression of Go's`);
    });
  const patterns = { labels: compile('ignore_labels'), annotations: compile('ignore_annotations') };
  return (kind, key) => isInternalKey(key) || patterns[kind].some((pattern) => pattern.matcher(key).find());
}

function nonEmptyStrings(list: Value | unknown[] | undefined): string[] {
  const items: unknown[] = Array.isArray(list) ? list : [];
  return items.filter((item): item is string => typeof item === 'string' && item !== '');
}

function withoutUnset<T extends object>(settings: T): Partial<T> {
  return Object.fromEntries(Object.entries(settings).filter(([, value]) => value)) as Partial<T>;
}
