export type Value = string | boolean | readonly string[];

export interface Flag {
  /** The type of this value is the flag's type. */
  readonly defaultValue: Value;
  readonly help: string;
  readonly short?: string;
  readonly choices?: readonly string[];
  /** Set if the flag is accepted but has no effect. `help` then gives the reason. */
  readonly obsolete?: true;
}

/** LXE's log levels, and pino's for each. */
export const LOG_LEVELS = {
  panic: 'fatal',
  fatal: 'fatal',
  error: 'error',
  warn: 'warn',
  warning: 'warn',
  info: 'info',
  debug: 'debug',
  trace: 'trace',
} as const;

const NONE: readonly string[] = [];
const obsolete = (defaultValue: Value, help: string): Flag => ({ defaultValue, help, obsolete: true });

/** LXE's flags with their defaults, then lxpod's own. Each is also a variable, and a key of the configuration file. */
export const FLAGS = {
  socket: { short: 's', defaultValue: '/run/lxe.sock', help: 'where to serve CRI' },
  'lxd-socket': { short: 'l', defaultValue: '', help: 'the socket of LXD or Incus, instead of the default ones' },
  'lxd-remote-config': { short: 'r', defaultValue: '', help: "the client's config.yml, which names the image remotes" },
  'lxd-image-remote': { defaultValue: 'local', help: 'the remote for image names that have none' },
  'lxd-profiles': { short: 'p', defaultValue: ['default'], help: "the engine's profiles that every container gets" },
  'streaming-bindaddr': { defaultValue: 'localhost:44124', help: '[HOST]:PORT for exec, attach and port-forward' },
  'streaming-baseurl': { defaultValue: '', help: '[HOST][:PORT] at which kubelet reaches that, if it differs' },
  'network-plugin': { short: 'n', defaultValue: 'bridge', choices: ['bridge', 'cni'], help: "the Pods' network" },
  'bridge-name': { defaultValue: 'lxdbr0', help: "the engine's bridge, which is created if it is missing" },
  'bridge-dhcp-range': {
    defaultValue: '',
    help: "the range of a bridge that lxe creates; default: the node's Pod range",
  },
  'cni-conf-dir': { defaultValue: '/etc/cni/net.d', help: 'where the CNI configuration is' },
  'cni-bin-dir': { defaultValue: '/opt/cni/bin', help: 'where to look for CNI plugins first' },
  'log-level': { defaultValue: 'warning', choices: Object.keys(LOG_LEVELS), help: 'the lowest level that is logged' },
  'log-target': { defaultValue: 'stderr', choices: ['stdout', 'stderr', 'file'], help: 'where the log goes' },
  'log-format': {
    defaultValue: 'pretty',
    choices: ['json', 'keyvalue', 'text', 'pretty'],
    help: 'how the log is written',
  },
  'log-file-path': { defaultValue: '', help: 'the file for --log-target file' },
  'hostnetwork-file': obsolete('', 'hostNetwork needs no file'),
  'cni-output-target': obsolete('stderr', "a plugin's complaint is part of the Pod's error"),
  'cni-output-file-path': obsolete('stderr', "a plugin's complaint is part of the Pod's error"),
  critest: obsolete(false, "critest's own images run as they are"),
  'debug-address': obsolete('localhost:10001', "there is no pprof; use Node.js's --inspect"),
  'debug-autostart': obsolete(false, "there is no pprof; use Node.js's --inspect"),
  'cgroup-driver': {
    defaultValue: '',
    choices: ['', 'systemd', 'cgroupfs'],
    help: 'the cgroup driver; default: systemd if it is running',
  },
  'metrics-address': {
    defaultValue: '',
    help: '[HOST]:PORT at which /metrics is served, over HTTP and without authentication',
  },
  'allow-profile': { defaultValue: NONE, help: "the engine's profiles that Pods may ask for" },
  'allow-nesting': { defaultValue: false, help: 'allow Pods to ask for nested containers' },
} satisfies Record<string, Flag>;

export type FlagName = keyof typeof FLAGS;
export const FLAG_LIST = Object.entries(FLAGS) as [FlagName, Flag][];

type Widened<T> = T extends boolean ? boolean : T extends string ? string : readonly string[];
export type Settings = { readonly [Name in FlagName]: Widened<(typeof FLAGS)[Name]['defaultValue']> };

export function toEnvName(name: string): string {
  return name.toUpperCase().replaceAll('-', '_');
}
