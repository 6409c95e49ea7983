// A Pod's host name, its `/etc/hosts` and its DNS settings.
import { LxpodError } from '../../../base/errors.ts';
import { CLUSTER_DOMAIN } from '../../../kube/types/core.ts';
import type { DnsConfig } from '../../../runtime/config.ts';
import type { StoredPod } from '../../pod/spec.ts';

const MAX_HOSTNAME_LENGTH = 63;
const MAX_FQDN_LENGTH = 64;
const MAX_SERVERS = 3;
const MAX_SEARCHES = 32;

/** Returns the fully qualified name, if the Pod has one, and then the short name. */
function podHostnames({ metadata, spec }: StoredPod): [string] | [string, string] {
  if (spec.hostnameOverride) return [spec.hostnameOverride];
  const short = (spec.hostname || metadata.name).slice(0, MAX_HOSTNAME_LENGTH).replace(/[-.]+$/, '');
  return spec.subdomain ? [`${short}.${spec.subdomain}.${metadata.namespace}.svc.${CLUSTER_DOMAIN}`, short] : [short];
}

/** Returns the Pod's host name. On the host network it returns undefined, and the Pod keeps the host's name. */
export function makeHostname(pod: StoredPod): string | undefined {
  if (pod.spec.hostNetwork) return undefined;
  const [full, short = full] = podHostnames(pod);
  if (!pod.spec.setHostnameAsFQDN) return short;
  if (full.length <= MAX_FQDN_LENGTH) return full;
  throw new LxpodError(
    'invalid',
    `failed to construct FQDN from pod hostname and cluster domain, FQDN ${full} is too long ` +
      `(${MAX_FQDN_LENGTH} characters is the max, ${full.length} characters requested)`,
  );
}

/** Returns the text of `/etc/hosts`. `base` has the Pod's IPs, or the host's own file for a Pod on the host network. */
export function makeHostsFile(pod: StoredPod, base: { ips: readonly string[] } | { hostFile: string }): string {
  const lines = (rows: string[][]): string => rows.map((row) => `${row.join('\t')}\n`).join('');
  const entries =
    'hostFile' in base
      ? `# Kubernetes-managed hosts file (host network).\n${base.hostFile}`
      : lines([
          ['# Kubernetes-managed hosts file.'],
          ['127.0.0.1', 'localhost'],
          ['::1', 'localhost ip6-localhost ip6-loopback'],
          ['fe00::0', 'ip6-localnet'],
          ['fe00::0', 'ip6-mcastprefix'],
          ['fe00::1', 'ip6-allnodes'],
          ['fe00::2', 'ip6-allrouters'],
          ...base.ips.map((ip) => [ip, ...podHostnames(pod)]),
        ]);
  const aliases = (pod.spec.hostAliases ?? []).map(({ ip, hostnames = [] }) => [ip, ...hostnames]);
  return aliases.length > 0 ? `${entries}\n# Entries added by HostAliases.\n${lines(aliases)}` : entries;
}

/** Merges the Pod's `dnsConfig` into the settings that follow from its `dnsPolicy`. */
export function withDnsConfig({ spec: { dnsConfig = {} } }: StoredPod, base: DnsConfig): DnsConfig {
  const added = (dnsConfig.options ?? []).map(({ name = '', value }) => (value ? `${name}:${value}` : name));
  const options = new Map([...base.options, ...added].map((option) => [option.split(':')[0], option]));
  return {
    servers: [...new Set([...base.servers, ...(dnsConfig.nameservers ?? [])])].slice(0, MAX_SERVERS),
    searches: [...new Set([...base.searches, ...(dnsConfig.searches ?? [])])].slice(0, MAX_SEARCHES),
    options: [...options.values()],
  };
}
