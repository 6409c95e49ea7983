// What a Pod's containers share: its sysctls, and the files that are bind-mounted from the sandbox's directory.
import { chmodSync, writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { LxpodError } from '../../base/errors.ts';
import { readSmallFile } from '../../base/host/files.ts';
import { parseResolvConf } from '../cni/host-dns.ts';
import type { DnsConfig, SandboxConfig } from '../config.ts';
import { step, type Step, when } from '../shim/steps.ts';
import { type NetworkFile, networkFiles, type PodLinks } from './systemd-network.ts';

export type SandboxFile = 'shm' | 'hostname' | 'hosts' | 'resolv.conf' | NetworkFile;

export function sandboxFile(directory: string, name: SandboxFile): string {
  return join(directory, name);
}

export function getHostname(config: SandboxConfig): string {
  return (!config.hostNetwork && config.hostname) || hostname();
}

export function shmSteps(directory: string, config: SandboxConfig): Step[] {
  return when(!config.hostIpc, step.mount('tmpfs', sandboxFile(directory, 'shm'), {}, { mode: '1777', size: '64m' }));
}

export function writeSandboxFiles(directory: string, config: SandboxConfig, links: PodLinks): void {
  const write = (name: SandboxFile, content: string): void => {
    writeFileSync(sandboxFile(directory, name), content);
    // netplan warns of a file that others can read.
    chmodSync(sandboxFile(directory, name), name === 'netplan.yaml' ? 0o600 : 0o644);
  };
  const resolver = resolvConf(config.dns) || (readSmallFile('/etc/resolv.conf') ?? '');
  write('resolv.conf', resolver);
  write('hostname', `${singleWord(getHostname(config), 'host name')}\n`);
  write('hosts', readSmallFile('/etc/hosts') ?? '');
  const files = networkFiles(parseResolvConf(resolver), config.hostNetwork ? undefined : links);
  for (const [name, content] of Object.entries(files)) write(name as NetworkFile, content);
}

export function resolvConf(dns: DnsConfig | undefined): string {
  const line = (keyword: string, values: readonly string[] = []): string =>
    values.length > 0 ? `${keyword} ${values.map((value) => singleWord(value, `DNS ${keyword}`)).join(' ')}\n` : '';
  const servers = dns?.servers.map((server) => line('nameserver', [server])) ?? [];
  return [line('search', dns?.searches), ...servers, line('options', dns?.options)].join('');
}

function singleWord(value: string, what: string): string {
  if (/[\s\p{Cc}]/u.test(value))
    throw new LxpodError('invalid', `the ${what} ${JSON.stringify(value)} holds white space`);
  return value;
}

/** The paths below /proc/sys that are namespaced. Any other sysctl affects the whole host. */
const NAMESPACED_SYSCTLS = [
  { pattern: /^net\//, sharedIf: 'hostNetwork' },
  { pattern: /^kernel\/domainname$/, sharedIf: 'hostNetwork' },
  { pattern: /^(kernel\/(shm\w+|msg\w+|sem|sem_next_id)$|fs\/mqueue\/)/, sharedIf: 'hostIpc' },
] as const;

/** Returns the steps that let any user listen below port 1024 and ping, as under containerd 2. */
export function defaultSysctlSteps({ idMap }: SandboxConfig): Step[] {
  return [
    step.enter('net'),
    step.write('/proc/sys/net/ipv4/ip_unprivileged_port_start', 0),
    // The kernel refuses a range with groups that a user namespace lacks, be it the Pod's or the host's own.
    ...when(!idMap, step.tryWrite('/proc/sys/net/ipv4/ping_group_range', '0 2147483647')),
  ];
}

/** Returns the steps that set a Pod's sysctls, targeting its pause process. Throws if one would affect the host. */
export function sysctlSteps(config: SandboxConfig): Step[] {
  const writes = Object.entries(config.sysctls ?? {}).map(([name, value]) => {
    const path = sysctlPath(name);
    const kind = NAMESPACED_SYSCTLS.find(({ pattern }) => pattern.test(path));
    if (!kind || !/^[\w-]+(\/[\w-][\w.-]*)+$/.test(path)) {
      throw new LxpodError('invalid', `the sysctl ${name} is not one that a Pod has for itself`);
    }
    if (config[kind.sharedIf])
      throw new LxpodError('invalid', `with ${kind.sharedIf}, the sysctl ${name} would change the host`);
    return step.write(`/proc/sys/${path}`, value);
  });
  if (writes.length === 0) return [];
  return [step.enter('net', 'ipc', 'uts'), ...when(config.idMap, step.enterUserNamespace()), ...writes];
}

/** Whichever of `.` and `/` comes first is the separator. The other stands for a dot, as in the interface `eth0.1`. */
function sysctlPath(name: string): string {
  return /^[^.]*\//.test(name) ? name : name.replace(/[./]/g, (separator) => (separator === '.' ? '/' : '.'));
}
