export type Value = string | boolean | readonly string[];

export interface Flag<T extends Value = Value> {
  /** The type of this value is the flag's type. */
  readonly defaultValue: T;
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

function flag<T extends Value>(defaultValue: T, help: string, more?: Pick<Flag, 'short' | 'choices'>): Flag<T> {
  return { defaultValue, help, ...more };
}

const obsolete = (defaultValue: Value, help: string): Flag => ({ defaultValue, help, obsolete: true });

/** LXE's flags with their defaults, then lxpod's own. Each is also a variable, and a key of the configuration file. */
export const FLAGS = {
  socket: flag('/run/lxe.sock', 'where to serve CRI', { short: 's' }),
  'lxd-socket': flag('', 'the socket of LXD or Incus, instead of the default ones', { short: 'l' }),
  'lxd-remote-config': flag('', "the client's config.yml, with the image remotes", { short: 'r' }),
  'lxd-image-remote': flag('local', 'the remote for image names that have none'),
  'lxd-profiles': flag(['default'], "the engine's profiles that every container gets", { short: 'p' }),
  'streaming-bindaddr': flag('localhost:44124', '[HOST]:PORT for exec, attach and port-forward'),
  'streaming-baseurl': flag('', '[HOST][:PORT] at which kubelet reaches that, if it differs'),
  'network-plugin': flag('bridge', "the Pods' network", { short: 'n', choices: ['bridge', 'cni'] }),
  'bridge-name': flag('lxdbr0', "the engine's bridge, which is created if it is missing"),
  'bridge-dhcp-range': flag('', "the range of a bridge that lxe creates; default: the node's Pod range"),
  'cni-conf-dir': flag('/etc/cni/net.d', 'where the CNI configuration is'),
  'cni-bin-dir': flag('/opt/cni/bin', 'where to look for CNI plugins first'),
  'log-level': flag('warning', 'the lowest level that is logged', { choices: Object.keys(LOG_LEVELS) }),
  'log-target': flag('stderr', 'where the log goes', { choices: ['stdout', 'stderr', 'file'] }),
  'log-format': flag('pretty', 'how the log is written', { choices: ['json', 'keyvalue', 'text', 'pretty'] }),
  'log-file-path': flag('', 'the file for --log-target file'),
  'hostnetwork-file': obsolete('', 'hostNetwork needs no file'),
  'cni-output-target': obsolete('stderr', "a plugin's error output is part of the Pod's error"),
  'cni-output-file-path': obsolete('stderr', "a plugin's error output is part of the Pod's error"),
  critest: obsolete(false, "critest's own images run as they are"),
  'debug-address': obsolete('localhost:10001', "there is no pprof; use Node.js's --inspect"),
  'debug-autostart': obsolete(false, "there is no pprof; use Node.js's --inspect"),
  'cgroup-driver': flag('', 'the default is systemd if it is running', { choices: ['', 'systemd', 'cgroupfs'] }),
  'metrics-address': flag('', '[HOST]:PORT at which /metrics is served, over HTTP and without authentication'),
  'allow-profile': flag([], "the engine's profiles that Pods may ask for"),
  'allow-nesting': flag(false, 'allow Pods to ask for nested containers'),
};

export type FlagName = keyof typeof FLAGS;
export const FLAG_LIST = Object.entries(FLAGS) as [FlagName, Flag][];

type Widened<T> = T extends boolean ? boolean : T extends string ? string : readonly string[];
export type Settings = { readonly [Name in FlagName]: Widened<(typeof FLAGS)[Name]['defaultValue']> };
