// Finds registry credentials in `imagePullSecrets`, like kubelet's credential keyring.
import { LxpodError } from '../../../base/errors.ts';
import { tryParseJson } from '../../../base/json.ts';
import type { Secret } from '../../../kube/types/core.ts';
import type { Credentials } from '../../../runtime/images.ts';

type DockerConfigEntry = { readonly username?: string; readonly password?: string; readonly auth?: string };
type DockerConfig = Readonly<Record<string, DockerConfigEntry | null>>;

const DOCKER_HUB = /^(index|registry-1)\.docker\.io$/;

/** Returns the Secret's credentials for a repository such as `docker.io/library/nginx`, most specific first. */
export function lookUpCredentials(repository: string, secret: Secret): Credentials[] {
  const matching = Object.entries(parseDockerConfig(secret)).flatMap(([address, entry]) => {
    const url = parseRegistryUrl(address);
    return entry && urlsMatch(url, parseRegistryUrl(repository)) ? [{ url, entry }] : [];
  });
  return matching.sort((a, b) => b.url.path.length - a.url.path.length).map(({ entry }) => toCredentials(entry));
}

function parseDockerConfig({ type, data = {}, metadata }: Secret): DockerConfig {
  const parse = (key: string): unknown => {
    // A parser's error message would quote the secret.
    const value = tryParseJson(Buffer.from(data[key] ?? '', 'base64').toString());
    if (value === undefined)
      throw new LxpodError('invalid', `the key ${key} of the Secret ${metadata?.name} is not JSON`);
    return value;
  };
  if (type === 'kubernetes.io/dockercfg') return (parse('.dockercfg') as DockerConfig | null) ?? {};
  if (type !== 'kubernetes.io/dockerconfigjson') return {};
  return (parse('.dockerconfigjson') as { auths?: DockerConfig } | null)?.auths ?? {};
}

interface RegistryUrl {
  readonly labels: readonly string[];
  readonly port: string;
  readonly path: string;
}

function parseRegistryUrl(address: string): RegistryUrl {
  const [, host = '', port = '', path = ''] = /^(?:https?:\/\/)?([^/]*?)(:\d+)?(\/.*)?$/s.exec(address) ?? [];
  return { labels: host.replace(DOCKER_HUB, 'docker.io').split('.'), port, path };
}

/** As in kubelet, `*` matches part or all of one label of the host name, and the path matches as a prefix. */
function urlsMatch(pattern: RegistryUrl, target: RegistryUrl): boolean {
  const labelMatches = (glob: string, label = ''): boolean => {
    const [start = '', end] = glob.split('*');
    return end === undefined ? glob === label : label.startsWith(start) && label.slice(start.length).endsWith(end);
  };
  return (
    pattern.port === target.port &&
    pattern.labels.length === target.labels.length &&
    pattern.labels.every((glob, index) => labelMatches(glob, target.labels[index])) &&
    target.path.startsWith(pattern.path.replace(/^\/v[12]\//, '/'))
  );
}

function toCredentials({ auth, username, password }: DockerConfigEntry): Credentials {
  if (!auth) return { username, password };
  const [name, ...rest] = Buffer.from(auth, 'base64').toString().split(':');
  return { username: name, password: rest.join(':') };
}
